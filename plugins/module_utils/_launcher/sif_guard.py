"""Ends what is left of a SIF's processes once Apptainer has gone. If it is killed, it takes only its own child with it.

The program's other processes would keep their devices, and squashfuse would keep the image open.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time

from .._engines.base import Container
from .._system import process
from . import sudo

MARK = "TORCHYARD_START"  # Every process in the container inherits it.
PAUSE_SECONDS, LAST_SECONDS = 0.25, 3
# Only while Apptainer lives can its squashfuse be told from another, so the guard looks often until the container runs.
# A squashfuse that it sees before then may be one that Apptainer only asks for its options.
FIRST_PAUSE_SECONDS, FIRST_SECONDS = 0.01, 10


def _marked(entry: bytes) -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{name}").st_uid == os.getuid():
                with open(f"/proc/{name}/environ", "rb") as stream:
                    found += [int(name)] if entry in stream.read().split(b"\0") else []
    return found


def _signal(processes: list[int], number: int) -> None:
    for pid in processes:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def _guard(apptainer: int, parent_sudo: int | None, entry: bytes) -> None:
    from . import image_servers  # only here, so that the program does not wait for it to load

    # A closing terminal tells only its session's leader, and Apptainer passes on no signal that it takes for a terminal's.
    has_own_terminal, terminal = os.getsid(0) == apptainer and os.isatty(0), select.poll()
    os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.chdir("/")
    process.release_descriptors(kept=[0] if has_own_terminal else [])
    if has_own_terminal:
        terminal.register(0, select.POLLHUP)
    servers: list[int] = []
    begun, has_started = time.monotonic(), False
    while os.getppid() == apptainer:
        is_starting = not has_started and time.monotonic() - begun < FIRST_SECONDS
        if terminal.poll((FIRST_PAUSE_SECONDS if is_starting else PAUSE_SECONDS) * 1000):
            terminal.unregister(0)
            _signal(_marked(entry), signal.SIGHUP)
        if parent_sudo and not image_servers.is_running(parent_sudo):  # Apptainer has undone sudo.end_with_sudo().
            _signal([apptainer], signal.SIGKILL)
        has_started = has_started or image_servers.container_runs(apptainer)
        servers = image_servers.servers_of(apptainer) or servers
    left = _marked(entry)
    if left:
        _signal(left, signal.SIGHUP)
        time.sleep(LAST_SECONDS)
        _signal(_marked(entry), signal.SIGKILL)
    _signal(list(filter(image_servers.is_server, servers)), signal.SIGKILL)


def tie(container: Container) -> None:
    """Mark the container's processes, and start the guard of the Apptainer that this process is about to become."""
    apptainer, parent_sudo, mark = os.getpid(), sudo.parent(), os.urandom(8).hex()
    container.env = {**container.env, MARK: mark}
    if os.fork() == 0:
        try:
            _guard(apptainer, parent_sudo, f"{MARK}={mark}".encode())
        finally:
            os._exit(0)
