"""The catalogs, which gather the vendors' default images, and the images that a node might get."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from ...module_utils._system.reference import parse_reference
from ...module_utils._vendors.known import VENDORS
from .._state.lock_file import Entries

AUTO = "auto"  # as a setting: see settled()
CATALOGS = {
    "omnia": {name: list(vendor.omnia_images) for name, vendor in VENDORS.items()},
    "current": {name: list(vendor.images) for name, vendor in VENDORS.items()},
}


def settled(setting: str, vendor: str, locked: Entries, offered: Entries, *, is_update: bool, running: str | None = None) -> str:
    """Return the catalog that a setting means. auto is current, but moves no image unasked and asks for none that a bundle lacks.

    offered is what bundles have brought, and running the name that the node in question has now.
    """
    if setting != AUTO:
        return setting
    omnia, current = (set(CATALOGS[name][vendor]) for name in ("omnia", "current"))
    if running in current:
        return "current"
    if is_update:
        is_only_offer = omnia & offered.keys() and not current & offered.keys()
        return "omnia" if is_only_offer and (omnia & locked.keys() or not current & locked.keys()) else "current"
    for entries in (locked, offered):
        if omnia & entries.keys():
            return "current" if all(entries[name].get("superseded") for name in omnia & entries.keys()) else "omnia"
        if current & entries.keys():
            return "current"
    return "omnia" if running in omnia else "current"


def is_omnias(vendor: str, name: str) -> bool:
    return name in CATALOGS["omnia"][vendor]


def templates_of(vendors: Collection[str], images: dict[str, list[str]]) -> set[str]:
    """Return all among which nodes of these vendors may choose, whichever catalog they have."""
    return {each for vendor in vendors for each in images.get(vendor) or CATALOGS["omnia"][vendor] + CATALOGS["current"][vendor]}


def is_among(name: str, templates: Collection[str]) -> bool:
    """Say whether an image's full name is one of these, whatever a driver fills in."""
    any_value = "0any0"
    patterns = (str(parse_reference(re.sub(r"\{\w+\}", any_value, template))).replace(any_value, "*") for template in templates)
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _names(vendor: str, template: str, driver_version: str | None) -> tuple[str, ...]:
    templates = VENDORS[vendor].name_templates(template, driver_version)
    return tuple(str(parse_reference(VENDORS[vendor].complete_name(each, driver_version))) for each in templates)


def candidate_images(
    vendor: str, driver_version: str | None, images: dict[str, list[str]], catalog: str, fall_through: bool = True
) -> list[tuple[str, ...]]:
    """Return the images that a node might get, best first, each as the full names under which it may be published.

    images is the admin's own list for each vendor, which is never extended. A catalog's list falls through to the
    current catalog's, for hardware that none of its own images fits.
    """
    if images.get(vendor):
        templates = images[vendor]
    elif fall_through:
        templates = CATALOGS[catalog][vendor] + CATALOGS["current"][vendor]
    else:
        templates = CATALOGS[catalog][vendor] or CATALOGS["current"][vendor]  # Omnia does not know every vendor.
    return list(dict.fromkeys(_names(vendor, template, driver_version) for template in templates))


def candidates(vendor: str, driver_version: str | None, images: dict[str, list[str]], catalog: str, fall_through: bool = True) -> list[str]:
    """Return all the names of candidate_images, in order."""
    listed = candidate_images(vendor, driver_version, images, catalog, fall_through)
    return list(dict.fromkeys(name for names in listed for name in names))
