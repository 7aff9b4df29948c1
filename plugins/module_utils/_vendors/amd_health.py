"""The signs of a sick AMD card, and where sysfs shows their signals."""

from __future__ import annotations

import re

from .._health.conditions import above, reaches
from .._health.rules import LogRule, Rule, Signs, Start
from .._system.host import Host
from .._system.numbers import number_in
from .._types import Signals

# hwmon's label of a sensor -> its signal. The edge sensor is left out, as the junction is always hotter.
SENSORS = {"junction": "temperature", "mem": "memory_temperature"}
BAD_PAGE_FLAGS = {"R": "pages_retired", "P": "pages_pending", "F": "pages_unreservable"}

RAS = "amdgpu, amdgpu_ras.c and amdgpu_ras_eeprom.c"
AMDGPU = "amdgpu, amdgpu_device.c"
AMD_PM = "amdgpu, amdgpu_pm.c and swsmu"
KFD = "amdgpu, kfd_device.c and kfd_device_queue_manager.c"

RULES = (
    Rule("pages_unreservable", above(0), "memory_failed", "{value} bad pages of its memory could not be taken out of use", RAS),
    Rule("pages_pending", above(0), "ecc_errors", "{value} bad pages of its memory wait to be taken out of use", RAS),
    Rule("dram_uncorrectable", above(0), "ecc_errors", "{value} uncorrectable memory errors", RAS),
    Rule("chip_uncorrectable", above(0), "ecc_errors", "{value} uncorrectable errors outside its memory", RAS),
    Rule("xgmi_uncorrectable", above(0), "link_degraded", "{value} uncorrectable errors on its XGMI links", RAS),
    Rule("temperature", reaches("temperature_limit", 110), "device_hot", "it is at {value} C, which is its limit or more", AMD_PM),
    Rule("memory_temperature", reaches("memory_temperature_limit", 105), "device_hot", "its memory is at {value} C", AMD_PM),
)

# Later kernels log only the second.
LOADING = r"(\[drm\] )?amdgpu kernel modesetting enabled|amdgpu: Virtual CRAT table created for CPU"
TAKEN = r"(amdgpu \S+ )?\[drm\] Initialized amdgpu "
WORKS_AGAIN = rf"GPU reset\([0-9]+\) succeeded|^{TAKEN}"
BAD_PAGES = r"bad pages [0-9]+ reaches threshold|RAS records:[0-9]+ exceed threshold|This GPU is in BAD status"
UNCORRECTABLE = (
    r"\b[1-9][0-9]* (new )?uncorrectable hardware errors|uncorrectable hardware error\(|Uncorrectable error detected in UMC"
    r"|RAS poison consumption is issued"
)
# Page faults and timeouts of a ring are no sign, since any program can cause them.
LOG_RULES = (
    LogRule(r"device lost from bus", "device_lost", "that it is lost from the bus", AMDGPU, WORKS_AGAIN),
    LogRule(r"GPU reset\([0-9]+\) failed|GPU Recovery Failed", "device_lost", "a reset that failed", AMDGPU, WORKS_AGAIN),
    LogRule(BAD_PAGES, "memory_failed", "too many bad pages", RAS),
    LogRule(r"RAS records:[0-9]+ exceeds 90% of threshold", "ecc_errors", "bad pages near their limit", RAS),
    LogRule(UNCORRECTABLE, "ecc_errors", "an uncorrectable error", RAS),
    LogRule(r"link training failed|XGMI: Failed to add node", "link_degraded", "a link that did not come up",
            "amdgpu, amdgpu_ras.c and amdgpu_xgmi.c"),
    LogRule(r"GPU reset begin!", "driver_errors", "a reset", AMDGPU, follows=("ecc_errors", "link_degraded")),
    LogRule(r"might be in (an )?unrecoverable state", "driver_errors", "a scheduler that is stuck", KFD, follows=("ecc_errors",)),
    LogRule(r"SMU: (I'm not done with your previous command|response:0xFFFFFFFF)", "driver_errors", "firmware that did not answer", AMD_PM,
            follows=("ecc_errors",)),
    # Reaching the power cap, which the driver calls PPT, is normal under load.
    LogRule(r"WARN: GPU (thermal throttling|is throttled.*\b(Prochot|SOC|VR|HBM)\b)", "device_throttled", "thermal throttling", AMD_PM),
    LogRule(r"ERROR: GPU (over temperature range|HW Critical Temperature Fault)", "device_hot", "a critical temperature", AMD_PM),
)  # fmt: skip

