"""Executes a module, and gives its host up if no answer comes. A timeout on the host itself cannot help if that is frozen."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from ...module_utils._problems import problem
from ...module_utils._system.host import Host
from .executing import ModuleAction

# Seconds for the connection and the module's start, beyond the time that the module's work may take.
MARGIN = 50


class _TimeIsUp(BaseException):
    """Not an Exception, because the connection plugins catch those and try again."""


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    raise _TimeIsUp


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Interrupt the worker after so many seconds. SIGALRM is left to the task keyword timeout."""
    earlier = signal.signal(signal.SIGUSR2, _interrupt)
    timer = threading.Timer(seconds, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR2])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGUSR2, earlier)


def no_answer(message: str) -> dict[str, Any]:
    """Return the result of a task whose host has been given up. Ansible counts it as unreachable."""
    found = problem("no_answer", message)
    return {"changed": False, "unreachable": True, "msg": f"{message}. {found['remedy']}", "problem": found}


class TimedAction(ModuleAction):
    """The base of the actions that execute a module within a time limit."""

    def execute(self, module: str, arguments: Mapping[str, Any], task_vars: dict[str, Any], seconds: float) -> dict[str, Any]:
        """Execute a module of this collection, whose work takes so many seconds at most."""
        try:
            with _deadline(seconds + MARGIN):
                result = self.execute_module(module, arguments, task_vars)
        except _TimeIsUp:
            for pid in Host().children():  # the ssh that is still waiting
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            self._connection._shell.tmpdir = None  # Otherwise Ansible would go back to remove it, and hang there.
            return no_answer(f"The host gave no answer to {module} within {seconds + MARGIN:g} s")
        return result
