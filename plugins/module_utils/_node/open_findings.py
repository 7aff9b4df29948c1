"""findings.json: the node's open findings. Every user can read it, since their pytorch-run must."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from .._health.findings import key_of
from .._system import fileio
from .._system.shapes import Shape
from .._types import Evidence, Finding
from . import state as node_state

FORMAT = 2
MOST_ENDED = 200
MOST_REASONS = 10


class Record(TypedDict):
    format: int
    findings: list[Finding]
    ended: list[str]  # the keys of the last that have passed, so that no controller's older copy opens them again
    drain_reasons: list[str]  # the last of ours that a scheduler has had, and that this list accounts for


def path() -> Path:
    return node_state.findings_path()


def _record(findings: list[Finding]) -> Record:
    return {"format": FORMAT, "findings": findings, "ended": [], "drain_reasons": []}


def load() -> Record:
    """Read the record. A damaged one starts empty, and gets its findings back from the controller and the scheduler."""
    stored: Record = fileio.read_replaceable(path(), FORMAT)
    if Shape(Record, trusted=[Evidence]).fits(stored):  # A finding counts whatever the vendor's tool gave as evidence.
        return stored
    from . import earlier_findings  # only here, since every import delays every start of pytorch-run

    return _record(earlier_findings.load())


def _for_all_users(finding: Finding) -> Finding:
    """Leave out the kernel's log, which may name other users' programs."""
    return {**finding, "evidence": {**finding["evidence"], "log": []}} if finding["evidence"] else finding


def updated(record: Record, before: list[Finding], now: list[Finding], drain_reasons: list[str]) -> Record:
    """Return the record with these findings. before are all that were open, whoever knew of them."""
    ended = [key for key in map(key_of, before) if key not in map(key_of, now)]
    return {
        "format": FORMAT,
        "findings": [_for_all_users(each) for each in now],
        "ended": list(dict.fromkeys([*record["ended"], *ended]))[-MOST_ENDED:],
        "drain_reasons": list(dict.fromkeys([*record["drain_reasons"], *drain_reasons]))[-MOST_REASONS:],
    }


def save(record: Record) -> None:
    """A node that has never had a finding gets no file."""
    if record != _record([]) or path().exists():
        fileio.write(path(), fileio.json_text(record))


def remove(check: bool) -> list[str]:
    """Remove the file, and return its path if it was there."""
    if not path().exists():
        return []
    if not check:
        path().unlink()
    return [str(path())]
