"""The signs of a sick card, as data. docs/reference/health.md lists them from here.

A rule's code gives its severity: see _problem_table.py. An error makes the card unusable, and is kept for what the
driver itself calls lost, failed or due for a reset.
"""

from __future__ import annotations

from typing import NamedTuple

from .conditions import Condition, above, at_most, below_peers, far_above_peers, reaches, says


class Rule(NamedTuple):
    signal: str  # a key of Card.signals
    condition: Condition
    code: str
    words: str  # {value} is the reading, and {peer} the highest of its peers'
    source: str


class LogRule(NamedTuple):
    pattern: str  # in a line that names the card
    code: str
    words: str
    source: str
    ended_by: str = ""  # a later line by which it is over


DIAG = "NVIDIA/DCGM, nvvs/src/Software.cpp"
WATCH = "NVIDIA/DCGM, modules/health/DcgmHealthWatch.cpp"
GPUD = "leptonai/gpud, components/accelerator/nvidia"
XIDS = "NVIDIA's Xid catalog, as leptonai/gpud has it"
SMI = "nvidia-smi's own wording"
PEERS = "Our own: healthy cards differ too much for a fixed limit"
RAS = "amdgpu, amdgpu_ras.c and amdgpu_ras_eeprom.c"
AMDGPU = "amdgpu, amdgpu_device.c"
AMD_PM = "amdgpu, amdgpu_pm.c and swsmu"
HL_SMI = "Intel's manual of hl-smi"
HABANALABS = "The driver habanalabs"

YES, ACTIVE = says("Yes"), says("Active")

ANY_CARD = (
    Rule("link_width", below_peers(unless_at="slot_width"), "link_degraded", "its PCIe link is x{value}, and a like card's x{peer}", PEERS),
    Rule("pcie_replays", far_above_peers(1000), "link_degraded", "its PCIe link has had {value} replays, ten times like cards'", PEERS),
    Rule("power_limit", below_peers(unless_at="default_power_limit"), "power_capped",
         "its power limit is {value} W, and a like card's {peer} W", PEERS),
)  # fmt: skip

NVIDIA = (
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

AMD = (
    Rule("pages_unreservable", above(0), "memory_failed", "{value} bad pages of its memory could not be taken out of use", RAS),
    Rule("pages_pending", above(0), "ecc_errors", "{value} bad pages of its memory wait to be taken out of use", RAS),
    Rule("dram_uncorrectable", above(0), "ecc_errors", "{value} uncorrectable memory errors", RAS),
    Rule("chip_uncorrectable", above(0), "ecc_errors", "{value} uncorrectable errors outside its memory", RAS),
    Rule("xgmi_uncorrectable", above(0), "link_degraded", "{value} uncorrectable errors on its XGMI links", RAS),
    Rule("temperature", reaches("temperature_limit", 110), "device_hot", "it is at {value} C, which is its limit or more", AMD_PM),
    Rule("memory_temperature", reaches("memory_temperature_limit", 105), "device_hot", "its memory is at {value} C", AMD_PM),
)

GAUDI = (
    Rule("dram_uncorrectable_ever", above(0), "ecc_errors", "{value} uncorrectable memory errors in its life", HL_SMI),
    Rule("dram_uncorrectable", above(0), "ecc_errors", "{value} uncorrectable memory errors since the driver was loaded", HL_SMI),
)

RULES = {"nvidia": NVIDIA + ANY_CARD, "amd": AMD + ANY_CARD, "gaudi": GAUDI + ANY_CARD}


def _xid(number: int, code: str, meaning: str) -> LogRule:
    return LogRule(rf"NVRM: Xid \([^)]*\): {number},", code, f"Xid {number} ({meaning})", XIDS)


# Most Xids ask for a reset, and a reset leaves no line in the log. So they only warn, and nvidia-smi says whether one is
# still due. Xids that a program can cause, such as 13, 31, 43 and 45, are no sign.
NVIDIA_LOG = (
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

AMD_RESET_DONE = r"GPU reset\([0-9]+\) succeeded"
AMD_LOG = (
    LogRule(r"device lost from bus", "device_lost", "that it is lost from the bus", AMDGPU, AMD_RESET_DONE),
    LogRule(r"GPU reset\([0-9]+\) failed|GPU Recovery Failed", "device_lost", "a reset that failed", AMDGPU, AMD_RESET_DONE),
    LogRule(r"bad pages [0-9]+ reaches threshold|RAS records:[0-9]+ exceed threshold", "memory_failed", "too many bad pages", RAS),
    LogRule(
        r"\b[1-9][0-9]* (new )?uncorrectable hardware errors|uncorrectable hardware error\(", "ecc_errors", "an uncorrectable error", RAS
    ),
    LogRule(r"GPU reset begin", "driver_errors", "a reset", AMDGPU),
    # Reaching the power cap, which the driver calls PPT, is normal under load.
    LogRule(r"WARN: GPU (thermal throttling|is throttled.*\b(Prochot|SOC|VR|HBM)\b)", "device_throttled", "thermal throttling", AMD_PM),
)

GAUDI_LOG = (
    LogRule(r"Device is NOT usable", "device_lost", "a reset that failed", HABANALABS, r"Successfully finished resetting"),
    LogRule(r"ECC error detected.*critical 1", "ecc_errors", "an uncorrectable error", HABANALABS),
    LogRule(r"Clock throttling due to overheating", "device_throttled", "thermal throttling", HABANALABS),
)

LOG_RULES = {"nvidia": NVIDIA_LOG, "amd": AMD_LOG, "gaudi": GAUDI_LOG}
# The lines that are judged, and kept as evidence, by how they start.
OF_INTEREST = {
    "nvidia": r"NVRM: (Xid|GPU \S+ GPU has fallen)|nvidia-nvswitch[0-9]*: SXid",
    "amd": r"amdgpu .*(?i:reset|recovery|lost from bus|uncorrectable|bad pages|RAS records|timeout|throttl)",
    "gaudi": r"(habanalabs|accel) .*(?i:reset|ECC|overheating|Thermal envelop)",
}
# What a driver logs as it loads. Whatever it said before is over.
DRIVER_LOADED = {
    "nvidia": r"NVRM: loading ",
    "amd": r"(\[drm\] )?amdgpu kernel modesetting enabled",
    "gaudi": r"habanalabs.*: loading driver",
}
