"""Selects the images to mirror or export when there is no hardware to judge by. All pure."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import WARNING, Failure, errors, problem
from ...module_utils._types import Problem
from .._settings.groups import MirrorSettings
from .._settings.versions import ENVIRONMENT_TOOLS, VersionSettings
from .._state.plan import PlannedImage
from .catalog import candidate_images
from .choice import Lookup, describe, look_up_any
from .resolver import Resolver


def distinct(images: Iterable[PlannedImage]) -> list[PlannedImage]:
    return list({(image.name, image.digest): image for image in images}.values())


def by_version(settings: MirrorSettings, declared: dict[str, VersionSettings], default: str) -> dict[str, MirrorSettings]:
    """Return what to mirror for each version that needs an image from a registry."""
    found = {} if default else {UNNAMED: settings}
    for name, version in declared.items():
        offered = settings.mirror_vendors if version.vendors is None or name == default else version.vendors
        vendors = [vendor for vendor in settings.mirror_vendors if vendor in offered and vendor not in version.sif_files]
        gaudi = settings.mirror_gaudi_versions if version.vendors is None or name == default or "gaudi" in version.vendors else []
        if version.engine not in ENVIRONMENT_TOOLS and (vendors or gaudi):
            node = version.node
            found[name] = replace(settings, catalog=node.catalog, images=node.images, mirror_vendors=vendors, mirror_gaudi_versions=gaudi)
    return found


def _wanted_drivers(settings: MirrorSettings) -> list[tuple[str, str | None]]:
    """Return pairs of vendor and driver version. Only Gaudi's images depend on the version."""
    wanted: list[tuple[str, str | None]] = [(vendor, None) for vendor in settings.mirror_vendors if vendor != "gaudi"]
    if settings.mirror_gaudi_versions:
        wanted += [("gaudi", version) for version in settings.mirror_gaudi_versions]
    elif "gaudi" in settings.mirror_vendors:
        wanted.append(("gaudi", None))
    return wanted


def _built_for(listed: list[tuple[str, ...]], platform: str, vendor: str, lookup: Lookup) -> list[PlannedImage]:
    images = []
    for names in listed:
        name, entry = look_up_any(names, platform, vendor, lookup)
        if entry is None:
            images.append(PlannedImage(name))
        elif platform in entry["platforms"]:
            images.append(describe(name, entry, platform))
    return images


def from_settings(settings: MirrorSettings, resolver: Resolver) -> tuple[list[PlannedImage], list[Problem]]:
    """Return every candidate image of the wanted vendors and platforms."""
    images: list[PlannedImage] = []
    problems: list[Problem] = []
    for vendor, driver_version in _wanted_drivers(settings):
        try:
            catalog = resolver.catalog_for(settings.catalog, vendor)
            listed = candidate_images(vendor, driver_version, settings.images, catalog, fall_through=False)
            for platform in settings.mirror_platforms:
                found = _built_for(listed, platform, vendor, resolver.lookup)
                images += found
                if not found:
                    message = f"No {vendor} image is built for {platform}: {', '.join(names[0] for names in listed)}"
                    problems.append(problem("wrong_platform", message, severity=WARNING))
        except Failure as failure:
            if vendor == "gaudi" and not driver_version:
                problems.append({**failure.problem, "remedy": "Set pytorch_mirror_gaudi_versions."})
            else:
                problems.append(failure.problem)
    if not images and not errors(problems):
        remedy = "Check pytorch_mirror_vendors and pytorch_mirror_platforms."
        problems.append(problem("no_image", "The settings select no image to mirror", remedy))
    return distinct(images), problems
