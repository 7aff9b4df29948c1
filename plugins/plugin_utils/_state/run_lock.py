"""Lets one run at a time change the cluster of a state folder. A run is known by its ansible-playbook process."""

from __future__ import annotations

import fcntl
import json
import multiprocessing
import socket
from pathlib import Path
from typing import TypedDict

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.host import Host


class Holder(TypedDict):
    host: str
    pid: int
    started: str | None  # tells it from a later process with the same id; None once it has ended


def _holder(pid: int) -> Holder:
    fields = Host().process_fields(pid)
    is_alive = bool(fields) and fields[0] != "Z"
    return {"host": socket.gethostname(), "pid": pid, "started": fields[19] if is_alive else None}


def _may_be_running(other: Holder) -> bool:
    """A process on another host cannot be looked at, so it counts as running."""
    if other["host"] != socket.gethostname():
        return True
    return other["started"] is not None and _holder(other["pid"]) == other


def take(state_dir: Path) -> None:
    """Record this run as the lock's holder, or raise already_running."""
    playbook = multiprocessing.parent_process() or multiprocessing.current_process()  # Tasks run in its workers.
    path, mine = state_dir / "running", _holder(playbook.pid or 0)
    try:
        fileio.make_folder(state_dir)
        with open(path, "a+", encoding="utf-8") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            stream.seek(0)
            text = stream.read()
            other: Holder = json.loads(text) if text.endswith("}") else mine
            if other != mine and _may_be_running(other):
                message = f"Another run is changing this cluster: process {other['pid']} on {other['host']}"
                raise Failure("already_running", message, f"Wait for it to end. If it is gone, delete {path}.")
            stream.truncate(0)
            json.dump(mine, stream)
    except OSError as error:
        remedy = "Set pytorch_state_dir to a folder of your own."
        raise Failure("bad_file", f"Cannot write {path}: {error.strerror}", remedy) from error


def release(state_dir: Path) -> None:
    (state_dir / "running").unlink(missing_ok=True)
