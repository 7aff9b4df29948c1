"""The reason that we give a scheduler for a drain. It marks the drain as ours, and outlasts a node that loses its disk. All pure."""

from __future__ import annotations

import re

from .._health import checks
from .._health.findings import TESTS, in_order
from .._problems import CODES, ERROR, problem
from .._types import Finding

PREFIX = "torchyard: "
MOST_CAUSES = 3
CAUSE, TEST = r"\w+(?: [0-9a-f:.]+)?", "|".join(TESTS)
REASON = rf"{PREFIX}({CAUSE}(?:, {CAUSE})*); until these pass: ((?:{TEST})(?:, (?:{TEST}))*)"


def reason_for(findings: list[Finding]) -> str:
    """Say briefly what is wrong with which card, and which tests must pass before the node is resumed."""
    causes = dict.fromkeys(f"{each['code']} {each['pci_address'] or ''}".strip() for each in findings)
    tests = in_order(test for each in findings for test in each["tests"])
    return f"{PREFIX}{', '.join(list(causes)[:MOST_CAUSES])}; until these pass: {', '.join(tests)}"


def is_ours(reason: str) -> bool:
    """Tell whether a reason is as we wrote it. An admin who edits it has taken the drain over."""
    return re.fullmatch(REASON, reason) is not None


def findings_in(reason: str) -> list[Finding]:
    """Return the findings that one of our reasons stands for. If it may have been cut short, they are of the whole node."""
    found = re.fullmatch(REASON, reason)
    causes, tests = (found[1].split(", "), found[2].split(", ")) if found else ([], [])
    findings: list[Finding] = []
    for cause in causes:
        code, _space, address = cause.partition(" ")
        recalled = problem(code if code in CODES else "device_fault", f"The node was drained for {cause}", severity=ERROR)
        recalled["pci_address"] = address if address and len(causes) < MOST_CAUSES else None
        findings.append({**checks.finding(recalled, tests, checks.timestamp()), "category": "hardware", "drains": True})
    return findings
