"""checks.json: what the node's checks have found that still stands, from which its metrics are written."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TypedDict

from .._system import fileio
from .._types import DeviceResult, Finding
from . import state as node_state

FORMAT = 2


class Memory(TypedDict):
    format: int
    metrics_file: str | None  # the one that we have written
    findings: list[Finding]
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
        "findings": [],
        "tested_at": {},
        "devices": [],
        "measured": [],
        "drained": False,
    }
    stored: Memory | None = fileio.read_replaceable(path(), FORMAT, empty)
    return stored or empty


def remove(check: bool) -> list[str]:
    """Remove the memory and the metrics file that it names. Return the paths of those that were there."""
    files = [file for file in (load()["metrics_file"], str(path())) if file and Path(file).exists()]
    for file in [] if check else files:
        with contextlib.suppress(FileNotFoundError):
            Path(file).unlink()
    return files
