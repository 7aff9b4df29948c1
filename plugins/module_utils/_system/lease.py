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

SECONDS = 180  # after its last renewal
FOLDER = Path("/run/torchyard-runs")  # on the lock host, with a file for each cluster


class Holder(TypedDict):
    """An ansible-playbook process."""

    host: str
    place: str  # tells apart the controllers that share a host name, such as containers
    pid: int
    started: str | None  # tells it from a later process with the same id; None once it has ended


class Lease(Holder):
    machines: list[str]  # the nodes that it works on; two first runs on one cluster have no identity in common


class Rival(TypedDict):
    """Somebody else's lease."""

    holder: Holder
    seconds_left: int  # 0 once it has run out


def _holder_in(lease: Holder) -> Holder:
    return {"host": lease["host"], "place": lease.get("place", ""), "pid": lease["pid"], "started": lease["started"]}


def _read(path: Path) -> Lease | None:
    """A file that is damaged holds nothing."""
    with contextlib.suppress(Failure, KeyError):
        stored: Lease = fileio.read_json(path)
        return {**_holder_in(stored), "machines": stored.get("machines", [])}
    return None


def _rivals(path: Path, mine: Lease, siblings: bool) -> Iterator[tuple[Path, Rival]]:
    for each in path.parent.glob("*.lease") if siblings else [path]:
        other = _read(each)
        if other and _holder_in(other) != _holder_in(mine) and (each == path or set(other["machines"]) & set(mine["machines"])):
            seconds_left = min(SECONDS, max(0, round(each.stat().st_mtime + SECONDS - time.time())))
            yield each, {"holder": _holder_in(other), "seconds_left": seconds_left}


def take(path: Path, mine: Lease, ended: list[Holder], siblings: bool = False) -> list[Rival]:
    """Take or renew a lease, unless there are rivals, which are then returned.

    Only the caller can tell which holders have ended, and names them in a second call. With siblings, the folder's other
    leases count too if they cover one of the same machines.
    """
    with fileio.locked_folder(path.parent):
        rivals = dict(_rivals(path, mine, siblings))
        standing = [rival for rival in rivals.values() if rival["holder"] not in ended]
        if standing:
            return standing
        for each in rivals:
            each.unlink()
        if not fileio.write(path, json.dumps(mine)):
            os.utime(path)
    return []


def release(path: Path, mine: Holder) -> None:
    """Give a lease up, unless somebody else has taken it over."""
    held = _read(path)
    if held and _holder_in(held) == _holder_in(mine):
        path.unlink(missing_ok=True)


def renew_all() -> None:
    """Keep this host's leases from running out. It is for long work, whose controller cannot renew them meanwhile."""
    with contextlib.suppress(OSError):
        for path in FOLDER.glob("*.lease"):
            os.utime(path)
