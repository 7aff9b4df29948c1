"""A bundle: an OCI image layout, with the lock file, a table of contents and checksums.

The packages of environments lie among the images' blobs. docs/reference/formats.md describes it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import TypedDict

from ...module_utils._hub import locks
from ...module_utils._hub.environment_records import EnvironmentLock, LockedPackage
from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure
from ...module_utils._registry.layout import blob_name, media_type
from ...module_utils._system import fileio
from ...module_utils._system.reference import DIGEST, REPOSITORY, TAG, parse_reference
from ...module_utils._system.shapes import Shape
from ...module_utils._types import Donor, MirrorImage
from .._settings import versions
from . import lock_file
from .records import BundleContents

FORMAT = 2
CONTENTS = "bundle.json"
SUMS = "SHA256SUMS"
DOCUMENTS = (CONTENTS, "index.json", "lock.json", "oci-layout")
# A line of checksums as sha256sum writes it, for text or with -b; and with --tag, which is also how BSD and OpenSSL write it.
PLAIN_SUM = r"(?P<checksum>[0-9a-fA-F]{64})\s+\*?(?P<name>.+)"
TAGGED_SUM = r"SHA(?:2-)?256 ?\((?P<name>.+)\) ?= (?P<checksum>[0-9a-fA-F]{64})"


class IndexEntry(TypedDict):
    """A manifest in the layout's index.json."""

    mediaType: str
    digest: str
    size: int
    platform: dict[str, str]
    annotations: dict[str, str]


def _with_donors(image: MirrorImage, donors: list[Donor]) -> MirrorImage:
    """Return the image with the donors that it depends on, each with only the layers that it gives."""
    lacking = {layer["digest"] for layer in image["layers"]}
    path = parse_reference(image["name"]).mirror_path
    needed: list[Donor] = []
    for donor in sorted(donors, key=lambda each: each["path"] != path):  # The image's own repository comes first.
        shared = lacking & set(donor["layers"])
        if shared:
            needed.append({**donor, "layers": sorted(shared)})
            lacking -= shared
    return {
        "name": image["name"],
        "platform": image["platform"],
        "digest": image["digest"],
        "config": image["config"],
        "layers": image["layers"],
        "donors": needed,
    }


def contents(images: list[MirrorImage], registry_image: MirrorImage | None, donors: list[Donor]) -> BundleContents:
    """Return the table of contents. donors are images that the site has, whose layers the bundle leaves out."""
    return {
        "format": FORMAT,
        "images": [_with_donors(image, donors) for image in images],
        "registry_image": _with_donors(registry_image, []) if registry_image else None,
    }


def with_versions(table: BundleContents, names: dict[str, list[str]]) -> BundleContents:
    """Add which images' names each version uses, unless there is only the unnamed one."""
    return {**table, "versions": names} if set(names) - {UNNAMED} else table


def with_environments(table: BundleContents, environments: list[EnvironmentLock], present: list[str]) -> BundleContents:
    """Add the environments, if there are any. present are the checksums of the packages that the site has."""
    if not environments:
        return table
    needed = {package["sha256"] for lock in environments for package in lock["packages"]}
    return {**table, "environments": environments, "left_out_packages": sorted(needed & set(present))}


def entries_by_version(table: BundleContents, entries: lock_file.Entries) -> dict[str, lock_file.Entries]:
    """Return the lock entries that the bundle offers to each version."""
    names = table.get("versions", {UNNAMED: list(entries)})
    return {version: {name: entries[name] for name in used if name in entries} for version, used in names.items()}


def all_packages(table: BundleContents) -> list[LockedPackage]:
    """Return the packages of all of the bundle's environments, each once."""
    return list({package["sha256"]: package for lock in table.get("environments", []) for package in lock["packages"]}.values())


def carries(table: BundleContents, package: LockedPackage) -> bool:
    return package["sha256"] not in table.get("left_out_packages", [])


