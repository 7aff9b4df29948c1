"""Decides who tries a new image first, who may follow, and which pins move. All pure."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils._node.launch import same_launch, usable_cards
from ...module_utils._node.state import build_of
from ...module_utils._problems import COMPUTED, ERROR, errors, problem
from ...module_utils._types import Deployment, Problem
from .._state.lock_file import Entries
from .._state.run import Pins
from .._state.version import Version

FAILED, UNTESTED = "failed", "could not be tested"


def kind(version: Version) -> str:
    """Name the node's kind. Nodes of one kind get the same image on the same hardware and driver, so one can speak for all."""
    accelerator = version.facts["accelerator"]
    models = sorted({card["model"] for card in usable_cards(accelerator, version.plan.vendor or "")}) or [version.facts["cpu"]]
    return repr((version.name, version.image.build, models, accelerator["driver_version"], version.engine["name"]))


def changes_image(version: Version) -> bool:
    """Say whether its users are to get another image, under the version's name or by default."""
    before = filter(None, (version.active, version.started_with, version.displaces))
    return version.ready and any(build_of(each["image"]) != version.image.build for each in before)


def _runs_as_in(version: Version, deployment: Deployment) -> bool:
    return build_of(deployment["image"]) == version.image.build and same_launch(deployment["spec"], version.deployment["spec"])


def _reluctance(version: Version) -> tuple[bool, int, bool, bool]:
    return not version.settings.canary, len(version.facts["busy"]), bool(errors(version.plan.problems)), bool(version.host.last_errors)


def choose_canaries(versions: list[Version]) -> list[Version]:
    """Return one node of each kind that changes: the admin's choice, or else the first that is idle and sound."""
    kinds = defaultdict(list)
    for version in versions:
        if changes_image(version) and version.settings.verify_level != "none":
            kinds[kind(version)].append(version)
    return [min(members, key=_reluctance) for members in kinds.values()]


def objection(canary: Version) -> str | None:
    """Say why this canary approves nothing. A card that fails in the old image as well is no fault of the new."""
    if not canary.ready or canary.result is None:
        return FAILED
    statuses = {device["status"] for device in canary.result["devices"]}
    if not statuses & set(COMPUTED):
        return FAILED if "fail" in statuses else UNTESTED
    return FAILED if canary.result["regressed"] or canary.result["allreduce_failed"] else None


def held_back(versions: list[Version], moved: set[str]) -> dict[Version, Problem]:
    """Return why each of these must keep its image. moved are the names whose pin this run would change.

    The lock file has one digest for a name, so a moved name waits for the canaries of all its kinds.
    """
    held = {}
    for canary in versions:
        why = objection(canary) if canary.canary else None
        if not why:
            continue
        name, its_kind = canary.image.name, kind(canary)
        for version in versions:
            if version.ready and (kind(version) == its_kind or (name in moved and version.image.name == name)):
                message = f"Not switched to the new {name}, because the canary {canary.host.name} {why}"
                # A canary that has failed fails the run by itself.
                held[version] = problem("rollout_held", message, severity=ERROR if why == UNTESTED else None)
    return held


def may_switch(version: Version) -> bool:
    """Say whether the image has proved itself on this node. There is no result where the admin asked for no test."""
    if version.result is None:
        return True
    # A slow device computes correctly, and would be as slow in the old image.
    statuses = {"pass" if device.get("slow") else device["status"] for device in version.result["devices"]}
    if statuses & set(COMPUTED):
        return not version.result["regressed"]
    if "fail" in statuses:
        return False
    # Nothing could be tested, so the node may only keep what it has, or get its first image.
    return version.started_with is None or _runs_as_in(version, version.started_with)


def may_become_default(version: Version) -> bool:
    """Say whether users may be moved to a version that the node has accepted. A new one must have computed there first."""
    if not version.is_default:
        return False
    is_other_image = version.displaces is not None and not _runs_as_in(version, version.displaces)
    is_untested = version.result is not None and not any(
        device["status"] in COMPUTED or device.get("slow") for device in version.result["devices"]
    )
    return not (is_other_image and is_untested)


def _is_untested(version: Version) -> bool:
    return version.result is not None and all(device["status"] == "untested" for device in version.result["devices"])


def left_behind(version: Version) -> list[Problem]:
    """Return the error of a version that misses its change only because its devices were busy. A failure speaks for itself."""
    if not version.ready or not _is_untested(version):
        return []
    if not may_switch(version):
        what = f"Not switched to {f'the new {version.image.name}' if changes_image(version) else 'its new devices or flags'}"
    elif version.is_default and not may_become_default(version):
        what = f"{version.name or 'The unnamed version'} is not the default yet"
    else:
        return []
    return [problem("not_switched", f"{what}, since no device was free for the test")]


def superseded(locked: Entries, approved: list[Version]) -> Entries:
    """Mark the images of Omnia's that nodes are leaving, so that later runs bring the other nodes along, and none back."""
    left = {
        version.outgoing["image"]["name"]
        for version in approved
        if version.leaves_omnia and version.outgoing and version.outgoing["image"]["name"] != version.image.name
    }
    return {name: {**locked[name], "superseded": True} for name in left if name in locked}


def pins_to_keep(pins: Pins, approved: list[Version]) -> Entries:
    """Drop the pins that no node stands behind. approved are the nodes that will switch or stay."""
    used = {version.image.name for version in approved}
    used.update(rejection["name"] for version in approved for rejection in version.plan.rejected)
    return {name: entry for name, entry in pins.entries.items() if name in used or not (name in pins.moved or pins.canary_objected)}
