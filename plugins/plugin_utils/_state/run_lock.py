"""Lets one run at a time change a cluster, or several slices that each change only their own nodes.

A run is known by its ansible-playbook process. The lock is a lease in two places: in the state folder, and on the cluster's lock
host, where other checkouts see it.
"""

from __future__ import annotations

import multiprocessing
import socket
from collections.abc import Callable
from pathlib import Path

from ...module_utils._problems import Failure
from ...module_utils._system import fileio, lease
from ...module_utils._system.host import Host, machine_id
from ...module_utils._system.lease import Holder, Lease, Rival


def _holder(pid: int) -> Holder:
    host = Host()
    fields = host.process_fields(pid)
    is_alive = bool(fields) and fields[0] != "Z"
    place = fileio.fingerprint(machine_id() + host.link("/proc/self/ns/pid"))[:12]
    return {"host": socket.gethostname(), "place": place, "pid": pid, "started": fields[19] if is_alive else None}


def this_run() -> Holder:
    playbook = multiprocessing.parent_process() or multiprocessing.current_process()  # Tasks run in its workers.
    return _holder(playbook.pid or 0)


def _refusal(rival: Rival, nodes_at_work: bool) -> Failure | None:
    """Say why a lease still holds, if it does. A process on this controller can be looked at, and any other has its time."""
    other = rival["holder"]
    message, here = f"Another run is changing this cluster: process {other['pid']} on {other['host']}", _holder(other["pid"])
    if other["host"] == here["host"] and other["place"] in (here["place"], "") and this_run()["started"]:
        is_running = here["started"] is not None and here["started"] == other["started"]
        return Failure("already_running", message) if is_running else None
    if rival["seconds_left"]:
        return Failure("already_running", message, f"Wait for it to end. If it is gone, its lock runs out in {rival['seconds_left']} s.")
    if nodes_at_work:
        return Failure("already_running", message, "Wait for it to end. If it is gone, its lock runs out when the nodes' work has ended.")
    return None


def acquire(attempt: Callable[[list[Holder]], list[Rival]], nodes_at_work: bool) -> None:
    """Take a lease, or raise already_running. attempt gets the holders that have ended, and returns the rivals."""
    rivals = attempt([])
    for rival in rivals:
        refusal = _refusal(rival, nodes_at_work)
        if refusal:
            raise refusal
    if rivals and attempt([rival["holder"] for rival in rivals]):
        raise Failure("already_running", "Another run has just begun to change this cluster")


def take(state_dir: Path, mine: Lease, nodes_at_work: bool) -> None:
    """Take or renew the lease in the state folder."""
    path = state_dir / "running"
    try:
        acquire(lambda ended: lease.take(path, mine, ended), nodes_at_work)
    except OSError as error:
        raise Failure("bad_file", f"Cannot write {path}: {error.strerror}", "Set pytorch_state_dir to a folder of your own.") from error


def release(state_dir: Path) -> None:
    lease.release(state_dir / "running", this_run())