def all_images(table: BundleContents) -> list[MirrorImage]:
    """Return the bundle's images, with the registry's own last if it is there."""
    images = list(table["images"])
    if table["registry_image"]:
        images.append(table["registry_image"])
    return images


def _blob_digests(image: MirrorImage) -> list[str]:
    """Return the digests of the image's manifest, config and layers."""
    return [image["digest"], image["config"]["digest"], *(layer["digest"] for layer in image["layers"])]


def carried(image: MirrorImage) -> list[str]:
    """Return the digests of the image's blobs that are in the bundle, each once."""
    left_out = {digest for donor in image["donors"] for digest in donor["layers"]}
    return list(dict.fromkeys(digest for digest in _blob_digests(image) if digest not in left_out))


def _all_carried(table: BundleContents) -> list[str]:
    of_images = [digest for image in all_images(table) for digest in carried(image)]
    of_packages = [f"sha256:{package['sha256']}" for package in all_packages(table) if carries(table, package)]
    return list(dict.fromkeys(of_images + of_packages))


def _index_entry(folder: Path, image: MirrorImage) -> IndexEntry:
    manifest = folder / blob_name(image["digest"])
    system, architecture = image["platform"].split("/")
    return {
        "mediaType": media_type(manifest),
        "digest": image["digest"],
        "size": manifest.stat().st_size,
        "platform": {"os": system, "architecture": architecture},
        "annotations": {"org.opencontainers.image.ref.name": image["name"]},
    }


def seal(folder: Path, table: BundleContents, entries: lock_file.Entries) -> None:
    """Complete a layout whose blobs are in place. The checksums come last, so a bundle that has them is whole."""
    manifests = [_index_entry(folder, image) for image in all_images(table)]
    fileio.make_folder(folder / "blobs/sha256")
    fileio.write(folder / "oci-layout", fileio.json_text({"imageLayoutVersion": "1.0.0"}))
    fileio.write(folder / "index.json", fileio.json_text({"schemaVersion": 2, "manifests": manifests}))
    fileio.write(folder / "lock.json", lock_file.text(entries))
    fileio.write(folder / CONTENTS, fileio.json_text(table))

    sums = {blob_name(digest): digest for digest in _all_carried(table)}
    sums.update({name: fileio.digest_of_file(folder / name) for name in DOCUMENTS})
    lines = [f"{digest.removeprefix('sha256:')}  {name}\n" for name, digest in sums.items()]
    fileio.write(folder / SUMS, "".join(lines))


def _damaged(path: Path, why: str) -> Failure:
    return Failure("bad_bundle", f"{path} {why}")


def _read_contents(path: Path) -> BundleContents | None:
    """Read the table of contents, of which only the format is checked here."""
    try:
        table: BundleContents | None = fileio.read_versioned(path, FORMAT)
    except Failure as failure:
        if failure.problem["code"] == "newer_format":
            raise
        raise Failure("bad_bundle", str(failure)) from failure
    return table


def _read_sums(path: Path) -> dict[str, str]:
    """Read SHA256SUMS: file name -> digest. It may list only itself, our documents, and blobs under their own digests."""
    if not path.is_file():
        raise _damaged(path, "is missing, so this is not a complete bundle")
    data = fileio.read_limited(path, fileio.MAX_JSON_BYTES)
    lines = [line.strip() for line in re.split("[\n\0]", data.decode(json.detect_encoding(data), "replace"))]
    sums = {}
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            continue
        found = re.fullmatch(PLAIN_SUM, line) or re.fullmatch(TAGGED_SUM, line)
        if not found:
            raise _damaged(path, f"is damaged at line {number}")
        name, digest = PureWindowsPath(found["name"]).as_posix(), f"sha256:{found['checksum'].lower()}"
        if name not in (*DOCUMENTS, SUMS, blob_name(digest)):
            raise _damaged(path, f"is damaged at line {number}")
        sums[name] = digest
    return sums


