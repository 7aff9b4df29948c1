"""Removes a cluster's images from our registry, and the registry itself."""

from __future__ import annotations

import contextlib
import pwd
import shutil
from typing import TypedDict

from .._problems import Failure, problem
from .._system import fileio, process
from .._system.reference import stored_as
from .._types import Cleanup, ClusterRecord
from . import firewall, ownership, packaged_unit, program, service
from .skopeo import Skopeo, in_registry
from .storage import Storage


class CleanupParams(TypedDict):
    cluster: str
    known: list[str]  # path@digest of all that its lock file and nodes name; the first release recorded no owners
    keep: list[str]
    absent_nodes: list[str]  # and those that have lost their state; whatever the cluster's record says that they hold is kept too
    uninstall: bool
    remove_data: bool
    storage: str
    push_port: int
    image: str


class Pruned(Cleanup):
    kept: list[str]  # which the replicas keep too


def _nothing() -> Cleanup:
    return {"changed": False, "removed": [], "freed": 0, "problems": []}


def _collect_garbage(image: str, storage: str, push_port: int) -> None:
    """Delete the blobs that no manifest names. Untagged manifests are somebody else's, and stay.

    What broken uploads have left goes too, which Distribution's collector passes over.
    The writer is stopped meanwhile, as Distribution demands. Nodes go on pulling.
    """
    found = program.find(image)
    if not found:
        raise Failure("registry_failed", "The registry's program is gone", "Run pytorch.yml or local_repo.yml first.")
    words = ["garbage-collect", str(service.config_path(service.WRITER))]
    argv = found.argv(words, "torchyard-registry-gc", service.mounts(storage, writable=True), pwd.getpwnam(service.USER))
    service.run("Pausing pushes", "systemctl", "stop", service.WRITER)
    try:
        for folder in Storage(storage).upload_sizes():
            shutil.rmtree(folder)
        process.run(argv, 3600).require("Collecting the registry's garbage", "registry_failed")
    finally:
        service.start(service.WRITER, push_port)


def _delete(images: list[str], params: CleanupParams, check: bool) -> Cleanup:
    """Delete images through the registry, which goes on serving, and collect its garbage."""
    storage, push_port = params["storage"], params["push_port"]
    store = Storage(storage)
    upload_bytes = sum(store.upload_sizes().values())
    unused_bytes = sum(store.blobs_only_of(images).values()) + upload_bytes
    result: Cleanup = {"changed": bool(images or unused_bytes), "removed": images, "freed": unused_bytes, "problems": []}
    if check or not result["changed"]:
        return result

    size_before = sum(store.blob_sizes().values()) + upload_bytes
    service.start(service.WRITER, push_port)
    for image in images:
        with in_registry(service.writer_endpoint(push_port), image) as place:
            Skopeo().delete(place)
    _collect_garbage(params["image"], storage, push_port)
    return {**result, "freed": size_before - sum(store.blob_sizes().values())}


def _waiting(record: ClusterRecord) -> set[str]:
    """Return the images that bundles have brought, and that no version has taken yet."""
    lock = record["lock"]
    pins = [each["images"] for each in (lock, *lock["versions"].values())] if lock else []
    return {
        stored_as(name, image["digest"])
        for name, offer in record["imported"].items()
        if not any(name in entries and entries[name]["digest"] == offer["digest"] for entries in pins)
        for image in offer["platforms"].values()
    }


def _needed_by(record: ClusterRecord, host: str) -> list[str]:
    holds = record["holds"][host]["versions"].values() if host in record.get("holds", {}) else ()
    stays_on = tuple(hold["stays_on"]["digest"] for hold in holds if hold)
    return [*record["nodes"].get(host, []), *(image for image in record["images"] if stays_on and image.endswith(stays_on))]


def claims_after_prune(record: ClusterRecord, params: CleanupParams) -> tuple[set[str], set[str]]:
    """Return the images that the cluster keeps, and those that it gives up."""
    own = {*record["images"], *params["known"]}
    keep = {*params["keep"], *_waiting(record), *(image for host in params["absent_nodes"] for image in _needed_by(record, host))}
    return own & keep, own - keep


