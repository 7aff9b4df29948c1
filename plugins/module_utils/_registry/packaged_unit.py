"""Keeps Distribution's package from starting a registry of its own, for as long as ours is there."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypedDict

from .._system import fileio, process
from .._system.shapes import Shape
from . import service

FORMAT = 1


class Masked(TypedDict):
    format: int
    unit: str


def _record() -> Path:
    return service.FOLDER / "masked.json"


def _is_masked(unit: str) -> bool:
    return os.path.realpath(service.UNITS / unit) == os.devnull


def mask(unit: str) -> None:
    """Mask a unit before its package is installed. One that the site has masked stays the site's."""
    if not _is_masked(unit):
        record: Masked = {"format": FORMAT, "unit": unit}
        fileio.write(_record(), fileio.json_text(record))
        process.run(["systemctl", "mask", unit], 60)


def unmask(check: bool) -> list[str]:
    """Lift the mask that we have set, if any, and return its name."""
    record: Masked = fileio.read_replaceable(_record(), FORMAT)
    if not Shape(Masked).fits(record) or not _is_masked(record["unit"]):
        return []
    if not check:
        service.run(f"Unmasking {record['unit']}", "systemctl", "unmask", record["unit"])
        # We installed the package, so nobody expects its registry at the next boot. This fails if the package is gone.
        process.run(["systemctl", "disable", record["unit"]], 60)
    return [f"the mask of {record['unit']}"]
