"""All that a stage may use. The action plugin fills it in, so stages know nothing of Ansible."""

from __future__ import annotations

import contextlib
import os
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..module_utils._problems import Failure
from ..module_utils._system.numbers import Record
from ._report.text import printable
from ._settings.inventory import Groups
from ._settings.reading import Settings
from ._state.history import History, Scratch

TURNS = 4  # The most intervals for which a host is left alone.


def next_turn(scratch: Scratch, work: str, now: int) -> int | None:
    """Book one of the next intervals for telling progress, and say how far ahead it is. None if other hosts have them all.

    Each question costs the host a module's start, so those that work side by side are asked in turn.
    """
    return next((ahead for ahead in range(1, TURNS + 1) if scratch.is_first(f"turn {work} {now + ahead}")), None)


@dataclass
class Context:
    host: str
    hosts: list[str]  # those of this batch
    groups: Groups
    inventory_sources: list[str]
    settings: Settings
    check: bool
    diff: bool
    scratch: Scratch
    execute: Callable[..., Record]  # runs one of our modules on the task's host; raises Failure
    host_variable: Callable[[str, str], Any]
    upload: Callable[[list[Path]], str]  # files of one folder -> a folder on the task's host that has them
    discard: Callable[[str], None]  # removes such a folder
    show: Callable[[str], None]
    warn: Callable[[str], None]
    forks: int
    pipelining: Callable[[], bool]  # on the way to the task's host

    def follow(self, module: str, tell: Callable[[str], None] | None = None, /, **arguments: Any) -> Record:
        """Execute a module whose work may take minutes, and show its progress meanwhile."""
        job, interval = secrets.token_hex(8), self.settings["progress_interval"]
        while True:
            turn = next_turn(self.scratch, module, int(time.time() // interval))
            answer = self.execute(module, job=job, patience=(turn or TURNS) * interval, **arguments)
            if "progress" not in answer:
                return answer
            if turn and answer["progress"]:
                (tell or self.show)(printable(answer["progress"]))

    @property
    def state_dir(self) -> Path:
        if self.settings["state_dir"]:
            return Path(self.settings["state_dir"]).absolute()
        source = next((Path(source) for source in self.inventory_sources if os.path.exists(source)), Path.cwd())
        return (source if source.is_dir() else source.parent).absolute() / ".torchyard"

    @property
    def lock_path(self) -> Path:
        return self.state_dir / "lock.json"

    @property
    def imported_path(self) -> Path:
        """What bundles have offered, in the lock file's format. Inside an air gap it stands for the upstream."""
        return self.state_dir / "imported.json"

    @property
    def hub_path(self) -> Path:
        """Says where the hub is and who built it, for clean-ups."""
        return self.state_dir / "hub.json"

    @property
    def report_dir(self) -> Path:
        return Path(self.settings["report_dir"]).absolute()

    @property
    def history(self) -> History:
        return History(self.state_dir)

    def node(self, host: str | None = None) -> Record:
        return self.scratch.get(f"node {host or self.host}")

    def nodes(self) -> list[Record]:
        return [self.node(host) for host in self.hosts]

    def save(self, *nodes: Record) -> None:
        for node in nodes:
            self.scratch.put(f"node {node['name']}", node)

    def fleet(self, fresh: dict[str, Record]) -> dict[str, Record]:
        """These report entries, and the last word on every other host that is still in the inventory."""
        nodes, history = {}, self.history
        for host in dict.fromkeys([*self.groups["all"], *fresh]):
            with contextlib.suppress(Failure):
                if node := fresh.get(host) or history.get(host).get("report"):
                    nodes[host] = node
        return nodes

    def shared(self) -> Record:
        """What belongs to the run and to no one node: the pins, the registry, their problems."""
        return self.scratch.get("shared")

    def share(self, **values: Any) -> None:
        self.scratch.put("shared", {**self.shared(), **values})


def stop(node: Record, *problems: Record) -> None:
    """The node takes no further part, but stays in the report."""
    node["ready"] = False
    node["problems"] += [entry for entry in problems if entry not in node["problems"]]


def skipped(why: str) -> Record:
    return {"skipped": True, "skip_reason": why}
