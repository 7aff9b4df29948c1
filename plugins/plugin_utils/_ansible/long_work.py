"""Executes a module whose work may take minutes, and shows its progress meanwhile."""

from __future__ import annotations

import contextlib
import json
import secrets
import shutil
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...module_utils._module import PROGRESS_INTERVAL
from ...module_utils._system.diagnosis import printable
from .deadline import TimedAction, no_answer, seconds_in
from .output import show

MOST_INTERVALS = 4  # for which a host is left alone
LONGEST_WORK = 86400  # seconds, for a module that has no timeout of its own
# The interpreter that was discovered travels in the facts. Without it, every task would look again.
CARRIED_KEYS = ("ansible_facts", "warnings", "deprecations")


class ProgressBoard:
    """A folder on the controller, through which the hosts of one task take turns at showing their progress."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def expect(self, hosts: Iterable[str]) -> None:
        """Start a count of how many of these hosts are done."""
        shutil.rmtree(self.folder / "done", ignore_errors=True)
        (self.folder / "done").mkdir()
        (self.folder / "expected.json").write_text(json.dumps(list(hosts)), encoding="utf-8")

    def _expected(self) -> list[str]:
        path = self.folder / "expected.json"
        return json.loads(path.read_bytes()) if path.exists() else []

    def _done_file(self, host: str) -> Path:
        return self.folder / "done" / f"{quote(host, safe='')}.done"

    def mark_done(self, host: str) -> None:
        if (self.folder / "done").is_dir():
            self._done_file(host).touch()

    def heading(self, host: str) -> str:
        """Return the start of a host's line of progress. It is empty if no hosts are expected."""
        expected = self._expected()
        if not expected:
            return ""
        done = sum(self._done_file(each).exists() for each in expected)
        return f"{done} of {len(expected)} nodes done. {host}: "

    def next_turn(self, work: str, now: int) -> int | None:
        """Book one of the intervals after now, and return how far ahead it is. None if other hosts have them all.

        Each question costs the host a module's start, so those that work side by side are asked in turn.
        """
        for ahead in range(1, MOST_INTERVALS + 1):
            with contextlib.suppress(FileExistsError):
                (self.folder / f"turn-{work}-{now + ahead}").touch(exist_ok=False)
                return ahead
        return None


@dataclass(frozen=True)
class Pace:
    """How long work is followed. All are seconds."""

    interval: int = PROGRESS_INTERVAL  # between lines of progress
    timeout: int = LONGEST_WORK  # the step's own; the host is never left alone for longer
    total: int = LONGEST_WORK  # after which the work is given up, although its host still answers
    first_wait: int = 0  # if set, how long the first execution waits, so that work of the usual length needs no second


class LongWorkAction(TimedAction):
    """The base of the actions that execute a module with the options job and wait."""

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
        """
        board = ProgressBoard(progress_dir) if progress_dir else None
        host, job = str(task_vars["inventory_hostname"]), secrets.token_hex(8)
        is_one_of_many = len(task_vars.get("ansible_play_batch", ())) > 1 and not self._task.run_once
        carried, first_wait, end = {}, pace.first_wait, time.monotonic() + pace.total
        try:
            while time.monotonic() < end:
                turn = board.next_turn(module, int(time.time() // pace.interval)) if board else 1
                wait, first_wait = first_wait or min((turn or MOST_INTERVALS) * pace.interval, pace.timeout), 0
                result = self.execute(module, {**arguments, "job": job, "wait": wait}, task_vars, wait)
                carried.update({key: result[key] for key in CARRIED_KEYS if result.get(key)})
                if "progress" not in result:
                    return {**result, **carried}
                if turn and result["progress"]:
                    heading = board.heading(host) if board else ""
                    if not heading and is_one_of_many:
                        heading = f"{host}: "
                    show(heading + printable(result["progress"]))
            return no_answer(f"The host answers, but the work of {module} has not ended within {pace.total} s")
        finally:
            if board:
                board.mark_done(host)


class ProgressAction(LongWorkAction):
    """The whole action of a long module: it passes the task's arguments on, and follows the work."""

    module = ""  # the short name

    def pace(self) -> Pace:
        arguments = self._task.args
        interval = max(1, seconds_in(arguments, "progress_interval", PROGRESS_INTERVAL))
        return Pace(interval, max(1, seconds_in(arguments, "timeout", LONGEST_WORK)))

    def files(self) -> dict[str, str]:
        """Return name -> text of the collection's files that the module needs, in its option files."""
        return {}

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        files = self.files()
        arguments = {**self._task.args, "files": files} if files else self._task.args
        result = self.follow(self.module, arguments, task_vars or {}, self.pace(), arguments.get("progress_dir"))
        result.pop("invocation", None)  # It may list every layer, or hold the text of the files.
        return result
