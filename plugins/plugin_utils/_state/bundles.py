"""A bundle: an OCI image layout, with the lock file, a table of contents and checksums. docs/formats.md describes it."""

from __future__ import annotations

import re
from pathlib import Path

from ...module_utils._problems import Failure
from ...module_utils._registry.layout import blob_name, media_type
from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import DIGEST, REPOSITORY, TAG, parse_reference
from . import lock_file

FORMAT = 1
CONTENTS, SUMS = "bundle.json", "SHA256SUMS"
DOCUMENTS = (CONTENTS, "index.json", "lock.json", "oci-layout")


def contents(images: list[Record], registry_image: Record | None, donors: list[Record]) -> Record:
    """donors are images that the site has. Their layers are left out, so each image lists those that it depends on."""

    def listed(image: Record, lenders: list[Record]) -> Record:
        lacking, needed = {layer["digest"] for layer in image["layers"]}, []
        path = parse_reference(image["name"]).mirror_path
        for donor in sorted(lenders, key=lambda each: each["path"] != path):
            if shared := lacking & set(donor["layers"]):
                needed.append({**donor, "layers": sorted(shared)})
                lacking -= shared
        return {**{key: image[key] for key in ("name", "platform", "digest", "config", "layers")}, "donors": needed}

    return {
        "format": FORMAT,
        "images": [listed(image, donors) for image in images],
        "registry_image": registry_image and listed(registry_image, []),
    }


def all_images(table: Record) -> list[Record]:
    return [*table["images"], *filter(None, [table["registry_image"]])]


def carried(image: Record) -> list[str]:
    """The digests of the image's blobs that are in the bundle."""
    left_out = {digest for donor in image["donors"] for digest in donor["layers"]}
    return list(dict.fromkeys(blob["digest"] for blob in (image, image["config"], *image["layers"]) if blob["digest"] not in left_out))


def seal(folder: Path, table: Record, entries: Record) -> None:
    """Complete a layout whose blobs are in place. The checksums come last."""
    manifests = []
    for image in all_images(table):
        path, (system, architecture) = folder / blob_name(image["digest"]), image["platform"].split("/")
        manifests.append({
            "mediaType": media_type(path), "digest": image["digest"], "size": path.stat().st_size,
            "platform": {"os": system, "architecture": architecture}, "annotations": {"org.opencontainers.image.ref.name": image["name"]},
        })  # fmt: skip
    fileio.make_folder(folder / "blobs/sha256")
    fileio.write(folder / "oci-layout", fileio.json_text({"imageLayoutVersion": "1.0.0"}))
    fileio.write(folder / "index.json", fileio.json_text({"schemaVersion": 2, "manifests": manifests}))
    fileio.write(folder / "lock.json", lock_file.text(entries))
    fileio.write(folder / CONTENTS, fileio.json_text(table))
    sums = {blob_name(digest): digest for image in all_images(table) for digest in carried(image)}
    sums.update({name: fileio.digest_of_file(folder / name) for name in DOCUMENTS})
    fileio.write(folder / SUMS, "".join(f"{digest[7:]}  {name}\n" for name, digest in sums.items()))


def _damaged(path: Path, why: str) -> Failure:
    return Failure("bad_bundle", f"{path} {why}")


def _read_sums(path: Path) -> dict[str, str]:
    if not path.is_file():
        raise _damaged(path, "is missing, so this is not a complete bundle")
    sums = {}
    for number, line in enumerate(fileio.read_limited(path, fileio.MAX_JSON_BYTES).decode("utf-8-sig", "replace").splitlines(), 1):
        found = re.fullmatch(r"([0-9a-f]{64})  (blobs/sha256/\1|[a-z.-]+)", line.strip())
        if line.strip() and not (found and (found[2] in DOCUMENTS or "/" in found[2])):
            raise _damaged(path, f"is damaged at line {number}")
        sums.update({found[2]: f"sha256:{found[1]}"} if found else {})
    return sums


def _require(folder: Path, name: str, sums: dict[str, str]) -> None:
    if name not in sums:
        raise _damaged(folder / SUMS, f"does not list {name}: it is truncated or altered")
    if not (folder / name).is_file():
        raise _damaged(folder / name, "is missing")
    if fileio.digest_of_file(folder / name) != sums[name]:
        raise _damaged(folder / name, f"does not match its checksum in {SUMS}: it is truncated or altered")


def _require_names(image: Record) -> None:
    """These become paths and arguments."""
    parse_reference(image["name"])
    texts = [(DIGEST, blob["digest"]) for blob in (image, image["config"], *image["layers"], *image["donors"])]
    texts += [pair for donor in image["donors"] for pair in ((REPOSITORY, donor["path"].replace(":", "_")), (TAG, donor["tag"]))]
    if not all(re.fullmatch(pattern, text) for pattern, text in texts) or not re.fullmatch(r"linux/\w+", image["platform"]):
        raise ValueError("a digest or name is malformed")


def open_verified(folder: Path) -> tuple[Record, Record]:
    """The table of contents and the lock entries, once every byte has been checked."""
    if not folder.is_dir():
        raise Failure(
            "bad_bundle", f"{folder} is not a folder on the controller", "Set pytorch_bundle to the folder that bundle_export.yml wrote."
        )
    try:  # The format first: a later release may keep its checksums in another way.
        table = fileio.read_versioned(folder / CONTENTS, FORMAT) or {}
    except Failure as failure:
        raise (failure if failure.problem["code"] == "newer_format" else Failure("bad_bundle", str(failure))) from failure
    sums = _read_sums(folder / SUMS)
    for name in DOCUMENTS:
        _require(folder, name, sums)
    try:
        for image in all_images(table):
            _require_names(image)
        digests = dict.fromkeys(digest for image in all_images(table) for digest in carried(image))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise _damaged(folder / CONTENTS, f"is not a bundle's table of contents ({error})") from error
    for digest in digests:
        _require(folder, blob_name(digest), sums)
    return table, lock_file.load(folder / "lock.json") or {}
