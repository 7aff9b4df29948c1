"""Ends what is left of a SIF's processes once Apptainer has gone. If it is killed, it takes only its own child with it."""

from __future__ import annotations

import contextlib
import os
import signal
import time

from .._engines.base import Container

MARK = "TORCHYARD_START"  # Every process in the container inherits it.
PAUSE_SECONDS, LAST_SECONDS = 0.25, 3


def _marked(entry: bytes) -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.stat(f"/proc/{name}").st_uid == os.getuid():
                with open(f"/proc/{name}/environ", "rb") as stream:
                    found += [int(name)] if entry in stream.read().split(b"\0") else []
    return found


def _guard(apptainer: int, entry: bytes) -> None:
    os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.chdir("/")
    os.closerange(0, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    while os.getppid() == apptainer:
        time.sleep(PAUSE_SECONDS)
    for number in (signal.SIGHUP, signal.SIGKILL):
        left = _marked(entry)
        for pid in left:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
        time.sleep(LAST_SECONDS if left else 0)


def tie(container: Container) -> None:
    """Mark the container's processes, and start the guard of the Apptainer that this process is about to become."""
    apptainer, mark = os.getpid(), os.urandom(8).hex()
    container.env = {**container.env, MARK: mark}
    if os.fork() == 0:
        try:
            _guard(apptainer, f"{MARK}={mark}".encode())
        finally:
            os._exit(0)
