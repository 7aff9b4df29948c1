"""The one check before a switch: what a node's users get changes only for a reason that the run can name. All pure.

docs/upgrading.md lists the reasons.
"""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._node.state import build_of, is_pinned
from ...module_utils._problems import problem
from ...module_utils._types import Deployment, Lock, Problem
from .._state import lock_file
from .._state.version import Version

UPDATE, ROLLBACK, SETTINGS, DEFAULT, HARDWARE = "update", "rollback", "settings", "new default", "hardware"
MOVED_PIN, HOLD, HOLD_ENDED = "moved pin", "hold", "hold ended"


def forerunner(version: Version, lock: Lock) -> str | None:
    """Return the name under which the node has had a version that is new to it, if the settings have only renamed that."""
    host = version.host
    if version.name in host.holds:
        return None
    renamed = [name for name in host.holds if name != version.name and lock_file.present_name(lock, name) == version.name]
    if renamed:
        return host.default if host.default in renamed else renamed[0]
    has_left = "lineup" in lock and host.default not in lock["lineup"]["in_use"]
    # A lock file that was rebuilt has forgotten which names were changed.
    return host.default if version.is_default and has_left and lock.get("rebuilt") and host.default in host.holds else None


def take_over(version: Version, lock: Lock) -> None:
    """Before a version is planned, let it start from what it was under its old name."""
    host, old_name = version.host, forerunner(version, lock)
    version.continues, version.hold = old_name, host.holds.get(version.name if old_name is None else old_name)
    if old_name is not None:
        version.started_with = host.active_of(old_name)


def _has_same_image(version: Version, name: str) -> bool:
    """A site image has its base's digest, and what is added to that is known only once the builder has looked."""
    host, other = version.host, version.host.active_of(name)
    if not other or other["image"]["digest"] != version.image.digest:
        return False
    return name in host.undeclared or not (other["image"].get("recipe") or version.settings.site_image)


def _settle_origin(version: Version) -> None:
    """Now that its image is known, say which of the node's versions this one continues, and which default it displaces."""
    host, before = version.host, version.started_with
    if version.continues is not None and not (before and before["image"]["name"] == version.image.name):
        version.continues, version.started_with = None, version.active
    if version.continues is None and version.name not in host.offered:
        may_continue = [host.default] if version.is_default else host.undeclared
        version.continues = next((name for name in may_continue if _has_same_image(version, name)), None)
    if version.continues is not None:
        version.started_with = host.active_of(version.continues)
    if version.is_default and host.default not in (version.name, version.continues):
        version.displaces = host.active


def _has_moved_from(version: Version, before: Deployment, lock: Lock) -> bool:
    """Say whether somebody has moved the pin away from the node's digest.

    Under one name, a pin that differs can only have been moved, or edited. That is not so if the name or the lock file is new.
    """
    if version.continues is None and not lock.get("rebuilt"):
        return True
    entry = lock_file.pins_of(lock, version.name).get(version.image.name)
    earlier = entry.get("previous") if entry else None
    known = [*(entry.get("left", []) if entry else []), *(lock_file.digests_of(earlier) if earlier else [])]
    if before["image"]["digest"] in known:
        return True
    old_pin = lock_file.by_version(lock).get(version.continues or "", {}).get(version.image.name)
    was_behind = old_pin is not None and before["image"]["digest"] not in lock_file.digests_of(old_pin)
    return version.continues is not None and was_behind and not lock.get("rebuilt")


def _for_another_name(version: Version, before: Deployment, lock: Lock) -> str:
    name = before["image"]["name"]
    if any(each["name"] == name for each in version.plan.rejected):
        return HARDWARE
    if version.leaves_omnia:
        return UPDATE
    entry = lock_file.pins_of(lock, version.name).get(name)
    return MOVED_PIN if entry and entry.get("superseded") else SETTINGS


def _reason(version: Version, before: Deployment, lock: Lock, is_updated: bool) -> str | None:
    """Name why a version is to have another image than it had. None if nobody has asked for that."""
    image, had_hold = before["image"], version.host.holds.get(version.name if version.continues is None else version.continues)
    if version.goes_back:
        return ROLLBACK
    if version.plan.vendor != before["vendor"]:
        return HARDWARE if version.settings.vendor == "auto" else SETTINGS
    if version.hold:
        return HOLD
    if version.host.is_clone:
        return HARDWARE
    if not is_pinned(image) or version.image.digest == image["digest"]:  # It is what the builder makes of the settings.
        return UPDATE if is_updated and version.is_environment else SETTINGS
    if version.image.name != image["name"]:
        return _for_another_name(version, before, lock)
    if is_updated:
        return UPDATE
    if had_hold:
        return HOLD_ENDED
    return MOVED_PIN if _has_moved_from(version, before, lock) else None


def allow(version: Version, lock: Lock, update: Collection[str] = ()) -> bool:
    """Give a planned version the reason for which its image may change. Return False if it would change without one."""
    if not version.plan.image:
        return True
    if not version.goes_back:
        _settle_origin(version)
    before, displaced = version.started_with, version.displaces
    version.reason = _reason(version, before, lock, version.plan.vendor in update) if before else None
    if before and not version.reason:
        return False
    if displaced and build_of(displaced["image"]) != version.image.build and not version.goes_back:
        version.reason = HARDWARE if displaced["vendor"] != version.plan.vendor else DEFAULT
    return True


def refusal(version: Version) -> Problem:
    image = version.image
    return problem("unexplained_change", f"The lock file has {image.name} {image.digest[7:19]}, but no update or rollback has led there")
