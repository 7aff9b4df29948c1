"""Long work goes on in a detached process, so that the controller can come back for its progress.

Ansible shows nothing while a module runs, and its async carries no progress and costs a poll even for quick work.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from .._problems import Failure, problem
from .host import Host
from .numbers import Record, number_in, size_text

_describe: Callable[[], str] = "Waiting for other work on this host".format


def doing(describe: Callable[[], str]) -> None:
    """Say what the work is at. describe is called about once a second."""
    global _describe
    _describe = describe


def _bytes_read_by_children() -> int:
    host, pid = Host(), os.getpid()
    children = [each for each in host.names("/proc", "[0-9]+") if host.process_fields(each)[1:2] == [str(pid)]]
    return sum(number_in(host.read(f"/proc/{child}/io")) or 0 for child in children)


def copying(title: str, layers: list[Record]) -> None:
    """Say that a child of this process is copying these layers, and how far it has come."""
    total = sum(layer["size"] for layer in layers)
    doing(lambda: f"{title}: {size_text(min(_bytes_read_by_children(), total))} of {size_text(total)}")


def _narrate(folder: Path) -> None:
    while True:
        time.sleep(1)
        with contextlib.suppress(OSError):
            (folder / "next").write_text(_describe())
            (folder / "next").replace(folder / "progress")


def _detach(folder: Path, work: Callable[[], Record]) -> None:
    """The child holds the lock on the result's file until it has written that, or died."""
    with open(folder / "result", "w", encoding="utf-8") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        if os.fork():
            return
        try:
            os.setsid()
            for descriptor in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            threading.Thread(target=_narrate, args=[folder], daemon=True).start()
            try:
                result = work()
            except Exception:
                result = {"failed": True, "problem": problem("step_failed", traceback.format_exc(limit=-3))}
            json.dump(result, stream)
            stream.flush()
        finally:
            os._exit(0)


def _ends_within(folder: Path, seconds: float) -> bool:
    """flock has no timeout, so a thread waits for it."""

    def wait() -> None:
        with open(folder / "result", "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH)

    waiter = threading.Thread(target=wait, daemon=True)
    waiter.start()
    waiter.join(seconds)
    return not waiter.is_alive()


def attend(token: str, patience: float, work: Callable[[], Record]) -> Record:
    """Start work, unless this token has. Returns its result, or {"progress": text} if it has not ended within patience seconds."""
    folder = Path("/run" if os.geteuid() == 0 else tempfile.gettempdir(), f"torchyard-work-{token}")
    if not folder.exists():
        folder.mkdir(mode=0o700)
        _detach(folder, work)
    if not _ends_within(folder, patience):
        return {"progress": Host().read(f"{folder}/progress")}
    text = (folder / "result").read_text(encoding="utf-8")
    shutil.rmtree(folder, ignore_errors=True)
    try:
        return dict(json.loads(text))
    except ValueError as error:
        raise Failure("step_failed", "The process that did the work was killed", "Look in dmesg, and run again.") from error
