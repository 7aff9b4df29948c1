"""Prunes our registry, and removes it."""

from __future__ import annotations

import contextlib
import pwd
import shutil
from pathlib import Path

from .._problems import Failure
from .._system import fileio, process
from .._system.numbers import Record
from .._system.reference import is_mirror_tag
from . import program, service
from .skopeo import Skopeo, in_registry
from .storage import Storage


def _collect_garbage(image: str, storage: str, push_port: int) -> None:
    """With the writer stopped, as Distribution demands. Nodes go on pulling. Untagged manifests are somebody else's, and stay."""
    found = program.find(image)
    if not found:
        raise Failure("registry_failed", "The registry's program is gone", "Run pytorch.yml or local_repo.yml first.")
    words = ["garbage-collect", str(service.config_path(service.WRITER))]
    argv = found.argv(words, "torchyard-registry-gc", service.mounts(storage, writable=True), pwd.getpwnam(service.USER))
    service.do("Pausing pushes", "systemctl", "stop", service.WRITER)
    try:
        process.run(argv, 3600).require("Collecting the registry's garbage", "registry_failed")
    finally:
        service.start(service.WRITER, push_port)


def prune(check: bool, keep: list[str], storage: str, push_port: int, image: str) -> Record:
    if not service.config_path(service.WRITER).exists():
        return {"removed": [], "freed": 0}
    store = Storage(storage)
    manifests, sizes = store.manifests(), store.blob_sizes()
    doomed = [
        (path, digest)
        for (path, digest), tags in manifests.items()
        if f"{path}@{digest}" not in keep and tags and all(is_mirror_tag(tag, digest) for tag in tags)
    ]
    used = {blob for path, digest in manifests if (path, digest) not in doomed for blob in store.mentioned_by(digest)}
    unused = sum(size for digest, size in sizes.items() if digest not in used)
    result = {"changed": bool(doomed or unused), "removed": [f"{path}@{digest}" for path, digest in doomed], "freed": unused}
    if check or not result["changed"]:
        return result
    service.start(service.WRITER, push_port)
    for path, digest in doomed:
        with in_registry(service.writer_endpoint(push_port), f"{path}@{digest}") as place:
            Skopeo().delete(place)
    _collect_garbage(image, storage, push_port)
    return {**result, "freed": sum(sizes.values()) - sum(store.blob_sizes().values())}


def uninstall(check: bool, storage: str, image: str, remove_data: bool) -> Record:
    units = [unit for unit in (service.READER, service.WRITER) if (service.UNITS / f"{unit}.service").exists()]
    found, data = program.find(image), Path(storage, "docker/registry")
    folders = [folder for folder in (service.FOLDER, *[data] * remove_data) if folder.exists()]
    freed = sum(Storage(storage).blob_sizes().values()) if remove_data else 0
    removed = [*units, *map(str, folders), *([found.name] if found and found.engine else [])]
    if not check:
        for unit in units:
            service.do(f"Stopping {unit}", "systemctl", "disable", "--now", unit)
            (service.UNITS / f"{unit}.service").unlink()
        if units:
            service.do("Reloading systemd", "systemctl", "daemon-reload")
        if found and found.engine:
            found.engine.remove_image(found.name)
        for folder in folders:
            shutil.rmtree(folder)
            fileio.remove_empty_parents(folder, 1 if folder == service.FOLDER else 2)
        with contextlib.suppress(KeyError):
            if not data.exists():  # While there is data, its owner stays.
                service.do("Removing the registry's user", "userdel", pwd.getpwnam(service.USER).pw_name)
    return {"changed": bool(removed), "removed": removed, "freed": freed}


def clean(check: bool, keep: list[str] | None, storage: str, push_port: int, image: str, remove_data: bool) -> Record:
    return uninstall(check, storage, image, remove_data) if keep is None else prune(check, keep, storage, push_port, image)
