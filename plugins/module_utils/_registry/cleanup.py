"""Prunes our registry, and removes it."""

from __future__ import annotations

import contextlib
import pwd
import shutil
from pathlib import Path
from typing import TypedDict

from .._problems import Failure
from .._system import fileio, process
from .._system.reference import is_mirror_tag
from .._types import Cleanup
from . import program, service
from .skopeo import Skopeo, in_registry
from .storage import Storage


class PruneParams(TypedDict):
    keep: list[str]  # path@digest
    storage: str
    push_port: int
    image: str


def _collect_garbage(image: str, storage: str, push_port: int) -> None:
    """Delete the blobs that no manifest names. Untagged manifests are somebody else's, and stay.

    The writer is stopped meanwhile, as Distribution demands. Nodes go on pulling.
    """
    found = program.find(image)
    if not found:
        raise Failure("registry_failed", "The registry's program is gone", "Run pytorch.yml or local_repo.yml first.")
    words = ["garbage-collect", str(service.config_path(service.WRITER))]
    argv = found.argv(words, "torchyard-registry-gc", service.mounts(storage, writable=True), pwd.getpwnam(service.USER))
    service.run("Pausing pushes", "systemctl", "stop", service.WRITER)
    try:
        process.run(argv, 3600).require("Collecting the registry's garbage", "registry_failed")
    finally:
        service.start(service.WRITER, push_port)


def prune(params: PruneParams, check: bool) -> Cleanup:
    """Remove the images that we mirrored and that are not to be kept. One with any other tag is not ours."""
    if not service.config_path(service.WRITER).exists():
        return {"changed": False, "removed": [], "freed": 0, "problems": []}
    storage, push_port = params["storage"].rstrip("/"), params["push_port"]
    store = Storage(storage)
    sizes = store.blob_sizes()
    unwanted, used_blobs = [], set()
    for (path, digest), tags in store.manifests().items():
        is_ours = bool(tags) and all(is_mirror_tag(tag, digest) for tag in tags)
        if is_ours and f"{path}@{digest}" not in params["keep"]:
            unwanted.append(f"{path}@{digest}")
        else:
            used_blobs.update(store.mentioned_by(digest))
    unused_bytes = sum(size for digest, size in sizes.items() if digest not in used_blobs)
    result: Cleanup = {"changed": bool(unwanted or unused_bytes), "removed": unwanted, "freed": unused_bytes, "problems": []}
    if check or not result["changed"]:
        return result

    service.start(service.WRITER, push_port)
    for image in unwanted:
        with in_registry(service.writer_endpoint(push_port), image) as place:
            Skopeo().delete(place)
    _collect_garbage(params["image"], storage, push_port)
    return {**result, "freed": sum(sizes.values()) - sum(store.blob_sizes().values())}


def _remove_units(units: list[str]) -> None:
    for unit in units:
        service.run(f"Stopping {unit}", "systemctl", "disable", "--now", unit)
        service.unit_path(unit).unlink()
    if units:
        service.run("Reloading systemd", "systemctl", "daemon-reload")


def _remove_user() -> None:
    with contextlib.suppress(KeyError):
        service.run("Removing the registry's user", "userdel", pwd.getpwnam(service.USER).pw_name)


def uninstall(storage: str, image: str, remove_data: bool, check: bool) -> Cleanup:
    """Remove the units, the certificates and the program's image. The mirrored images go only with remove_data."""
    units = [unit for unit in (service.READER, service.WRITER) if service.unit_path(unit).exists()]
    found, data = program.find(image), Path(storage, "docker/registry")
    folders = [service.FOLDER, data] if remove_data else [service.FOLDER]
    folders = [folder for folder in folders if folder.exists()]
    removed = [*units, *map(str, folders)]
    if found and found.engine:
        removed.append(found.name)
    freed = sum(Storage(storage).blob_sizes().values()) if remove_data else 0

    if not check:
        _remove_units(units)
        if found and found.engine:
            found.engine.remove_image(found.name)
        for folder in folders:
            shutil.rmtree(folder)
            fileio.remove_empty_parents(folder, 1 if folder == service.FOLDER else 2)
        if not data.exists():  # While there is data, its owner stays.
            _remove_user()
    return {"changed": bool(removed), "removed": removed, "freed": freed, "problems": []}
