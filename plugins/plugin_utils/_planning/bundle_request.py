"""request.json: what a site inside an air gap needs, for bundle_export.yml outside. It names no host of the site."""

from __future__ import annotations

import json
import re
from pathlib import Path

from ...module_utils._hub.environment_records import EnvironmentLock, EnvironmentRecipe
from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.reference import mirror_tag, parse_reference
from ...module_utils._system.shapes import Shape
from ...module_utils._types import Card, Donor, MirrorImage
from ...module_utils._vendors.known import VENDORS
from .._settings.groups import NodeSettings
from .._state import lock_file
from .._state.records import BundleRequest, KindCard, NodeKind, WantedEnvironment, WantedImage, WantedImages
from . import environments, request_checks
from .choice import Target

FORMAT = 2
# What packages are chosen for if the builder has not been asked: that of RHEL 8, and of PyTorch's own wheels.
USUAL_GLIBC = "2.28"


def _kind_card(card: Card) -> KindCard:
    return {
        "vendor": card["vendor"],
        "model": card["model"],
        "arch": card["arch"],
        "brand": card.get("brand"),
        "cuda_version": card.get("cuda_version"),
    }


def kind_of(target: Target) -> NodeKind:
    """Return as much of a node as the choice of its image depends on."""
    cards = {json.dumps(card): card for card in map(_kind_card, target.cards)}
    return {
        "vendor": target.vendor,
        "platform": target.platform,
        "driver_version": target.driver_version if target.vendor != "cpu" else None,
        "cards": [cards[text] for text in sorted(cards)],
        "catalog": target.catalog,
        "images": target.images.get(target.vendor),
        "ignore_checks": target.ignore_checks,
    }


def _stand_in(card: KindCard) -> Card:
    """Return a usable card of this kind, at no particular address."""
    return {
        "vendor": card["vendor"], "model": card["model"], "arch": card["arch"], "brand": card["brand"],
        "cuda_version": card["cuda_version"], "usable": True, "virtual": False, "partitions": [],
        "pci_address": "", "pci_id": "", "pci_class": "", "driver": None, "uuid": None, "memory_mib": None,
    }  # fmt: skip


def target_of(kind: NodeKind, own_images: dict[str, list[str]]) -> Target:
    """Turn a kind back into something to choose for. Images that the exporter names win over the site's."""
    vendor = VENDORS[kind["vendor"]].name
    listed = own_images.get(vendor) or kind["images"]
    return Target(
        vendor=vendor,
        platform=kind["platform"],
        driver_version=kind["driver_version"],
        cards=[_stand_in(card) for card in kind["cards"]],
        catalog=kind["catalog"],
        images={vendor: listed} if listed else {},
        ignore_checks=kind["ignore_checks"],
    )


def _as_donor(image: MirrorImage) -> Donor:
    return {
        "path": parse_reference(image["name"]).mirror_path,
        "digest": image["digest"],
        "tag": mirror_tag(image["name"], image["platform"], image["digest"]),
        "layers": [layer["digest"] for layer in image["layers"]],
    }


def wanted_images(kinds: list[NodeKind], locked: lock_file.Entries) -> WantedImages:
    distinct = {json.dumps(kind, sort_keys=True): kind for kind in kinds}
    return {"kinds": [distinct[text] for text in sorted(distinct)], "pinned": {name: entry["digest"] for name, entry in locked.items()}}


def wanted_environment(version: str, settings: NodeSettings, recipe: EnvironmentRecipe) -> WantedEnvironment:
    """Describe an environment for the exporter. The builder has yet to say what it is like, and what it has built."""
    are_names = all(re.fullmatch(request_checks.CHANNEL_NAME, channel) for channel in settings.conda_channels)
    return {
        **environments.need_of(settings, recipe["platform"], recipe["builds"]),
        "packages": environments.without_logins(settings.env_packages),
        "version": version,
        "recipe": recipe["folder"],
        "channels": settings.conda_channels if are_names and recipe["tool"] == "conda" else [],
        "pypi_misfit": recipe.get("pypi_misfit"),
        "target": {"python": ".".join(settings.env_python.split(".")[:2]) if recipe["tool"] == "pip" else "", "glibc": USUAL_GLIBC},
        "lock": None,
    }


def with_lock(wanted: WantedEnvironment, lock: EnvironmentLock | None) -> WantedEnvironment:
    """Add a lock, without the addresses of the site's own mirrors. They mean nothing outside."""
    if lock and lock["tool"] == "conda" and not wanted["channels"]:
        lock = {**lock, "packages": [{**each, "url": ""} for each in lock["packages"]]}
    return {**wanted, "lock": lock}


def document(
    images: dict[str, WantedImages],
    present: list[MirrorImage],
    registry_image: WantedImage | None,
    wanted: list[WantedEnvironment],
    present_packages: list[str],
) -> BundleRequest:
    """Return the request. images has the unnamed version, and each named one that is an image."""
    request: BundleRequest = {
        "format": FORMAT,
        **images[UNNAMED],
        "present": [_as_donor(image) for image in present],
        "registry_image": registry_image,
    }
    named = {version: each for version, each in images.items() if version}
    if named:
        request["versions"] = named
    if wanted:
        request["environments"], request["present_packages"] = wanted, present_packages
    return request


def images_by_version(request: BundleRequest) -> dict[str, WantedImages]:
    return {UNNAMED: {"kinds": request["kinds"], "pinned": request["pinned"]}, **request.get("versions", {})}


def load(path: Path) -> BundleRequest:
    """Read a request, and refuse a damaged one with the name of the key."""
    request: BundleRequest | None = fileio.read_versioned(path, FORMAT)
    if request is None:
        raise Failure("bad_setting", f"pytorch_bundle_request names {path}, which does not exist")
    flaw = Shape(BundleRequest).flaw(request) or next(request_checks.flaws(request), None)
    if flaw:
        raise Failure("bad_file", f"{path} is not a request that survey.yml wrote: {flaw}", "Run survey.yml again.")
    for images in images_by_version(request).values():
        lock_file.checked({name: {"digest": digest, "platforms": {}} for name, digest in images["pinned"].items()}, path)
    return request
