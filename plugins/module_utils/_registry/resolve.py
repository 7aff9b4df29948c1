"""Turns names into digests and metadata. It moves kilobytes, and no layer."""

from __future__ import annotations

from .._problems import Failure
from .._system.numbers import Record
from . import oci
from .skopeo import Skopeo, ensure_installed, in_source


def _describe(skopeo: Skopeo, source: Record, wanted: Record) -> Record:
    name = wanted["name"]

    def fetch(version: str, *flags: str) -> str:
        with in_source(source, version) as place:
            return skopeo.raw(place, *flags)

    text = fetch(wanted["version"])
    digest, top = oci.digest_of(text), oci.parse_manifest(text, name)
    platforms: Record = {}
    for child in top.get("children", [{"digest": digest, "platform": None}]):
        # Docker Hub counts every manifest that is read, so other platforms wait until a node needs them.
        if child["platform"] and (child["platform"] in platforms or child["platform"] not in wanted["platforms"]):
            platforms.setdefault(child["platform"], {"digest": child["digest"]})
            continue
        manifest = top if child["digest"] == digest else oci.parse_manifest(fetch(child["digest"]), name)
        if "layers" in manifest:
            config = oci.parse_config(fetch(child["digest"], "--config"), name)
            platform = config.pop("platform") or child["platform"]
            if platform:
                platforms.setdefault(child["platform"] or platform, {"digest": child["digest"], **manifest, **config})
    if not platforms:
        raise Failure("image_unsupported", f"{name} holds no image for Linux")
    return {"digest": digest, "platforms": platforms}


def resolve(check: bool, images: list[Record], retries: int) -> Record:
    """Each image is looked for at its sources in turn, until one has it."""
    installed = ensure_installed(check)
    if installed and check:
        return {"changed": True, "images": {}, "problems": {}}
    skopeo = Skopeo(retries)
    found: Record = {}
    problems: Record = {}
    for wanted in images:
        for source in wanted["sources"]:
            try:
                found[wanted["name"]] = _describe(skopeo, source, wanted)
                problems.pop(wanted["name"], None)
                break
            except Failure as failure:
                problems[wanted["name"]] = failure.problem
                if failure.problem["code"] != "image_not_found":
                    break
    return {"changed": installed, "images": found, "problems": problems}
