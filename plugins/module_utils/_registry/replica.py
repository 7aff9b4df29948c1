"""The work on a replica's host: it runs our registry, and copies the cluster's images from another."""

from __future__ import annotations

from typing import TypedDict

from .._problems import Failure
from .._system import fileio, watchdog
from .._system.background import doing
from .._system.host import platform_name
from .._system.reference import parse_address, parse_reference, stored_as
from .._types import Endpoint, MirrorImage, Problem
from . import mirror, ownership, program, serving
from .endpoints import EndpointParams, read_endpoint
from .skopeo import ensure_installed
from .sources import SourceParams, UpstreamParams, as_upstream
from .storage import Storage


class ReplicaParams(TypedDict):
    address: str
    port: int
    push_port: int
    storage: str
    open_firewall: bool
    anonymous: bool
    login_key: str | None
    image: str
    image_digest: str | None  # set once the source has Distribution's image
    cluster: str
    resolved: list[MirrorImage]
    source: EndpointParams | None
    source_is_replica: bool
    fill: bool
    scrub: bool
    retries: int
    timeout: int


class Visited(TypedDict):
    changed: bool
    registry: serving.ReaderEndpoint | None  # None while it needs Distribution's image
    platform: str
    is_whole: bool
    damaged: list[str]  # the blobs that were there and wrong, and have been deleted
    problems: list[Problem]


def _from_source(source: Endpoint | None, name: str, params: ReplicaParams) -> SourceParams:
    """Return the options with which this image is taken from the source alone. A failed replica is not asked twice."""
    if not source:
        return {"upstreams": [], "proxy": None, "no_proxy": [], "retries": 0}
    unset: UpstreamParams = {
        "address": None, "ca_cert": None, "cert_dir": None, "username": None, "password": None, "auth": None, "host": None, "omnia": False,
    }  # fmt: skip
    upstreams: list[UpstreamParams] = [{**unset, **as_upstream(source, name, parse_reference(name).host)}]
    host = parse_address(source["address"], "source.address").host.rsplit(":", 1)[0]
    return {"upstreams": upstreams, "proxy": None, "no_proxy": [host], "retries": 0 if params["source_is_replica"] else params["retries"]}


def _serve(params: ReplicaParams, source: Endpoint | None, check: bool) -> serving.Served:
    wanted: serving.RegistryParams = {
        **_from_source(source, params["image"], params),
        "state": "present",
        "address": params["address"],
        "port": params["port"],
        "push_port": params["push_port"],
        "storage": params["storage"],
        "open_firewall": params["open_firewall"],
        "anonymous": params["anonymous"],
        "login_key": params["login_key"],
        "image": params["image"],
        "image_digest": params["image_digest"],
        "blobs": None,
        "remove_data": False,
    }
    return serving.serve(wanted, check)


def _examine(storage: Storage, images: list[MirrorImage], scrub: bool) -> tuple[list[MirrorImage], list[str]]:
    """Return the images that the storage lacks in whole or in part, and the blobs that it has wrong."""
    manifests, lacking = storage.manifests(), []
    damaged: set[str] = set()
    for image in images:
        faulty, manifest = storage.damaged([image["config"], *image["layers"]], scrub), storage.blob(image["digest"])
        if not manifest.exists() or fileio.digest_of_file(manifest) != image["digest"]:
            faulty.append(image["digest"])
        if faulty or (parse_reference(image["name"]).mirror_path, image["digest"]) not in manifests:
            lacking.append(image)
        damaged.update(digest for digest in faulty if storage.blob(digest).exists())
    return lacking, sorted(damaged)


def _copy(image: MirrorImage, source: Endpoint, params: ReplicaParams) -> None:
    wanted: mirror.MirrorParams = {
        **_from_source(source, image["name"], params),
        "images": [],
        "platforms": None,
        "resolved": [image],
        "registry": None,
        "push": True,
        "scrub": False,
        "blobs": None,
        "timeout": params["timeout"],
        "cluster": params["cluster"],
    }
    failed = mirror.mirror(wanted, check=False)["images"][0]["problem"]
    if failed:
        raise Failure.of(failed)


def _fill(lacking: list[MirrorImage], source: Endpoint, params: ReplicaParams) -> None:
    for image in lacking:
        if params["source_is_replica"]:
            with watchdog.watching(source["address"]):
                _copy(image, source, params)
        else:
            _copy(image, source, params)


def visit(params: ReplicaParams, check: bool) -> Visited:
    """Do the work of the module _replica. Without fill, it only finds out whether an image is lacking."""
    source = read_endpoint(params["source"], "source")
    result: Visited = {"changed": True, "registry": None, "platform": platform_name(), "is_whole": False, "damaged": [], "problems": []}
    if not params["image_digest"] and program.needs_image(params["image"], refresh=not check):
        return {**result, "changed": check}
    installed = ensure_installed(check)
    served = _serve(params, source, check)

    doing(lambda: "Reading the replica's layers" if params["scrub"] else "")
    storage = Storage(params["storage"].rstrip("/"))
    lacking, damaged = _examine(storage, params["resolved"], params["scrub"])
    wanted = [stored_as(image["name"], image["digest"]) for image in params["resolved"]]
    is_newly_claimed = ownership.ledger_of(storage.root).claim(params["cluster"], wanted, check)
    for digest in [] if check else damaged:  # or the registry would claim to have them
        storage.blob(digest).unlink()

    fills = bool(lacking) and (check or params["fill"])
    if fills and source and not check:
        _fill(lacking, source, params)
        lacking = []
    return {
        **result,
        "changed": installed or served["changed"] or is_newly_claimed or bool(damaged) or fills,
        "registry": served["registry"],
        "is_whole": served["ready"] and not lacking,
        "damaged": damaged,
        "problems": served["problems"],
    }