def _verify_file(folder: Path, name: str, sums: dict[str, str]) -> None:
    if name not in sums:
        raise _damaged(folder / SUMS, f"does not list {name}: it is truncated or altered")
    if not (folder / name).is_file():
        raise _damaged(folder / name, "is missing")
    if fileio.digest_of_file(folder / name) != sums[name]:
        raise _damaged(folder / name, f"does not match its checksum in {SUMS}: it is truncated or altered")


def _fingerprint_of(sums: dict[str, str]) -> str:
    """The documents stand for the whole bundle: bundle.json names each blob, and a blob's name is its checksum."""
    lines = [f"{sums[name].removeprefix('sha256:')}  {name}\n" for name in DOCUMENTS]
    return f"sha256:{fileio.fingerprint(''.join(lines))}"


def fingerprint(folder: Path) -> str:
    """Return the fingerprint of a bundle that has been sealed or verified. It is the same however its checksums are written."""
    return _fingerprint_of(_read_sums(folder / SUMS))


def _require_fingerprint(folder: Path, sums: dict[str, str], expected: str) -> None:
    found = _fingerprint_of(sums)
    if expected and found != expected:
        remedy = "It is another bundle, or was altered on the way. Compare pytorch_bundle_fingerprint with what its export printed."
        raise Failure("bad_bundle", f"{folder} has the fingerprint {found}, and not {expected}", remedy)


def _require_only_blobs(folder: Path) -> None:
    """skopeo is shown the whole folder, and gives some names a meaning, such as signature-1. No checksum covers those."""
    for path in sorted(folder.glob("blobs/sha256/[!.]*")):
        if not re.fullmatch(DIGEST, f"sha256:{path.name}"):
            raise Failure("bad_bundle", f"{path} is no part of the bundle", "Delete it, or copy the bundle again.")


def _has_sound_names(image: MirrorImage) -> bool:
    parse_reference(image["name"])
    expected = [(DIGEST, digest) for digest in _blob_digests(image)]
    for donor in image["donors"]:
        expected += [(DIGEST, donor["digest"]), (REPOSITORY, donor["path"].replace(":", "_")), (TAG, donor["tag"])]
    expected.append((r"linux/\w+", image["platform"]))
    return all(re.fullmatch(pattern, text) for pattern, text in expected)


def _flaws(table: BundleContents) -> Iterator[str]:
    """Yield what is wrong with the values of a table that has its shape. They become paths and arguments."""
    if not all(map(_has_sound_names, all_images(table))):
        yield "a digest or name is malformed"
    if not all(re.fullmatch(versions.NAME, name) for name in table.get("versions", {}) if name):
        yield "a version is malformed"
    for lock in table.get("environments", []):
        flaw = locks.flaw(lock)
        if flaw:
            yield f"an environment is damaged: {flaw}"
        if not all(package["file"] and package["sha256"] for package in lock["packages"]):
            yield "a package has no file or checksum"


def open_verified(folder: Path, expected_fingerprint: str = "") -> tuple[BundleContents, lock_file.Entries]:
    """Check every byte of a bundle, and its fingerprint if one is given. Return its table of contents and its lock entries."""
    if not folder.is_dir():
        remedy = "Set pytorch_bundle to the folder that bundle_export.yml wrote."
        raise Failure("bad_bundle", f"{folder} is not a folder on the controller", remedy)
    # The format comes first, because a later release may keep its checksums in another way.
    table = _read_contents(folder / CONTENTS)
    sums = _read_sums(folder / SUMS)
    for name in DOCUMENTS:
        _verify_file(folder, name, sums)
    _require_fingerprint(folder, sums, expected_fingerprint)
    _require_only_blobs(folder)
    if table is None:
        raise _damaged(folder / CONTENTS, "is missing")

    flaw = Shape(BundleContents).flaw(table) or next(_flaws(table), None)
    if flaw:
        raise _damaged(folder / CONTENTS, f"is not a bundle's table of contents ({flaw})")
    for digest in _all_carried(table):
        _verify_file(folder, blob_name(digest), sums)
    return table, lock_file.load(folder / "lock.json") or {}
