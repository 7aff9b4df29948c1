"""Migrates the findings that release 1.1 kept in checks.json and label.json."""

from __future__ import annotations

from .._health.checks import finding, timestamp
from .._health.findings import HEALTH, RUN
from .._problems import ERROR, problem, with_place_from_message
from .._system import fileio
from .._types import Finding
from . import state as node_state


def _from_checks() -> list[Finding]:
    stored = fileio.read_replaceable(node_state.PATH.with_name("checks.json"), 2) or {}
    findings: list[Finding] = []
    for each in stored.get("findings", []):
        found, tests = with_place_from_message(each["problem"]), each["cleared_by"]
        holds_for_one_look = tests == [RUN] or (found["category"] != "hardware" and (tests == [HEALTH] or found["severity"] != ERROR))
        if not holds_for_one_look:
            findings.append({**finding(found, tests, timestamp(min(stored["tested_at"].values(), default=0))), "drains": each["drains"]})
    return findings


def _from_label() -> list[Finding]:
    path = node_state.PATH.with_name("label.json")
    stored = fileio.read_replaceable(path, 2)
    if not stored or not stored.get("withheld_until"):
        return []
    fault = problem("device_fault", "The node's label was withheld for an error of its hardware")
    return [finding(fault, stored["withheld_until"], timestamp(path.stat().st_mtime))]


def load() -> list[Finding]:
    try:
        return _from_checks() or _from_label()
    except (KeyError, TypeError, AttributeError):  # A damaged one counted as empty in that release too.
        return []
