"""Runs long work in a detached process, so that the controller can come back for its progress.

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
from typing import TypedDict, TypeVar

from .._problems import Failure, problem
from .._types import Blob, Problem
from . import fileio
from .host import Host
from .numbers import number_in, size_text

Result = TypeVar("Result")
SILENT_SECONDS = 40


class Progress(TypedDict):
    """The answer while the work is still running."""

    progress: str
    bytes_read: int  # 0 unless the work is a download that can be measured


class Crash(TypedDict):
    """The answer if the work raised an exception."""

    failed: bool
    problem: Problem


def _not_started() -> str:
    return "Waiting for other work on this host"


_describe: Callable[[], str] = _not_started
_counts_bytes = False


def doing(describe: Callable[[], str], counts_bytes: bool = False) -> None:
    """Set the function that gives the work's progress as text. It is called about once a second.

    counts_bytes says that what this process's children read is what the work downloads.
    """
    global _describe, _counts_bytes
    _describe, _counts_bytes = describe, counts_bytes


def bytes_read_by_children() -> int:
    """Return how much this process's running children have read so far (rchar in /proc/PID/io)."""
    host = Host()
    return sum(number_in(host.read(f"/proc/{pid}/io")) or 0 for pid in host.children())


def copying(title: str, layers: list[Blob]) -> None:
    """Report, as progress, how much of these layers a child of this process has copied."""
    total = sum(layer["size"] for layer in layers)
    doing(lambda: f"{title}: {size_text(min(bytes_read_by_children(), total))} of {size_text(total)}")


def _keep_writing_progress(folder: Path) -> None:
    while True:
        time.sleep(1)
        with contextlib.suppress(OSError):
            progress = Progress(progress=_describe(), bytes_read=bytes_read_by_children() if _counts_bytes else 0)
            (folder / "next").write_text(json.dumps(progress))
            (folder / "next").replace(folder / "progress")


def _result_or_crash(work: Callable[[], Result]) -> Result | Crash:
    try:
        return work()
    except Exception:
        return Crash(failed=True, problem=problem("step_failed", traceback.format_exc(limit=-3)))


def _start_detached(folder: Path, work: Callable[[], Result]) -> None:
    """Fork a child that does the work. It keeps the result's file locked until it has written that, or died."""
    with fileio.locked(folder / "result", os.O_WRONLY | os.O_CREAT):
        if os.fork():
            return
        try:
            os.setsid()
            for descriptor in (0, 1, 2):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            threading.Thread(target=_keep_writing_progress, args=[folder], daemon=True).start()
            (folder / "result").write_text(json.dumps(_result_or_crash(work)), encoding="utf-8")
        finally:
            os._exit(0)


def _ends_within(folder: Path, seconds: float) -> bool:
    """Wait for the work to end, and return whether it did. flock has no timeout, so a thread does the waiting."""

    def wait() -> None:
        with fileio.locked(folder / "result", how=fcntl.LOCK_SH):
            pass

    waiter = threading.Thread(target=wait, daemon=True)
    waiter.start()
    waiter.join(seconds)
    return not waiter.is_alive()


def attend(token: str, wait_seconds: float, work: Callable[[], Result]) -> Result | Progress | Crash:
    """Start the work, unless an earlier call with this token did, and wait for it.

    Returns its result, which must survive a trip through JSON, or its progress if it has not ended in time.
    """
    parent = "/run" if os.geteuid() == 0 else tempfile.gettempdir()
    folder = Path(parent, f"torchyard-work-{token}")
    if not folder.exists():
        folder.mkdir(mode=0o700)
        _start_detached(folder, work)
    if not _ends_within(folder, wait_seconds):
        if time.time() - folder.stat().st_mtime > SILENT_SECONDS:  # Each line of progress touches the folder.
            raise Failure("no_answer", "The process that does the work has stopped, although its host still answers")
        written = Host().read(f"{folder}/progress")
        progress: Progress = json.loads(written) if written else {"progress": "", "bytes_read": 0}
        return progress

    text = (folder / "result").read_text(encoding="utf-8")
    shutil.rmtree(folder, ignore_errors=True)
    try:
        result: Result | Crash = json.loads(text)
    except ValueError as error:
        remedy = "Look in dmesg, and run again."
        raise Failure("step_failed", "The process that did the work was killed", remedy) from error
    return result
