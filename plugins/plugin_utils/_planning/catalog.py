"""The default images of each vendor, best first."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from ...module_utils._system.reference import parse_reference
from ...module_utils._vendors import gaudi
from ...module_utils._vendors.known import VENDORS
from .._state.lock_file import Entries

AUTO = "auto"  # as a setting: see settled()
GAUDI = "vault.habana.ai/gaudi-docker/{version}/{os}/habanalabs/pytorch-installer-{torch}:latest"
CATALOGS = {
    # Source: the "Setup PyTorch" page of Dell Omnia 1.7.
    "omnia": {
        "cpu": ["docker.io/pytorch/pytorch:latest"],
        "nvidia": ["nvcr.io/nvidia/pytorch:23.12-py3"],
        "amd": ["docker.io/rocm/pytorch:latest"],
        "gaudi": [GAUDI],
    },
    # Sources: the Docker release matrix in pytorch/test-infra; NVIDIA's container release notes; tags in use in ROCm's own projects.
    "current": {
        "cpu": [
            "docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime",  # PyTorch publishes no CPU image for x86_64
            "ghcr.io/pytorch/pytorch:2.13.0-runtime",  # aarch64
        ],
        "nvidia": [
            "nvcr.io/nvidia/pytorch:25.12-py3",  # CUDA 13.1: driver 580, Turing to Blackwell
            "nvcr.io/nvidia/pytorch:25.03-py3",  # CUDA 12.8: driver 525, Turing to Blackwell
            "docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime",  # driver 525, Maxwell to Hopper
        ],
        "amd": [
            "docker.io/rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0",
            "docker.io/rocm/pytorch:rocm6.3.2_ubuntu22.04_py3.10_pytorch_release_2.4.0",
        ],
        "gaudi": [GAUDI],
    },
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
    templates = gaudi.name_templates(template, driver_version) if vendor == "gaudi" else [template]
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
        templates = CATALOGS[catalog][vendor]
    return list(dict.fromkeys(_names(vendor, template, driver_version) for template in templates))


def candidates(vendor: str, driver_version: str | None, images: dict[str, list[str]], catalog: str, fall_through: bool = True) -> list[str]:
    """Return all the names of candidate_images, in order."""
    listed = candidate_images(vendor, driver_version, images, catalog, fall_through)
    return list(dict.fromkeys(name for names in listed for name in names))
