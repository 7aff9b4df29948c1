"""One changing run at a time for a state folder. A run is many processes, so it is known by the id of the first."""

from __future__ import annotations

import fcntl
import json
import os
import socket
from pathlib import Path

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.host import Host
from ...module_utils._system.numbers import Record


def _identity(pid: int) -> Record:
    """With its start time, since ids are reused. That of a process which has ended is None."""
    fields = Host().process_fields(pid)
    started = (fields[19] if fields[0] != "Z" else None) if fields else None
    return {"host": socket.gethostname(), "pid": pid, "started": started}


def take(state_dir: Path) -> None:
    path, mine = state_dir / "running", _identity(os.getppid())
    try:
        fileio.make_folder(state_dir)
        with open(path, "a+", encoding="utf-8") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            stream.seek(0)
            text = stream.read()
            other = json.loads(text) if text.endswith("}") else mine
            if other != mine and (other["host"] != mine["host"] or (other["started"] and _identity(other["pid"]) == other)):
                remedy = f"Wait for it to end. If it is gone, delete {path}."
                raise Failure("already_running", f"Another run is changing this cluster: process {other['pid']} on {other['host']}", remedy)
            stream.truncate(0)
            json.dump(mine, stream)
    except OSError as error:
        raise Failure("bad_file", f"Cannot write {path}: {error.strerror}", "Set pytorch_state_dir to a folder of your own.") from error


def give_up(state_dir: Path) -> None:
    (state_dir / "running").unlink(missing_ok=True)
