"""Acts on a check: drains or resumes the node, labels it, and writes its metrics."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TypedDict

from .._health.judging import subject_of
from .._node import check_memory
from .._node.check_memory import Memory
from .._problems import Failure, problem
from .._system import fileio
from .._system.host import Host
from .._types import Check, DeviceResult, DrainCount, Problem
from . import draining, labelling, metrics
from .findings import HEALTH, finding, is_cleared
from .settings import CheckSettings

METRICS_FILE = "torchyard.prom"


class Acted(TypedDict):
    changed: bool  # in the scheduler, or by a new metrics file. New figures in it are a report, and no change.
    action: str | None  # drained, resumed or updated
    drain_reason: str | None  # ours, if we keep the node drained
    schedulers: list[str]  # to which those two apply
    problems: list[Problem]


def _brief(device: DeviceResult) -> DeviceResult:
    """Return a device without its evidence, which every user could read in the file."""
    brief = device.copy()
    brief.pop("evidence", None)
    return brief


def updated(memory: Memory, check: Check, drained: bool, now: int) -> Memory:
    """Return the memory after a check, which replaces only what it has looked at."""
    standing = [each for each in memory["findings"] if not is_cleared(each["cleared_by"], check)]
    devices = [_brief(device) for device in check["devices"]]
    measured = {device["device"]: device for device in (*memory["measured"], *devices) if device["matmul_tflops"]}
    present = {(device["device"], device["pci_address"]) for device in devices}
    is_whole = HEALTH in check["tests"]
    # Of a finding that comes again and again, as from checks that reach only some devices, the last is kept.
    findings = {(*subject_of(each["problem"]), *each["cleared_by"]): each for each in (*standing, *check["findings"])}
    return {
        **memory,
        "findings": list(findings.values()),
        "tested_at": {**memory["tested_at"], **dict.fromkeys(check["tests"], now)},
        "devices": devices if is_whole else memory["devices"],
        "measured": [device for device in measured.values() if not is_whole or (device["device"], device["pci_address"]) in present],
        "drained": drained,
    }


def _write_metrics(folder: str, check: Check, drained: bool, dry_run: bool) -> bool:
    """Write the file, and remove the one in the folder that was set before. Return whether the file is new."""
    file = Path(folder, METRICS_FILE)
    is_new = not file.exists()
    if dry_run:
        return is_new
    with fileio.locked_folder(check_memory.path().parent):
        memory = check_memory.load()
        if memory["metrics_file"] not in (None, str(file)):
            Path(memory["metrics_file"] or "").unlink(missing_ok=True)
        memory = {**updated(memory, check, drained, int(time.time())), "metrics_file": str(file)}
        fileio.write(check_memory.path(), fileio.json_text(memory))
        fileio.write(file, metrics.render(memory))
    return is_new


def act(check: Check, settings: CheckSettings, dry_run: bool = False, counted: DrainCount | None = None) -> Acted:
    """Do what the settings ask for. What cannot be done is a warning, and hides nothing that the check has found.

    counted are the drains that a playbook knows of.
    """
    drain = draining.apply(Host(), check, draining.Limit(settings.drain_limit, counted), dry_run) if settings.drain else draining.Drain()
    acted: Acted = {
        "changed": bool(drain.action),
        "action": drain.action,
        "drain_reason": drain.reason,
        "schedulers": drain.schedulers,
        "problems": list(drain.problems),
    }
    if settings.node_label:
        relabelled, warnings = labelling.apply(Host(), check, settings.node_label, dry_run)
        acted["changed"] |= relabelled
        acted["problems"] += warnings
    if settings.metrics_dir:
        check = {**check, "findings": [*check["findings"], *(finding(each, HEALTH) for each in acted["problems"])]}
        try:
            acted["changed"] |= _write_metrics(settings.metrics_dir, check, bool(drain.reason), dry_run)
        except (Failure, OSError) as error:
            acted["problems"].append(problem("metrics_failed", str(error)))
    return acted
