"""request.json: what a site inside an air gap needs, for bundle_export.yml outside. It names no host."""

from __future__ import annotations

import json
from pathlib import Path

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.reference import mirror_tag, parse_reference
from ...module_utils._types import Card, Donor, MirrorImage
from ...module_utils._vendors.known import VENDORS
from .._state import lock_file
from .._state.records import BundleRequest, KindCard, NodeKind, WantedImage
from .choice import Target

FORMAT = 2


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


def document(
    kinds: list[NodeKind], locked: lock_file.Entries, present: list[MirrorImage], registry_image: WantedImage | None
) -> BundleRequest:
    distinct = {json.dumps(kind, sort_keys=True): kind for kind in kinds}
    return {
        "format": FORMAT,
        "kinds": [distinct[text] for text in sorted(distinct)],
        "pinned": {name: entry["digest"] for name, entry in locked.items()},
        "present": [_as_donor(image) for image in present],
        "registry_image": registry_image,
    }


def load(path: Path) -> BundleRequest:
    """Read a request, touching every key that the export needs, so that a damaged one is refused here."""
    request: BundleRequest | None = fileio.read_versioned(path, FORMAT)
    if request is None:
        raise Failure("bad_setting", f"pytorch_bundle_request names {path}, which does not exist")
    try:
        for kind in request["kinds"]:
            target_of(kind, {})
        lock_file.checked({name: {"digest": digest, "platforms": {}} for name, digest in request["pinned"].items()}, path)
        request["present"] = [
            {"path": each["path"], "digest": each["digest"], "tag": each["tag"], "layers": each["layers"]} for each in request["present"]
        ]
        wanted = request["registry_image"]
        request["registry_image"] = {"name": wanted["name"], "platform": wanted["platform"]} if wanted else None
    except (KeyError, TypeError, AttributeError) as error:
        message = f"{path} is not a request that survey.yml wrote: it lacks {error}"
        raise Failure("bad_file", message, "Run survey.yml again.") from error
    return request
