"""What a check has found, and which tests must run again before that counts as over.

A card that computed wrongly under load looks well to a check that only reads its counters. So a shallow check never
clears what a deeper one has found.
"""

from __future__ import annotations

from .._problems import ERROR
from .._types import Check, DeviceResult, Finding, Problem

HEALTH, SMOKE, FULL, BURN_IN, NETWORK = "health", "smoke", "full", "burn-in", "network"
RUN = "run"  # all that only a playbook looks at, such as the comparison with peers
TESTS = (HEALTH, SMOKE, FULL, BURN_IN, NETWORK, RUN)
# Errors that blame the hardware, but that too little shared memory, or a job that has just started, causes as well.
OF_UNCERTAIN_CAUSE = ("allreduce_failed", "device_acquire_failed")


def finding(problem: Problem, *cleared_by: str) -> Finding:
    """Only an error that is surely the hardware's drains a node."""
    drains = problem["category"] == "hardware" and problem["severity"] == ERROR and problem["code"] not in OF_UNCERTAIN_CAUSE
    return {"problem": problem, "cleared_by": list(cleared_by), "drains": drains}


def of_probe(problem: Problem, level: str, burned_in: bool) -> Finding:
    """Return the finding for a problem that came with a probe."""
    if problem["category"] != "hardware":
        return finding(problem, SMOKE)
    tests = [level]
    if burned_in and (problem["severity"] == ERROR or problem["code"].startswith("slow_")):
        tests.append(BURN_IN)
    if problem["code"].startswith("slow_against_"):
        tests.append(RUN)
    return finding(problem, *tests)


def probe_tests(devices: list[DeviceResult], level: str) -> list[str]:
    """Return the tests that a probe at this level has given all of a node's devices. Cards that it never uses have no name."""
    devices = [device for device in devices if device["device"] or device["status"] == "fail"]
    if not devices or any("matrix_size" not in device for device in devices):
        return []
    tests = [SMOKE, FULL] if level == FULL else [SMOKE]
    return [*tests, BURN_IN] if all("burn_in" in device for device in devices) else tests


def is_cleared(cleared_by: list[str], check: Check) -> bool:
    return set(cleared_by) <= set(check["tests"])


def is_sick(check: Check) -> bool:
    """Tell whether a check has found something that drains its node."""
    return any(each["drains"] for each in check["findings"])
