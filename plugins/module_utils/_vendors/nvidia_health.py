"""The signs of a sick NVIDIA card or NVSwitch. nvidia_signals.py reads the signals."""

from __future__ import annotations

import re

from .._health.conditions import above, at_most, below_peers, reaches, says
from .._health.judging import signs_in_log
from .._health.rules import LogRule, Rule, Signs
from .._problems import problem
from .._system.kernel_log import Line
from .._types import Problem

DIAG = "NVIDIA/DCGM, nvvs/src/Software.cpp"
WATCH = "NVIDIA/DCGM, modules/health/DcgmHealthWatch.cpp"
GPUD = "leptonai/gpud, components/accelerator/nvidia"
XIDS = "NVIDIA's Xid catalog, as leptonai/gpud has it"
SMI = "nvidia-smi's own wording"

YES, ACTIVE = says("Yes"), says("Active")

RULES = (
    Rule("driver_says", says("GPU is lost"), "device_lost", "the driver calls it lost", SMI),
    Rule("driver_says", says("GPU requires reset"), "reset_needed", "the driver shows values only after a reset", SMI),
    Rule("remap_failure", YES, "memory_failed", "a row of its memory could not be remapped", DIAG),
    Rule("sram_threshold_exceeded", YES, "memory_failed", "its SRAM errors are past NVIDIA's limit", DIAG),
    Rule("unrepairable_memory", YES, "memory_failed", "its memory cannot be repaired", DIAG),
    Rule("remap_pending", YES, "reset_needed", "a row of its memory waits to be remapped", DIAG),
    Rule("retirement_pending", YES, "reset_needed", "a page of its memory waits to be retired", DIAG),
    Rule("channel_repair_pending", YES, "reset_needed", "a memory channel waits to be repaired", SMI),
    Rule("tpc_repair_pending", YES, "reset_needed", "a processing cluster waits to be repaired", SMI),
    Rule(
        "recovery_action", says(".*(reset|reboot|drain|recover).*"), "reset_needed", "the driver asks for the recovery action {value}", DIAG
    ),
    Rule("reset_required", YES, "reset_needed", "the driver requires a reset", SMI),
    Rule("drain_and_reset", YES, "reset_needed", "the driver recommends to drain and reset it", SMI),
    Rule("dram_uncorrectable", above(0), "ecc_errors", "{value} uncorrectable memory errors since its last reset", WATCH),
    Rule("sram_uncorrectable", above(0), "ecc_errors", "{value} uncorrectable SRAM errors since its last reset", WATCH),
    Rule("sram_parity", above(0), "ecc_errors", "{value} SRAM parity errors since its last reset", WATCH),
    Rule("rows_remapped", above(511), "ecc_errors", "{value} rows have been remapped for uncorrectable errors", WATCH),
    Rule("pages_retired", above(15), "ecc_errors", "{value} pages have been retired for uncorrectable errors", WATCH),
    Rule("hw_slowdown", ACTIVE, "device_throttled", "hardware slowdown", GPUD),
    Rule("hw_thermal_slowdown", ACTIVE, "device_throttled", "hardware thermal slowdown", GPUD),
    Rule("hw_power_brake_slowdown", ACTIVE, "device_throttled", "the power brake is on", GPUD),
    Rule("sw_thermal_slowdown", ACTIVE, "device_throttled", "software thermal slowdown", WATCH),
    Rule("temperature", reaches("temperature_limit", 95), "device_hot", "it is at {value} C, which is its limit or more", GPUD),
    Rule("temperature_margin", at_most(0), "device_hot", "its margin to its temperature limit is {value} C", SMI),
    Rule("memory_temperature", reaches("memory_temperature_limit", 95), "device_hot", "its memory is at {value} C", GPUD),
    Rule("nvlinks", below_peers(), "link_degraded", "{value} of its NVLinks are up, and {peer} of a like card's", WATCH),
    Rule("fabric_health", says("Unhealthy|Limited Capacity"), "link_degraded", "its NVLink fabric's health is {value}", WATCH),
    Rule("fabric_bandwidth", says("Degraded|True"), "link_degraded", "its NVLink fabric's bandwidth is degraded", WATCH),
    Rule("fabric_route_unhealthy", says("True|Yes"), "link_degraded", "a route of its NVLink fabric is unhealthy", WATCH),
)


def _xid(number: int, code: str, meaning: str) -> LogRule:
    return LogRule(rf"NVRM: Xid \([^)]*\): {number},", code, f"Xid {number} ({meaning})", XIDS)


# Most Xids ask for a reset, and a reset leaves no line in the log. So they only warn, and nvidia-smi says whether one is
# still due. Xids that a program can cause, such as 13, 31, 43 and 45, are no sign.
LOG_RULES = (
    LogRule(r"NVRM: (Xid \([^)]*\): 79,|GPU \S+ GPU has fallen off the bus)", "device_lost", "Xid 79 (fallen off the bus)", XIDS),
    _xid(64, "memory_failed", "a remapping failed"),
    _xid(48, "ecc_errors", "a double-bit error"),
    _xid(63, "ecc_errors", "a row was remapped or a page retired"),
    _xid(92, "ecc_errors", "many single-bit errors"),
    _xid(94, "ecc_errors", "a contained memory error"),
    _xid(95, "ecc_errors", "an uncontained memory error"),
    _xid(140, "ecc_errors", "an unrecovered memory error"),
    _xid(74, "link_degraded", "an NVLink error"),
    _xid(119, "driver_errors", "its firmware did not answer"),
    _xid(120, "driver_errors", "an error in its firmware"),
    _xid(143, "driver_errors", "it failed to start"),
    LogRule(r"NVRM: Xid \([^)]*\): 1(4[4-9]|50),.* Fatal ", "link_degraded", "a fatal NVLink error (Xid 144 to 150)", XIDS),
)
SWITCH_RULES = (LogRule(r"SXid \([^)]*\): [0-9]+, Fatal,", "link_degraded", "a fatal SXid", WATCH),)

SIGNS = Signs(
    RULES,
    LOG_RULES,
    SWITCH_RULES,
    of_interest=r"NVRM: (Xid|GPU \S+ GPU has fallen)|nvidia-nvswitch[0-9]*: SXid",
    driver_loaded=r"NVRM: loading ",
)


def judge_switches(lines: list[Line]) -> list[Problem]:
    by_switch: dict[str, list[Line]] = {}
    for line in lines:
        found = re.search(r"SXid \(PCI:([0-9a-f:.]+)\)", line.text)
        if found:
            by_switch.setdefault(found[1], []).append(line)
    return [
        {**problem(code, f"The NVSwitch {address}: {words}: {own[-1]}"), "device": f"nvswitch:{address}"}
        for address, own in by_switch.items()
        for code, words in signs_in_log(SWITCH_RULES, own)
    ]
