"""Fetches an image's layers from a replica, so that the pull from the registry finds them and moves only the manifest.

The image then has the same name whichever replica served it. Docker has no other way to that: it knows no mirror for a
private registry, and cannot give an image a name that has a digest.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from .._engines.base import Engine
from .._problems import Failure
from .._system import transfer, watchdog
from .._system.reference import parse_address, stored_as
from .._types import Endpoint, FailedReplica, PulledImage
from . import state as node_state
from . import trust
from .state import NodeState

# What no other replica would mend.
OF_THE_NODE = ("disk_full", "store_unsupported", "engine_stopped", "kernel_limit", "bad_file")
RETRIES_FOR_LEFTOVERS = 5  # half a minute of pauses


@dataclass
class Prefetched:
    replica: str | None = None  # the address of the one that served; None if none did
    failed: list[FailedReplica] = field(default_factory=list)


def past_leftovers(download: Callable[[], None], failed: list[FailedReplica]) -> None:
    """Download, and try again if the damage may be what one of the failed replicas left.

    containerd keeps a damaged layer until its next garbage collection, and uses it whichever source is asked.
    """
    was_sent_damage = any(replica["problem"]["code"] == "blob_corrupt" for replica in failed)
    transfer.with_retries(download, RETRIES_FOR_LEFTOVERS if was_sent_damage else 0, ("blob_corrupt",))


def _fetch(engine: Engine, image: PulledImage, replica: Endpoint, state: NodeState, timeout: int) -> None:
    address = parse_address(replica["address"], "A replica's address")
    reference = address.locate(stored_as(image["name"], image["digest"]))
    trust_files = trust.without_foreign(engine.trust_files(address, replica.get("ca_cert")), state)
    state["files"] += trust_files
    if not engine.has_name(reference):
        image["prefetched_as"] = sorted({*image.get("prefetched_as", []), reference})
    node_state.save(state, check=False)
    trust.write(trust_files, check=False)
    if address.plain_http:
        engine.pull(reference, address, replica.get("auth"), timeout)
        return
    with watchdog.watching(address.host):
        engine.pull(reference, address, replica.get("auth"), timeout)


def prefetch(engine: Engine, image: PulledImage, replicas: list[Endpoint], state: NodeState, timeout: int) -> Prefetched:
    """Try each replica once, until one serves. image is the record in the state, which gains the name that is pulled."""
    result = Prefetched()
    for replica in replicas:
        try:
            past_leftovers(partial(_fetch, engine, image, replica, state, timeout), result.failed)
        except Failure as failure:
            if failure.problem["code"] in OF_THE_NODE:
                raise
            result.failed.append({"address": replica["address"], "problem": failure.problem})
        else:
            result.replica = replica["address"]
            break
    return result


def drop_names(engine: Engine, image: PulledImage) -> None:
    """Remove the names under which the image came from replicas, and their record."""
    for reference in image.pop("prefetched_as", []):
        if engine.has_name(reference):
            engine.remove_image(reference)