def _prune(params: CleanupParams, check: bool) -> Pruned:
    storage, cluster = params["storage"], params["cluster"]
    if not service.config_path(service.WRITER).exists() or not ownership.is_ours(storage):
        return {**_nothing(), "kept": params["keep"]}
    ledger = ownership.ledger_of(storage)
    kept, given_up = claims_after_prune(ledger.record(cluster), params)
    result = _delete(ownership.removable(storage, cluster, given_up), params, check)
    if not check:
        with ledger.changing(cluster) as record:
            record["images"] = list(kept)
    return {**result, "kept": sorted(kept)}


def _remove_units(units: list[str]) -> None:
    for unit in units:
        service.run(f"Stopping {unit}", "systemctl", "disable", "--now", unit)
        service.unit_path(unit).unlink()
    if units:
        service.run("Reloading systemd", "systemctl", "daemon-reload")


def _remove_user() -> None:
    with contextlib.suppress(KeyError):
        service.run("Removing the registry's user", "userdel", pwd.getpwnam(service.USER).pw_name)


def _erase(storage: str, images: list[str], check: bool) -> Cleanup:
    """Delete images from a storage that no registry serves, and all of it if that leaves none."""
    store, data = Storage(storage), ownership.data_folder(storage)
    left = sorted({f"{path}@{digest}" for path, digest in store.manifests()} - set(images))
    result: Cleanup = {"changed": True, "removed": images, "freed": sum(store.blobs_only_of(images).values()), "problems": []}
    if left:
        if not check:
            store.erase(images)
        repositories = ", ".join(dict.fromkeys(image.partition("@")[0] for image in left))
        message = f"{data} stays, with the images that were not mirrored for this cluster alone: {repositories}"
        return {**result, "changed": bool(images), "problems": [problem("registry_kept", message, "Delete it if nobody needs them.")]}
    if not check:
        shutil.rmtree(ownership.ledger_of(storage).folder, ignore_errors=True)
        shutil.rmtree(data)
        fileio.remove_empty_parents(data, 2)
    return {**result, "removed": [*images, str(data)]}


def uninstall(storage: str, image: str, doomed: list[str] | None, check: bool) -> Cleanup:
    """Remove the units, the certificates and the program's image. doomed are the images to delete, or None to keep all."""
    units = [unit for unit in (service.READER, service.WRITER) if service.unit_path(unit).exists()]
    found = program.find(image)
    removed = [*units, str(service.FOLDER)] if service.FOLDER.exists() else list(units)
    if found and found.engine:
        removed.append(found.name)
    removed += firewall.close(check) + packaged_unit.unmask(check)
    if not check:
        _remove_units(units)
        if found and found.engine:
            found.engine.remove_image(found.name)
        shutil.rmtree(service.FOLDER, ignore_errors=True)
        fileio.remove_empty_parents(service.FOLDER, 1)

    is_ours = ownership.is_ours(storage)
    data = _erase(storage, doomed, check) if doomed is not None and is_ours else _nothing()
    if not check and not (is_ours and ownership.data_folder(storage).exists()):  # While there is data, its owner stays.
        _remove_user()
    return {**data, "changed": bool(removed) or data["changed"], "removed": removed + data["removed"]}


def _leave(params: CleanupParams, check: bool) -> Cleanup:
    """Take a cluster out of the registry, which goes with the last one."""
    storage, cluster = params["storage"], params["cluster"]
    if not ownership.is_ours(storage):
        return uninstall(storage, params["image"], None, check)
    ledger = ownership.ledger_of(storage)
    own = {*ledger.record(cluster)["images"], *params["known"]}
    doomed = ownership.removable(storage, cluster, own) if params["remove_data"] else None
    users = [str(ledger.path(record["cluster"])) for record in ledger.others(cluster) if record["in_use"]]
    if users:
        result = _delete(doomed, params, check) if doomed else _nothing()
        remedy = "It goes with the last of them. If one no longer exists, delete its file on the registry host, and run again."
        result["problems"].append(
            problem("registry_kept", f"The registry stays, because other clusters use it: {', '.join(users)}", remedy)
        )
    else:
        result = uninstall(storage, params["image"], doomed, check)

    if not check and params["remove_data"]:
        ledger.path(cluster).unlink(missing_ok=True)
    elif not check and own:
        with ledger.changing(cluster) as record:
            record["images"], record["in_use"], record["holds"] = list(own), False, {}
    return result


def clean(params: CleanupParams, check: bool) -> Cleanup:
    """Do the work of the module _registry_cleanup."""
    params = {**params, "storage": params["storage"].rstrip("/")}
    return _leave(params, check) if params["uninstall"] else _prune(params, check)
