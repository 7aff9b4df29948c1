"""torchyard.prom, in the text format that node_exporter's textfile collector reads.

All pure; docs/reference/monitoring.md lists the metrics.
"""

from __future__ import annotations

from collections.abc import Iterator

from .._node.check_memory import Memory
from .._problems import errors
from .._types import DeviceResult, Finding, Problem

Labels = dict[str, str]
Sample = tuple[str, Labels, float]

HELP = {
    "healthy": "1 if no check has found an error of the hardware that still stands.",
    "drained": "1 if Torchyard has drained this node in Slurm.",
    "problem": "1 for each problem that still stands.",
    "last_test_timestamp_seconds": "When each test last reached every device.",
    "device_healthy": "1 if no error names this card.",
    "device_matmul_flops": "The last measured rate of a matrix product, in operations per second.",
    "device_memory_bytes_per_second": "The last measured bandwidth of the device's memory.",
    "device_host_to_device_bytes_per_second": "The last measured bandwidth from the host.",
    "device_training_tokens_per_second": "The last measured rate at which it trained a small transformer.",
}


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def _problem_samples(problems: list[Problem]) -> Iterator[Sample]:
    for each in problems:
        address = each["pci_address"] or ""
        yield "problem", {"code": each["code"], "severity": each["severity"], "category": each["category"], "pci_address": address}, 1


def _card_samples(problems: list[Problem], devices: list[DeviceResult]) -> Iterator[Sample]:
    for device in devices:
        address = device["pci_address"]
        if address:
            is_sick = any(each["category"] == "hardware" and each["pci_address"] == address for each in errors(problems))
            yield (
                "device_healthy",
                {"pci_address": address, "model": device["model"] or "", "serial": device.get("serial", "")},
                not is_sick,
            )


def _rate_samples(device: DeviceResult) -> Iterator[Sample]:
    labels = {"device": device["device"] or "", "pci_address": device["pci_address"] or ""}
    for number_format, rate in device["matmul_tflops"].items():
        yield "device_matmul_flops", {**labels, "format": number_format}, rate * 1e12
    if "memory_gbps" in device:
        yield "device_memory_bytes_per_second", labels, device["memory_gbps"] * 1e9
    if "host_to_device_gbps" in device:
        yield "device_host_to_device_bytes_per_second", labels, device["host_to_device_gbps"] * 1e9
    if "training" in device:
        yield "device_training_tokens_per_second", labels, device["training"]["tokens_per_second"]


def _samples(memory: Memory, findings: list[Finding]) -> Iterator[Sample]:
    problems = [*findings, *(each for remarks in memory["remarks"].values() for each in remarks)]
    yield "healthy", {}, not any(each["category"] == "hardware" for each in errors(problems))
    yield "drained", {}, memory["drained"]
    yield from _problem_samples(problems)
    for test, seconds in memory["tested_at"].items():
        yield "last_test_timestamp_seconds", {"test": test}, seconds
    yield from _card_samples(problems, memory["devices"])
    for device in memory["measured"]:
        yield from _rate_samples(device)


def render(memory: Memory, findings: list[Finding]) -> str:
    series: dict[str, dict[str, float]] = {}  # By labels, since node_exporter refuses a series that is given twice.
    for name, labels, value in _samples(memory, findings):
        pairs = ",".join(f"{key}={_quoted(text)}" for key, text in labels.items())
        series.setdefault(name, {})[f"{{{pairs}}}" if pairs else ""] = value
    lines = []
    for name, values in series.items():
        lines += [f"# HELP torchyard_{name} {HELP[name]}", f"# TYPE torchyard_{name} gauge"]
        lines += [f"torchyard_{name}{labels} {value:.12g}" for labels, value in values.items()]
    return "".join(f"{line}\n" for line in lines)
