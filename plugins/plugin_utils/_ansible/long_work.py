"""Executes a module whose work may take minutes, and shows its progress meanwhile."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils._module import PROGRESS_INTERVAL
from ...module_utils._system.diagnosis import printable
from . import logins
from .deadline import TimedAction, no_answer
from .output import show
from .progress import MOST_INTERVALS, ProgressBoard, Sighting

LONGEST_WORK = 86400  # seconds, for a module that has no timeout of its own
# The interpreter that was discovered travels in the facts. Without it, every task would look again.
CARRIED_KEYS = ("ansible_facts", "warnings", "deprecations")


@dataclass(frozen=True)
class Pace:
    """How long work is followed. All are seconds."""

    interval: int = PROGRESS_INTERVAL  # between lines of progress
    timeout: int = LONGEST_WORK  # the step's own; the host is never left alone for longer
    total: int = LONGEST_WORK  # after which the work is given up, although its host still answers
    first_wait: int = 0  # if set, how long the first execution waits, so that work of the usual length needs no second


def _has_failed(result: Mapping[str, Any]) -> bool:
    return bool(result.get("failed") or result.get("unreachable"))


class LongWorkAction(TimedAction):
    """The base of the actions that execute a module with the options job and wait."""

    def heading(self, task_vars: dict[str, Any]) -> str:
        """Return what a line of progress starts with."""
        if self._task.loop and self._task.delegate_to:
            return f"{self._task.delegate_to}: "
        is_one_of_many = len(task_vars.get("ansible_play_batch", ())) > 1 and not self._task.run_once
        return f"{task_vars['inventory_hostname']}: " if is_one_of_many else ""

    def follow(
        self,
        module: str,
        arguments: Mapping[str, Any],
        task_vars: dict[str, Any],
        pace: Pace,
        progress_dir: str | None = None,
    ) -> dict[str, Any]:
        """Execute a module of this collection again and again until its work has ended, and return its last result.

        In every interval, one line says how far it has come. A host that misses one answer is given up.
        If the arguments name a job and a wait of 0, the work is only started, and a later task follows the same job.
        """
        arguments = logins.supplied(arguments)
        board = ProgressBoard(progress_dir) if progress_dir else None
        host, job = str(task_vars["inventory_hostname"]), arguments.get("job") or secrets.token_hex(8)

        def note(bytes_read: int = 0, has_ended: bool = False, has_failed: bool = False) -> None:
            if board:
                board.note(Sighting(host, str(arguments.get("reference") or ""), time.time(), bytes_read, has_ended, has_failed))

        note()
        if arguments.get("job") and arguments.get("wait") in (0, "0"):
            started = self.execute(module, arguments, task_vars, 0)
            note(has_ended="progress" not in started, has_failed=_has_failed(started))
            return started
        carried, first_wait, end, has_failed = {}, pace.first_wait, time.monotonic() + pace.total, True
        try:
            while time.monotonic() < end:
                turn = board.next_turn(module, int(time.time() // pace.interval)) if board else 1
                wait, first_wait = first_wait or min((turn or MOST_INTERVALS) * pace.interval, pace.timeout), 0
                result = self.execute(module, {**arguments, "job": job, "wait": wait}, task_vars, wait)
                carried.update({key: result[key] for key in CARRIED_KEYS if result.get(key)})
                if "progress" not in result:
                    has_failed = _has_failed(result)
                    return {**result, **carried}
                note(result["bytes_read"])
                if turn and result["progress"]:
                    show(((board.heading(host) if board else "") or self.heading(task_vars)) + printable(result["progress"]))
            return no_answer(f"The host answers, but the work of {module} has not ended within {pace.total} s")
        finally:
            note(has_ended=True, has_failed=has_failed)
