"""Keeps a node on an image that is not the lock file's, until somebody asks for that one or it moves on. All pure."""

from __future__ import annotations

from collections.abc import Callable, Collection

from ...module_utils._node.state import has_no_base, is_environment, is_pinned
from ...module_utils._problems import Failure, problem
from ...module_utils._types import DeployedImage, Hold, Lock, Problem
from .._settings.groups import DEFAULT, HELD
from .._state.host import Host
from .._state.lock_file import Entries, present_name
from .._state.plan import Plan, PlannedImage
from .._state.version import Version
from .plans import pinned_image, plan_as

# (version, image) -> that image with its layers, for a node that is to get it; None if only the node knows it. It may raise Failure.
Describe = Callable[[Version, DeployedImage], "PlannedImage | None"]


def on(stays_on: DeployedImage, instead: DeployedImage, locked: Entries, platform: str) -> Hold:
    """Return the hold that keeps a node on one image, in place of whatever the lock file pins for the other's name."""
    pinned = pinned_image(locked, instead["name"], platform)
    return {"name": instead["name"], "digest": None if has_no_base(instead) else (pinned or instead)["digest"], "stays_on": stays_on}


def warning(version: Version) -> list[Problem]:
    hold = version.hold
    if not hold or "node_held" in version.settings.ignore_checks:
        return []
    avoided = f"{hold['name']} {(hold['digest'] or '')[7:19]}".strip()
    if "instead_of" in hold:
        avoided = f"the default {version.host.declared_default or 'without a name'}"
    return [problem("node_held", f"It is held back from {avoided}, on {hold['stays_on']['digest'][7:19]}")]


def _is_pointless(hold: Hold) -> bool:
    """Say whether a node would stay on the very image from which it is held."""
    return hold["digest"] == hold["stays_on"]["digest"] and not hold["stays_on"].get("recipe") and not is_environment(hold["stays_on"])


def _is_from_declared_default(hold: Hold, host: Host, lock: Lock) -> bool:
    return "instead_of" in hold and host.declared_default in (hold["instead_of"], present_name(lock, hold["instead_of"]))


def end_if_outdated(version: Version, lock: Lock, locked: Entries) -> None:
    """A hold ends once the lock file has moved on from its image, or the settings from its default."""
    hold = version.hold
    if not hold:
        return
    if "instead_of" in hold:
        has_moved_on = not _is_from_declared_default(hold, version.host, lock)
    else:
        pinned = pinned_image(locked, hold["name"], version.facts["platform"])
        has_moved_on = pinned is not None and hold["digest"] not in (None, pinned["digest"])
    if has_moved_on:
        version.hold = None


def kept_default(host: Host, lock: Lock, update: Collection[str]) -> str | None:
    """Return the version that a hold keeps the node's default, unless pytorch_update asks for the one in the settings."""
    for name, hold in host.holds.items():
        is_asked = any(word in update for word in (HELD, DEFAULT, host.worked_before, name, host.declared_default))
        if hold and _is_from_declared_default(hold, host, lock) and not is_asked:
            return name
    return None


def keeps_default(version: Version) -> bool:
    """Say whether a version is the default by a hold alone. It may have neither settings nor pins, and so is not looked up."""
    return version.is_default and version.name != version.host.declared_default


def _applies(hold: Hold, version: Version, planned: PlannedImage) -> bool:
    has_its_name = planned.name == hold["name"] or bool(planned.environment)  # That gets its name only once it is built.
    is_plain = version.settings.site_image is None
    return "instead_of" not in hold and has_its_name and hold["digest"] in (None, planned.digest) and not (is_plain and _is_pointless(hold))


def plan_staying(version: Version, hold: Hold, describe: Describe) -> Plan:
    """Plan the image that a hold names. A node that has lost it gets it back from the registry."""
    image, version.hold = hold["stays_on"], hold
    is_there = version.has_image(image["local_reference"])
    comes_from_registry = is_pinned(image) and not image.get("recipe") and not (version.uses_hub and is_there)
    try:
        planned = describe(version, image) if comes_from_registry else None
    except Failure as failure:
        return Plan(problems=[failure.problem])
    if planned or is_there:
        return plan_as(version, planned or PlannedImage.from_node(image), *warning(version))
    message = f"It is held on {image['name']} {image['digest'][7:19]}, which is gone and cannot be pulled again"
    return Plan(problems=[problem("not_deployed", message, "Run pytorch.yml with -e pytorch_update=held.")])


def respected(version: Version, plan: Plan, update: Collection[str], describe: Describe) -> Plan:
    """Return the plan with the image on which the node is held, if a hold applies to the planned one. Otherwise lift the hold.

    A version that the node has not had under any name follows the holds of the others, since a hold is about an image.
    """
    host, planned = version.host, plan.image
    if version.hold and keeps_default(version):
        return plan_staying(version, version.hold, describe)
    if not planned:
        return plan
    is_new = version.name not in host.holds and version.continues is None
    candidates = host.holds.values() if is_new else [version.hold]
    hold = next((each for each in candidates if each and _applies(each, version, planned)), None)
    is_asked = HELD in update or plan.vendor in update or host.worked_before not in (None, plan.vendor)
    if hold and not is_asked:
        return plan_staying(version, hold, describe)
    version.hold = None
    return plan
