"""A run lock that runs out by itself. Its age is that of its file, so only one host's clock counts."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from .._problems import Failure
from . import fileio
from .shapes import Shape

SECONDS = 180  # after its last renewal
FOLDER = Path("/run/torchyard-runs")  # on the lock host, with a file for each cluster or slice


class Holder(TypedDict):
    """An ansible-playbook process."""

    host: str
    place: str  # tells apart the controllers that share a host name, such as containers
    pid: int
    started: str | None  # tells it from a later process with the same id; None once it has ended


class Lease(Holder):
    machines: list[str]  # the nodes that it works on; two first runs on one cluster have no identity in common
    is_slice: bool  # It changes only those nodes, so the cluster's other slices may run beside it.


class Rival(TypedDict):
    """Somebody else's lease."""

    holder: Holder
    seconds_left: int  # 0 once it has run out


def _holder_in(lease: Holder) -> Holder:
    return {"host": lease["host"], "place": lease["place"], "pid": lease["pid"], "started": lease["started"]}


def _read(path: Path) -> Lease | None:
    """A file that is damaged holds nothing."""
    with contextlib.suppress(Failure):
        stored: Lease = fileio.read_json(path)
        return stored if Shape(Lease).fits(stored) else None
    return None


def _slice_path(path: Path, holder: Holder) -> Path:
    """Return the file of one slice's lease. path is that of a lease on the whole cluster."""
    return path.with_name(f"{path.name}.{fileio.fingerprint(json.dumps(_holder_in(holder)))[:12]}")


def _rivals(path: Path, mine: Lease, siblings: bool) -> Iterator[tuple[Path, Rival]]:
    for each in path.parent.glob("*.lease*" if siblings else f"{path.name}*"):
        other = _read(each)
        if not other or _holder_in(other) == _holder_in(mine):
            continue
        excludes_ours = each.name.startswith(path.name) and not (other["is_slice"] and mine["is_slice"])
        if excludes_ours or set(other["machines"]) & set(mine["machines"]):
            seconds_left = min(SECONDS, max(0, round(each.stat().st_mtime + SECONDS - time.time())))
            yield each, {"holder": _holder_in(other), "seconds_left": seconds_left}


def take(path: Path, mine: Lease, ended: list[Holder], siblings: bool = False) -> list[Rival]:
    """Take or renew a lease, unless there are rivals, which are then returned.

    Only the caller can tell which holders have ended, and names them in a second call. With siblings, the folder's other
    leases count too if they cover one of the same machines.
    """
    with fileio.locked_folder(path.parent):
        own_path = _slice_path(path, mine) if mine["is_slice"] else path
        if not mine["is_slice"]:  # Of two slices that both turn out to need the whole cluster, the second then gets it.
            _slice_path(path, mine).unlink(missing_ok=True)
        rivals = dict(_rivals(path, mine, siblings))
        standing = [rival for rival in rivals.values() if rival["holder"] not in ended]
        if standing:
            return standing
        for each in rivals:
            each.unlink()
        if not fileio.write(own_path, json.dumps(mine)):
            os.utime(own_path)
    return []


def release(path: Path, mine: Holder) -> None:
    """Give a lease up, unless somebody else has taken it over."""
    _slice_path(path, mine).unlink(missing_ok=True)
    held = _read(path)
    if held and _holder_in(held) == _holder_in(mine):
        path.unlink(missing_ok=True)


def renew_all() -> None:
    """Keep this host's leases from running out. It is for long work, whose controller cannot renew them meanwhile."""
    with contextlib.suppress(OSError):
        for path in FOLDER.glob("*.lease*"):
            os.utime(path)
