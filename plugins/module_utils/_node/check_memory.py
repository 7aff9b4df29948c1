"""checks.json: what the metrics need of the node's last checks, besides its open findings."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TypedDict

from .._system import fileio
from .._system.shapes import Shape
from .._types import DeviceResult, Problem
from . import state as node_state

FORMAT = 2


class Memory(TypedDict):
    format: int
    metrics_file: str | None  # the one that we have written
    remarks: dict[str, list[Problem]]  # of the last playbook under run, and of the node's own check since then under own
    tested_at: dict[str, int]  # test -> seconds since 1970
    devices: list[DeviceResult]  # as the last check listed them
    measured: list[DeviceResult]  # those of the last probe that have rates
    drained: bool


def path() -> Path:
    return node_state.PATH.with_name("checks.json")


def load() -> Memory:
    """Read the memory. One that is absent or damaged starts empty, since the next checks fill it again."""
    empty: Memory = {
        "format": FORMAT,
        "metrics_file": None,
        "remarks": {},
        "tested_at": {},
        "devices": [],
        "measured": [],
        "drained": False,
    }
    stored = fileio.read_replaceable(path(), FORMAT) or {}
    stored.pop("findings", None)  # They have moved to findings.json.
    memory: Memory = {**empty, **stored}
    return memory if Shape(Memory, null_is_absent=True).fits(memory) else empty


def remove(check: bool) -> list[str]:
    """Remove the memory and the metrics file that it names. Return the paths of those that were there."""
    files = [file for file in (load()["metrics_file"], str(path())) if file and Path(file).exists()]
    for file in [] if check else files:
        with contextlib.suppress(FileNotFoundError):
            Path(file).unlink()
    return files
