"""Looks at the host's paths as a user would, and gives up on a file system that does not answer.

A process that waits for a dead file server cannot be interrupted, so a child does the looking.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import stat
from collections.abc import Iterator
from typing import NamedTuple

from .caller import Caller

PATIENCE = 3  # seconds, for one path
MOST_NAMES = 200


class Found(NamedTuple):
    real: str  # its path without links
    is_open: bool  # whether it is a folder that the user may enter
    names: list[str]  # what is in it, if that was asked for and is no more than MOST_NAMES


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _find(path: str, with_names: bool) -> Found | None:
    real = os.path.realpath(path)  # first, so that all else is true of it even if a link changes meanwhile
    try:
        is_open = stat.S_ISDIR(os.stat(real).st_mode) and os.access(real, os.X_OK)
    except PermissionError:
        return Found(real, is_open=False, names=[])
    names = sorted(os.listdir(real)) if with_names and is_open and os.access(real, os.R_OK) else []
    return Found(real, is_open, names if len(names) <= MOST_NAMES else [])


def _serve(questions: int, answers: int, who: Caller) -> None:
    for descriptor in {int(name) for name in os.listdir("/proc/self/fd")} - {questions, answers}:
        with contextlib.suppress(OSError):  # If it gets stuck, it must not keep a pipe of the user's open.
            os.close(descriptor)
    who.become()
    with open(questions, "rb") as stream:
        for line in stream:
            try:
                found = _find(*json.loads(line))
            except OSError:
                found = None
            os.write(answers, f"{json.dumps(found)}\n".encode())


class Looker:
    """Use it through looker(), which ends its child."""

    def __init__(self, who: Caller) -> None:
        self.who = who
        self.silent: list[str] = []  # the paths that gave no answer
        self._child = self._questions = self._answers = 0

    def _start(self) -> None:
        questions, self._questions = os.pipe()
        self._answers, answers = os.pipe()
        self._child = os.fork()
        if self._child == 0:
            try:
                _serve(questions, answers, self.who)
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answers)

    def stop(self, wait: bool = True) -> None:
        if self._child:
            os.kill(self._child, signal.SIGKILL)
            os.waitpid(self._child, 0 if wait else os.WNOHANG)
            os.close(self._questions)
            os.close(self._answers)
            self._child = 0

    def look(self, path: str, with_names: bool = False) -> Found | None:
        """Return what is at path, or None if nothing is."""
        if any(is_within(path, folder) for folder in self.silent):
            return None
        if not self._child:
            self._start()
        os.write(self._questions, f"{json.dumps([path, with_names])}\n".encode())
        waiting, answer = select.poll(), b""
        waiting.register(self._answers, select.POLLIN)
        while not answer.endswith(b"\n"):
            more = os.read(self._answers, 1 << 16) if waiting.poll(PATIENCE * 1000) else b""
            if not more:
                self.silent.append(path)
                self.stop(wait=False)
                return None
            answer += more
        fields = json.loads(answer)
        return Found(*fields) if fields else None


@contextlib.contextmanager
def looker(who: Caller) -> Iterator[Looker]:
    made = Looker(who)
    try:
        yield made
    finally:
        made.stop()
