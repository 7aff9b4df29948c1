"""Decides what the lock file and each node go back to. All pure; no registry is asked."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...module_utils._node.state import former_deployment, has_no_base, is_environment, is_pinned
from ...module_utils._problems import problem
from ...module_utils._types import Deployment, Lock, LockEntry, Problem
from ...module_utils._vendors.known import VENDORS
from .._state import lock_file
from .._state.host import Host
from .._state.lock_file import Entries
from .._state.plan import Plan
from .._state.run import Wish
from .._state.version import Version
from . import holds
from .catalog import AUTO, CATALOGS, is_among, is_omnias
from .choice import choose_image, described
from .plans import pinned_image, plan_as, plan_existing, target_of
from .resolver import Resolver

ENVIRONMENT_AHEAD = problem(
    "drift",
    "The settings still describe the environment that was given up, so the next run would switch to it again",
    "Put back its earlier settings in pytorch_versions.",
)


@dataclass(frozen=True)
class Return:
    """The image to which a version on a node goes back."""

    name: str
    digest: str
    deployment: Deployment | None = None  # if the node remembers how it ran that
    warning: Problem | None = None  # that the settings still ask for what is given up

    @classmethod
    def to(cls, deployment: Deployment, warning: Problem | None = None) -> Return:
        return cls(deployment["image"]["name"], deployment["image"]["digest"], deployment, warning)


def former_default(host: Host) -> str | None:
    """Return the version that becomes the default again, if the last change of the default's image was one of versions."""
    former = host.facts["standing"]["former_default"]
    deployment = former_deployment(host.held, former)
    return former["version"] if former and deployment and host.active and deployment["vendor"] == host.active["vendor"] else None


def _earlier_digests(entry: LockEntry | None) -> list[str]:
    earlier = entry.get("previous") if entry else None
    return lock_file.digests_of(earlier) if earlier else []


def undone_setting(version: Version, locked: Entries) -> Return | None:
    """Return where a version goes back to, if its last change was not that of a pin."""
    host, active, previous = version.host, version.active, version.previous
    former = former_deployment(host.held, host.facts["standing"]["former_default"])
    if former and version.is_default and version.name != host.default:
        message = f"The settings still make {host.default or 'the unnamed version'} the default, so the next run would switch to it again"
        is_ahead = version.name != host.declared_default
        return Return.to(former, problem("drift", message, "Put the earlier pytorch_default_version back.") if is_ahead else None)
    if not active or not previous:
        return None
    image, before = active["image"], previous["image"]
    if is_environment(image):
        return Return.to(previous, ENVIRONMENT_AHEAD)
    if before["name"] == image["name"] and (before["digest"] == image["digest"] or has_no_base(image)):
        message = "pytorch_site_image still describes the image that was given up, so the next run would switch to it again"
        return Return.to(previous, problem("drift", message, "Put back the earlier definition or packages."))
    has_missed_update = image["digest"] in _earlier_digests(locked.get(image["name"]))
    if before["name"] == image["name"] or previous["vendor"] != active["vendor"] or has_missed_update:
        return None
    entry = locked.get(before["name"])
    if version.settings.catalog == AUTO and entry and entry.get("superseded"):
        return Return.to(previous)  # That was an update, which the lock file takes back.
    message = f"The settings still name {image['name']}, so the next pytorch.yml would switch to it again"
    return Return.to(previous, problem("drift", message, "Put the old name back in pytorch_images or pytorch_catalog."))


def _is_last_change(name: str, entry: LockEntry, versions: list[Version], undone: dict[Version, Return], wish: Wish | None) -> bool:
    """Say whether the move of a pin is what the rollback is to undo. It is, unless the nodes show that they have moved on since."""
    earlier = _earlier_digests(entry)
    if any(each.digest in earlier for each in undone.values()):
        return True
    if any(each.name == name and each.digest not in earlier for each in undone.values()):
        return False
    running = [each for each in versions if each.active and each.active["image"]["name"] == name]
    if running:
        return any(each not in undone for each in running)
    return wish is None or is_among(name, wish.images)


def _returns_to_omnia(name: str, locked: Entries, undone: dict[Version, Return]) -> bool:
    """Say whether the last update was the one that left this image of Omnia's."""
    current = [each for vendor in VENDORS if is_omnias(vendor, name) for each in CATALOGS["current"][vendor] if each in locked]
    has_moved_since = any(locked[each].get("previous") or "given_up" in locked[each] for each in current)
    return any(each.name == name for each in undone.values()) or not has_moved_since


def _ended_here(entry: LockEntry) -> LockEntry:
    """Return an entry from which no further rollback goes back."""
    ended = entry.copy()
    ended.pop("previous", None)
    ended.pop("superseded", None)
    ended.setdefault("given_up", [])
    return ended


