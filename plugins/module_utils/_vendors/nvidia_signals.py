"""Where nvidia-smi shows each signal of a card's health. nvidia_health.py judges them."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from .._types import Signals

NO_VALUE = ("", "N/A", "[N/A]", "Unknown Error", "Not Supported", "Requested functionality has been deprecated")
# What the driver prints in place of any value that it cannot get from a card in this state.
MARKERS = ("GPU is lost", "GPU requires reset")


def _slowdown(reason: str) -> tuple[str, ...]:
    return f"clocks_event_reasons/clocks_event_reason_{reason}", f"clocks_throttle_reasons/clocks_throttle_reason_{reason}"


# Signal -> its paths under <gpu> in nvidia-smi -q -x, the newest driver's first.
PATHS: dict[str, tuple[str, ...]] = {
    "remap_failure": ("remapped_rows/remapped_row_failure",),
    "remap_pending": ("remapped_rows/remapped_row_pending",),
    "rows_remapped": ("remapped_rows/remapped_row_unc",),
    "retirement_pending": ("retired_pages/pending_retirement", "retired_pages/pending_blacklist"),
    "pages_retired": ("retired_pages/double_bit_retirement/retired_count",),
    "dram_uncorrectable": ("ecc_errors/volatile/dram_uncorrectable", "ecc_errors/volatile/double_bit/total"),
    "dram_uncorrectable_ever": ("ecc_errors/aggregate/dram_uncorrectable", "ecc_errors/aggregate/double_bit/total"),
    "sram_uncorrectable": ("ecc_errors/volatile/sram_uncorrectable", "ecc_errors/volatile/sram_uncorrectable_secded"),
    "sram_parity": ("ecc_errors/volatile/sram_uncorrectable_parity",),
    "sram_threshold_exceeded": ("ecc_errors/aggregate/sram_threshold_exceeded",),
    "unrepairable_memory": ("ecc_errors/unrepairable_memory",),
    "channel_repair_pending": ("ecc_errors/channel_repair_pending",),
    "tpc_repair_pending": ("ecc_errors/tpc_repair_pending",),
    "recovery_action": ("gpu_recovery_action",),
    "reset_required": ("gpu_reset_status/reset_required",),
    "drain_and_reset": ("gpu_reset_status/drain_and_reset_recommended",),
    "hw_slowdown": _slowdown("hw_slowdown"),
    "hw_thermal_slowdown": _slowdown("hw_thermal_slowdown"),
    "hw_power_brake_slowdown": _slowdown("hw_power_brake_slowdown"),
    "sw_thermal_slowdown": _slowdown("sw_thermal_slowdown"),
    "power_limit": ("gpu_power_readings/current_power_limit", "power_readings/power_limit"),
    "default_power_limit": ("gpu_power_readings/default_power_limit", "power_readings/default_power_limit"),
    "temperature": ("temperature/gpu_temp",),
    "temperature_limit": ("temperature/gpu_temp_max_gpu_threshold", "temperature/gpu_temp_slow_threshold"),
    "temperature_margin": ("temperature/gpu_temp_tlimit",),
    "memory_temperature": ("temperature/memory_temp",),
    "memory_temperature_limit": ("temperature/gpu_temp_max_mem_threshold",),
    "link_width": ("pci/pci_gpu_link_info/link_widths/current_link_width",),
    "pcie_replays": ("pci/replay_counter",),
    "fabric_health": ("fabric/health/summary",),
    "fabric_bandwidth": ("fabric/health/bandwidth",),
    "fabric_route_unhealthy": ("fabric/health/route_unhealthy",),
}


def _value(text: str) -> int | str:
    """Return the whole number of a figure such as "700.00 W" or "16x", and any other text as it is."""
    figure = re.fullmatch(r"(-?[0-9]{1,20})(\.[0-9]+)? ?[WCx]?", text)
    return int(figure[1]) if figure else text


def from_xml(gpu: Element) -> Signals:
    """Return the signals that a <gpu> element has."""
    signals: Signals = {}
    for name, paths in PATHS.items():
        texts = [(gpu.findtext(path) or "").strip() for path in paths]
        known = [text for text in texts if text not in NO_VALUE and text not in MARKERS]
        if known:
            signals[name] = _value(known[0])
    printed = {text.strip().strip("[]") for text in gpu.itertext()}
    for marker in MARKERS:
        if marker in printed:
            signals.setdefault("driver_says", marker)
    return signals


def active_nvlinks(text: str) -> dict[str, int]:
    """Read nvlink --status, and return GPU UUID -> how many of its links are up."""
    counts: dict[str, int] = {}
    uuid = None
    for line in text.splitlines():
        heading = re.match(r"GPU [0-9]+: .*\(UUID: (\S+)\)", line)
        if heading:
            uuid = heading[1]
            counts[uuid] = 0
        elif uuid and re.match(r"\s+Link [0-9]+: [0-9.]+ GB/s", line):
            counts[uuid] += 1
    return counts
