"""Copies images from registry to registry, one platform each, by digest."""

from __future__ import annotations

from pathlib import Path

from .. import _disk
from .._host import Host
from .._problems import Failure
from .._records import Record, size_text
from .._reference import parse_address
from .skopeo import Skopeo, ensure_installed, in_registry

INODES_PER_BLOB = 5  # its folder and data, and a link in the repository


def blob_path(storage: str, digest: str) -> Path:
    return Path(storage, "docker/registry/v2/blobs/sha256", digest[7:9], digest[7:], "data")


def require_room(storage: str, image: Record, disk: Record) -> None:
    new = {blob["digest"]: blob["size"] for blob in image["layers"] if not blob_path(storage, blob["digest"]).exists()}
    needed, remedy = sum(new.values()), "Free space on the registry host, or change pytorch_registry_storage."
    if needed > disk["free_bytes"]:
        free = size_text(disk["free_bytes"])
        raise Failure(
            "disk_full",
            f"{image['name']} needs {size_text(needed)} in the registry's {storage}, which has {free}",
            remedy,
        )
    if disk["total_inodes"] and (len(new) + 4) * INODES_PER_BLOB > disk["free_inodes"]:
        raise Failure("disk_full", f"The registry's {storage} has only {disk['free_inodes']} free inodes", remedy)


def _mirror_one(skopeo: Skopeo, image: Record, registry: Record, storage: str | None, push: bool, check: bool) -> bool:
    source_path = f"{image['source']['repository']}@{image['digest']}"
    with in_registry(registry, f"{image['path']}@{image['digest']}") as pinned:
        if skopeo.has(pinned):
            return False
        with in_registry(image["source"], source_path) as source, in_registry(registry, f"{image['path']}:{image['tag']}") as target:
            if not push:
                command = f"skopeo copy --preserve-digests {source.name} {target.name}"
                remedy = f"Set pytorch_registry.push, or have the registry's owner run: {command}"
                raise Failure("image_not_found", f"The site's registry does not have {pinned.name.removeprefix('docker://')}", remedy)
            if storage:
                require_room(storage, image, _disk.describe(Host(), storage))
            if check:
                return True
            skopeo.copy(source, target)
        if not skopeo.has(pinned):
            raise Failure(
                "copy_failed", f"The copy of {image['name']} has another digest", "Upgrade skopeo to 1.6 or later on the mirror host."
            )
    return True


def mirror(check: bool, images: list[Record], registry: Record, storage: str | None, push: bool, timeout: float, retries: int) -> Record:
    """In turn, so that a layer which images share moves once. One image's failure does not stop the others."""
    installed = ensure_installed(check)
    if installed and check:
        return {"changed": True, "copied": [image["digest"] for image in images], "problems": {}}
    skopeo = Skopeo(retries, timeout, parse_address(registry["address"], "The registry's address").host)
    copied, problems = [], {}
    for image in images:
        try:
            if _mirror_one(skopeo, image, registry, storage, push, check):
                copied.append(image["digest"])
        except Failure as failure:
            problems[f"{image['path']}@{image['digest']}"] = failure.problem
    return {"changed": installed or bool(copied), "copied": copied, "problems": problems}
