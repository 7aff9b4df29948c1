"""The signs of a sick NVIDIA card or NVSwitch. nvidia_signals.py reads the signals."""

from __future__ import annotations

import re

from .._health.conditions import above, at_most, below_peers, reaches, says, unless_explained
from .._health.judging import signs_in_log
from .._health.rules import LogRule, Rule, Signs, Start
from .._problems import problem
from .._system.kernel_log import Line
from .._types import Problem
from . import nvidia_xids

DIAG = "NVIDIA/DCGM, nvvs/src/Software.cpp"
WATCH = "NVIDIA/DCGM, modules/health/DcgmHealthWatch.cpp"
GPUD = "leptonai/gpud, components/accelerator/nvidia"
MODULES = "NVIDIA/open-gpu-kernel-modules, nv-pci.c and osinit.c"
SMI = "nvidia-smi's own wording"

YES, ACTIVE = says("Yes"), says("Active")
# The driver sets hw_slowdown along with either of these.
ONLY_SLOWED = unless_explained(ACTIVE, "hw_thermal_slowdown", "hw_power_brake_slowdown")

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
    Rule("hw_slowdown", ONLY_SLOWED, "device_throttled", "hardware slowdown", GPUD),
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

SWITCH_RULES = (LogRule(r"SXid \([^)]*\): [0-9]+, Fatal,", "link_degraded", "a fatal SXid", WATCH),)

START = Start(
    begins=r"nvidia-nvlink: Nvlink Core is being initialized",  # "NVRM: loading" comes only after the cards were tried.
    of_interest=r"NVRM: (?!Xid|GPU at )",
    refused=r"(RmInitAdapter|rm_init_adapter|Device start) failed|The NVIDIA v?GPU [0-9a-f]+:|ignoring the legacy GPU",
    causes=(
        LogRule(r"fallen off the bus", "device_lost", "that it has fallen off the bus", MODULES),
        LogRule(r"necessary power cables", "device_lost", "that it lacks a power cable", MODULES,
                remedy="Connect the card's power cables, and start the node again."),
        LogRule(r"PCI I/O region assigned to your NVIDIA device is invalid", "device_lost", "that it has no address space", MODULES,
                remedy="Turn on Above 4G Decoding in the node's firmware, or boot with pci=realloc."),
        LogRule(r"requires use of the NVIDIA open kernel modules", "device_lost", "that it needs the open kernel modules",
                "Public logs of the closed kernel modules", remedy="Change to NVIDIA's open kernel modules."),
        LogRule(r"is not supported by|legacy GPU", "device_lost", "that this driver does not support it", MODULES,
                remedy="Install a driver that supports this card. The open kernel modules need Turing or later."),
    ),
)  # fmt: skip

SIGNS = Signs(
    RULES,
    nvidia_xids.RULES,
    SWITCH_RULES,
    of_interest=r"NVRM: (Xid|GPU \S+ GPU has fallen)|nvidia-nvswitch[0-9]*: SXid",
    driver_loaded=r"NVRM: loading ",
    start=START,
)


def judge_switches(lines: list[Line]) -> list[Problem]:
    by_switch: dict[str, list[Line]] = {}
    for line in lines:
        found = re.search(r"SXid \(PCI:([0-9a-f:.]+)\)", line.text)
        if found:
            by_switch.setdefault(found[1], []).append(line)
    return [
        {**problem(sign.code, f"The NVSwitch {address}: {sign.words}: {own[-1]}"), "device": f"nvswitch:{address}"}
        for address, own in by_switch.items()
        for sign in signs_in_log(SWITCH_RULES, own)
    ]
