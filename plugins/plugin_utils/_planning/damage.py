"""Finds the nodes whose copy of an image may be damaged. All pure."""

from __future__ import annotations

from ...module_utils._node.state import build_of
from ...module_utils._problems import COMPUTED, errors
from .._state.host import Host
from .._state.version import Version

# The problems that a damaged file can cause.
OF_DAMAGE = ("torch_broken", "probe_failed", "device_crashed", "wrong_platform")


def has_computed(version: Version) -> bool:
    return version.result is not None and any(device["status"] in COMPUTED for device in version.result["devices"])


def is_suspect(version: Version, proven: set[str]) -> bool:
    """Say whether the probe died on every device in an image that is sound: it has passed on another node, or earlier on this one.

    What blames the hardware is never put down to the copy, since a second try could hide a device that fails now and then.
    """
    result = version.result
    if not result or has_computed(version) or version.uses_hub or version.image.build in version.host.pulled_again:
        return False
    fits_damage = [each["code"] in OF_DAMAGE and each["category"] != "hardware" for each in errors(result["problems"])]
    has_run_here = version.started_with is not None and build_of(version.started_with["image"]) == version.image.build
    return bool(fits_damage) and all(fits_damage) and (has_run_here or version.image.build in proven)


def not_mended(host: Host) -> list[str]:
    """Return the builds that the node has pulled again in vain, in this run or before. No later run tries that once more."""
    tried = [each.image.build for each in host.versions if each.has_suspect_copy and each.ready]
    passing = [each.image.build for each in host.versions if has_computed(each)]
    return [build for build in dict.fromkeys([*host.pulled_again, *tried]) if build not in passing]
