"""request.json: what a site inside an air gap needs, for bundle_export.yml outside. It names no host."""

from __future__ import annotations

import json
from pathlib import Path

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record
from ...module_utils._vendors.known import VENDORS
from .._state import lock_file
from . import choice

FORMAT = 1
CARD_KEYS = ("vendor", "model", "arch", "brand", "cuda_version")


def kind(node: Record, vendor: str) -> Record:
    facts, wishes = node["facts"], node["wishes"]
    cards = {json.dumps({key: card.get(key) for key in CARD_KEYS}) for card in choice.usable_cards(facts, vendor)}
    return {
        "vendor": vendor,
        "platform": facts["platform"],
        "driver_version": facts["accelerator"]["driver_version"] if vendor != "cpu" else None,
        "cards": [json.loads(card) for card in sorted(cards)],
        "catalog": wishes["catalog"],
        "images": wishes["images"].get(vendor),
        "ignore_checks": wishes["ignore_checks"],
    }


def document(kinds: list[Record], locked: Record, present: list[Record], registry_image: Record | None) -> Record:
    distinct = sorted({json.dumps(each, sort_keys=True) for each in kinds})
    return {
        "format": FORMAT,
        "kinds": [json.loads(each) for each in distinct],
        "pinned": {name: entry["digest"] for name, entry in locked.items()},
        "present": [
            {**{key: image[key] for key in ("path", "digest", "tag")}, "layers": [layer["digest"] for layer in image["layers"]]}
            for image in present
        ],
        "registry_image": registry_image,
    }


def load(path: Path) -> Record:
    request = fileio.read_versioned(path, FORMAT)
    if request is None:
        raise Failure("bad_setting", f"pytorch_bundle_request names {path}, which does not exist")
    try:
        for each in request["kinds"]:
            as_node(each, {})
        lock_file.checked({name: {"digest": digest, "platforms": {}} for name, digest in request["pinned"].items()}, path)
        request["present"] = [{key: image[key] for key in ("path", "digest", "tag", "layers")} for image in request["present"]]
        request["registry_image"] = request["registry_image"] and {key: request["registry_image"][key] for key in ("name", "platform")}
    except (KeyError, TypeError, AttributeError) as error:
        raise Failure("bad_file", f"{path} is not a request that survey.yml wrote: it lacks {error}", "Run survey.yml again.") from error
    return request


def as_node(each: Record, own_images: Record) -> tuple[Record, Record, str]:
    """The facts, wishes and vendor that the planner needs. Images that the exporter names win over the site's."""
    vendor = VENDORS[each["vendor"]].name
    cards = [{**{key: card[key] for key in CARD_KEYS}, "usable": True} for card in each["cards"]]
    facts = {"platform": each["platform"], "accelerator": {"driver_version": each["driver_version"], "devices": cards}}
    listed = own_images.get(vendor) or each["images"]
    return facts, {"catalog": each["catalog"], "ignore_checks": each["ignore_checks"], "images": {vendor: listed} if listed else {}}, vendor
