"""Keeps a SIF readable when a scheduler signals every process of a job.

Apptainer serves the image through squashfuse, which such a signal ends, so that the program dies of a bus error just as it
wants to save. Apptainer resets the signals that its children would inherit, and prefers its own squashfuse to any on PATH.
That leaves blocking the signals from outside, which ptrace(2) can do. It is attached only for that moment.
"""

from __future__ import annotations

import os
import signal
import time

from .._system.host import Host

SERVERS = ("squashfuse", "squashfuse_ll", "fuse-overlayfs", "fuse2fs")
SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU)
MASK = sum(1 << (number - 1) for number in SIGNALS)
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_SETSIGMASK = 17, 0x4206, 0x4207, 0x420B
WAIT_FOR_THREADS = 0x40000000  # __WALL
PAUSE_SECONDS, MOST_SECONDS = 0.05, 300
HOST = Host()


def is_running(pid: int) -> bool:
    return HOST.process_fields(pid)[:1] not in ([], ["Z"], ["X"])


def _threads(pid: int) -> list[int]:
    return [int(name) for name in HOST.names(f"/proc/{pid}/task")]


def _children(pid: int) -> list[int]:
    return [int(word) for thread in _threads(pid) for word in HOST.read(f"/proc/{pid}/task/{thread}/children").split()]


def _is_in_container(pid: int) -> bool:
    """Tell whether a process runs init.py. Apptainer's "exec" names that too, and so does each fork of it for a moment."""
    before, found, _rest = HOST.read(f"/proc/{pid}/cmdline").partition("/init.py\0")
    return bool(found) and "\0exec\0" not in before


def container_runs(apptainer: int) -> bool:
    """Tell whether the container runs, and so all is mounted. With --pid, an init of Apptainer's comes between."""
    children = _children(apptainer)
    below = [*children, *(each for child in children for each in _children(child))]
    return any(_is_in_container(pid) for pid in below)


def _blocked(thread: int) -> int:
    """Return the mask of the signals that a thread blocks. One that has ended needs none."""
    rest = HOST.read(f"/proc/{thread}/status").partition("SigBlk:")[2].split()
    return int(rest[0], 16) if rest else MASK


def is_server(pid: int) -> bool:
    return HOST.read(f"/proc/{pid}/comm") in SERVERS


def servers_of(apptainer: int) -> list[int]:
    return list(filter(is_server, _children(apptainer)))


def exposed_threads(apptainer: int) -> list[int]:
    """Return the threads of the image's servers that a signal would reach."""
    return [thread for pid in servers_of(apptainer) for thread in _threads(pid) if _blocked(thread) & MASK != MASK]


def block_signals(thread: int) -> None:
    """Stop a thread, add SIGNALS to those that it blocks, and let it go on. The threads that it starts inherit that."""
    import ctypes  # only here, in the helper, so that the program does not wait for it to load

    libc = ctypes.CDLL(None, use_errno=True)
    libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]

    def ptrace(request: int, address: int = 0, data: int = 0) -> None:
        if libc.ptrace(request, thread, address, data) == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    ptrace(PTRACE_SEIZE)
    ptrace(PTRACE_INTERRUPT)
    os.waitpid(thread, WAIT_FOR_THREADS)
    mask = ctypes.c_uint64(_blocked(thread) | MASK)
    ptrace(PTRACE_SETSIGMASK, ctypes.sizeof(mask), ctypes.addressof(mask))
    ptrace(PTRACE_DETACH)


def protect(apptainer: int) -> None:
    """Wait for the container to start, and then block the servers' signals until a later look finds none exposed."""
    deadline, has_started = time.monotonic() + MOST_SECONDS, False
    while time.monotonic() < deadline and is_running(apptainer):
        time.sleep(PAUSE_SECONDS)
        has_started = has_started or container_runs(apptainer)
        if not has_started:
            continue
        threads = exposed_threads(apptainer)
        if not threads:
            return
        for thread in threads:
            try:
                block_signals(thread)
            except OSError:
                if is_running(thread):  # It has not simply ended.
                    raise