REPLACE = "Have the card replaced, and send the kernel's words to its vendor."
START = Start(
    begins=LOADING,
    of_interest=r"(amdgpu|kfd) .*(?i:fail|error|unable|exceed|not supported|skipped)",
    refused=r"Fatal error during GPU init|NOT added due to errors|PCI rejects atomics",
    succeeded=TAKEN,
    causes=(
        LogRule(r"GPU will not be initialized", "memory_failed", "too many bad pages", RAS, remedy=REPLACE),
        LogRule(r"memory training failed|hbm \w+ test failed", "memory_failed", "that its memory failed a test", RAS, remedy=REPLACE),
        LogRule(r"Direct firmware load for \S+ failed", "device_lost", "a firmware file that is missing", "Linux, firmware_loader/main.c",
                remedy="Install the firmware files that belong to the driver, in the initramfs too, and load it again."),
        LogRule(r"PCI rejects atomics", "device_lost", "a slot without PCIe atomics", KFD,
                remedy="Move the card to a slot with PCIe atomics, or have the hypervisor pass them on."),
    ),
)  # fmt: skip

SIGNS = Signs(
    RULES,
    LOG_RULES,
    of_interest=(
        rf"{TAKEN}|amdgpu .*(?i:reset|recover|lost from bus|uncorrectable|bad pages|bad status|RAS records|timeout|throttl|temperature"
        r"|SMU: |training failed|XGMI: Failed)"
    ),
    driver_loaded=LOADING,
    start=START,
)


def _error_counts(host: Host, folder: str) -> Signals:
    """Add up the uncorrectable errors of the card's blocks. A file has lines such as "ue: 4"; MI300 calls it aca_BLOCK."""
    counts: dict[str, int] = {}
    for name in host.names(folder, r"\w+_err_count|aca_\w+"):
        found = re.search(r"^ue: *([0-9]{1,20})", host.read(f"{folder}/{name}"), re.MULTILINE)
        if found:
            signal = "dram_uncorrectable" if "umc" in name else "xgmi_uncorrectable" if "xgmi" in name else "chip_uncorrectable"
            counts[signal] = counts.get(signal, 0) + int(found[1])
    return {**counts}


def _bad_pages(host: Host, path: str) -> Signals:
    """Count the pages by their flags. A line is such as "0x00000001 : 0x00001000 : R"."""
    if not host.exists(path):
        return {}
    flags = re.findall(r": *([RPF])\s*$", host.read(path), re.MULTILINE)
    return {signal: flags.count(flag) for flag, signal in BAD_PAGE_FLAGS.items()}


def _sensors(host: Host, folder: str) -> Signals:
    files = {"power_limit": ("power1_cap", 10**6), "default_power_limit": ("power1_cap_default", 10**6)}
    for label_file in host.names(folder, r"temp[0-9]+_label"):
        signal, sensor = SENSORS.get(host.read(f"{folder}/{label_file}")), label_file.removesuffix("_label")
        if signal:
            files.update({signal: (f"{sensor}_input", 1000), f"{signal}_limit": (f"{sensor}_crit", 1000)})
    signals: Signals = {}
    for signal, (name, scale) in files.items():
        value = number_in(host.read(f"{folder}/{name}"))
        if value:
            signals[signal] = value // scale
    return signals


def signals_of(host: Host, address: str) -> Signals:
    folder = f"/sys/bus/pci/devices/{address}"
    signals = {**_error_counts(host, f"{folder}/ras"), **_bad_pages(host, f"{folder}/ras/gpu_vram_bad_pages")}
    for name in host.names(f"{folder}/hwmon"):
        signals.update(_sensors(host, f"{folder}/hwmon/{name}"))
    replays = number_in(host.read(f"{folder}/pcie_replay_count"))
    if replays is not None:
        signals["pcie_replays"] = replays
    return signals