def returned_pins(locked: Entries, versions: list[Version], undone: dict[Version, Return], wish: Wish | None) -> Entries:
    """Return the entries of one version that a rollback changes. versions are those on the nodes that were reached, if any."""
    pins: Entries = {}
    touched = {each.name for each in undone.values()} | {each.active["image"]["name"] for each in undone if each.active}
    for name, entry in locked.items():
        earlier = entry.get("previous")
        if entry.get("superseded"):
            if _returns_to_omnia(name, locked, undone):
                pins[name] = _ended_here(entry)
        elif earlier and _is_last_change(name, entry, versions, undone, wish):
            pins[name] = {**earlier, "left": lock_file.left_with(entry), "given_up": lock_file.digests_of(entry)}
        elif name in touched:
            pins[name] = _ended_here(entry)
    return pins


def _back_with_omnia(version: Version, active: Deployment, locked: Entries, pins: Entries) -> Return | None:
    """Return the image of Omnia's for a node that has lost the memory of it, if that fits its hardware."""
    vendor = active["vendor"]
    is_returned = any(is_omnias(vendor, name) and locked[name].get("superseded") for name in pins)
    if not is_returned or version.settings.catalog != AUTO or version.settings.images.get(vendor):
        return None
    offline = Resolver(lambda _name, _version, _platforms: None, {**locked, **pins})
    image = choose_image(replace(target_of(version, vendor), catalog="omnia"), offline.lookup).image
    return Return(image.name, image.digest) if image and image.digest and image.name != active["image"]["name"] else None


def to_its_pin(version: Version, locked: Entries, pins: Entries) -> Return | None:
    """Return the earlier digest for a version that runs one which the lock file gives up, or has given up before."""
    active, previous, after = version.active, version.previous, {**locked, **pins}
    if not active or not is_pinned(active["image"]):
        return None
    name, digest = active["image"]["name"], active["image"]["digest"]
    pinned = pinned_image(after, name, version.facts["platform"])
    if not pinned or pinned["digest"] == digest:
        return _back_with_omnia(version, active, locked, pins)
    if previous and previous["image"]["digest"] == pinned["digest"] and (digest not in _earlier_digests(locked[name])):
        return Return.to(previous)
    return Return(name, pinned["digest"]) if digest in after[name].get("given_up", []) else None


def hold(version: Version, back: Return | None, locked: Entries) -> None:
    """Keep a node where a rollback of only some nodes leaves it, unless that is where the lock file is already."""
    host, active, platform = version.host, version.active, version.facts["platform"]
    if back and version.plan.image and active:
        is_new_default = version.name != host.default and version.is_default
        stays_on = version.image.for_deployment(in_hub=False)
        version.hold = holds.on(stays_on, (host.active or active)["image"] if is_new_default else active["image"], locked, platform)
        if is_new_default:
            version.hold["instead_of"] = host.default
        elif (back.name, back.digest) == (version.hold["name"], version.hold["digest"]) and back.digest != active["image"]["digest"]:
            version.hold = None
    elif active and active["image"]["digest"] in _earlier_digests(locked.get(active["image"]["name"])):  # It missed the update.
        version.hold = holds.on(active["image"], active["image"], locked, platform)


def _restored(active: Deployment, previous: Deployment) -> Deployment:
    """Return the previous deployment, with the flags and folders that it had. Only devices or an engine that changed are today's."""
    was, now = previous["spec"], active["spec"]
    devices_then, devices_now = ([(unit["uuid"], unit["files"]) for unit in spec["units"]] for spec in (was, now))
    if devices_then == devices_now and previous["engine"] == active["engine"]:
        return previous
    return {**previous, "engine": active["engine"], "spec": {**now, "shm_size": was["shm_size"], "engine_args": was["engine_args"]}}


def plan_return(version: Version, back: Return, lock: Lock, after: Entries, is_partial: bool) -> Plan:
    """Plan the way back. An image that the node lacks is pulled, if the lock file knows it."""
    deployment = _restored(version.active, back.deployment) if version.active and back.deployment else None
    if deployment and version.has_image(deployment["image"]["local_reference"]):
        return plan_existing(version, deployment, after, named=True, is_explained=bool(back.warning) or is_partial)
    image = lock_file.description_of(lock, back.name, back.digest)
    has_other_recipe = deployment is not None and deployment["image"].get("recipe") and back.warning  # Today's would be built instead.
    if not image or has_other_recipe:
        return Plan(problems=[problem("no_previous", f"It lacks {back.name} {back.digest[7:19]}, which cannot be pulled again")])
    plan = plan_as(version, described(back.name, image, version.facts["platform"]))
    if deployment and not version.uses_hub:
        plan.spec, plan.exactly = deployment["spec"], deployment
    return plan
