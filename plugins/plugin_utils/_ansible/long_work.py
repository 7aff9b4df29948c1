"""Executes a module whose work may take minutes, and shows its progress meanwhile."""

from __future__ import annotations

import contextlib
import json
import secrets
import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible.plugins.action import ActionBase

from ...module_utils._module import PROGRESS_INTERVAL
from ...module_utils._system.diagnosis import printable
from .output import show

MOST_INTERVALS = 4  # for which a host is left alone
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


class LongWorkAction(ActionBase):
    """The base of the actions that execute a module with the options job and wait."""

    _supports_check_mode = True

    def follow(
        self,
        module: str,
        arguments: Mapping[str, Any],
        task_vars: dict[str, Any],
        interval: int,
        progress_dir: str | None = None,
    ) -> dict[str, Any]:
        """Execute a module of this collection again and again until its work has ended, and return its last result.

        Every interval seconds, one line says how far it has come.
        """
        board = ProgressBoard(progress_dir) if progress_dir else None
        host, job = str(task_vars["inventory_hostname"]), secrets.token_hex(8)
        is_one_of_many = len(task_vars.get("ansible_play_batch", ())) > 1 and not self._task.run_once
        carried = {}
        try:
            while True:
                turn = board.next_turn(module, int(time.time() // interval)) if board else 1
                this_call = {**arguments, "job": job, "wait": (turn or MOST_INTERVALS) * interval}
                result = self._execute_module(f"torchyard.cluster.{module}", this_call, task_vars=task_vars)
                carried.update({key: result[key] for key in CARRIED_KEYS if result.get(key)})
                if "progress" not in result:
                    return {**result, **carried}
                if turn and result["progress"]:
                    heading = board.heading(host) if board else ""
                    if not heading and is_one_of_many:
                        heading = f"{host}: "
                    show(heading + printable(result["progress"]))
        finally:
            if board:
                board.mark_done(host)


class ProgressAction(LongWorkAction):
    """The whole action of a long module: it passes the task's arguments on, and follows the work."""

    module = ""  # the short name

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = self._task.args
        interval = str(arguments.get("progress_interval") or PROGRESS_INTERVAL)
        seconds = max(1, int(interval)) if interval.isdecimal() else 1  # The module refuses what is not a number.
        result = self.follow(self.module, arguments, task_vars or {}, seconds, arguments.get("progress_dir"))
        result.pop("invocation", None)  # It may list every layer.
        return result
