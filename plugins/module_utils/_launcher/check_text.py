"""What pytorch-run --check prints for people."""

from __future__ import annotations

import os
from typing import TypedDict

from .._system.diagnosis import printable
from .._types import DeployedImage, Deployment, DeviceResult, Finding, Problem, TorchBuild
from .._vendors.known import VENDORS

NONE_GRANTED = (
    "WARNING: Only the CPU was tested, because none of this node's accelerators was granted to you.",
    "  Remedy: Ask for one in your job. Outside a job, ask the admin whether you may open their files in /dev.",
)


class CheckReport(TypedDict):
    """The result of a check, which --json prints as it is. docs/reference/formats.md describes it."""

    format: int
    host: str
    level: str
    status: str  # pass, warn, untested or fail
    image: DeployedImage | None  # None if pytorch-run itself failed
    torch: TorchBuild | None
    devices: list[DeviceResult]
    problems: list[Problem]
    findings: list[Finding]
    drain_reason: str | None


def _device_heading(device: DeviceResult) -> str:
    ran_on = device.get("ran_on", {})
    about = [device["model"] or ran_on.get("name"), device.get("partition"), device["pci_address"]]
    if "memory_mib" in ran_on:
        about.append(f"{ran_on['memory_mib']} MiB")
    if "threads" in ran_on:
        about.append(f"{ran_on['threads']} threads")
    return f"{device['device'] or 'card'}: {device['status'].upper()}  ({', '.join(part for part in about if part)})"


def device_lines(device: DeviceResult) -> list[str]:
    rows = {}
    for name, rate in device["matmul_tflops"].items():
        rows[f"{name} matmul"] = f"{rate:g} TFLOP/s (spread {device['matmul_spread'][name]:.1%}), every element right"
    if "memory_gbps" in device:
        rows["memory"] = f"{device['memory_gbps']:g} GB/s"
    if device.get("memory_swept_mib"):
        rows["memory sweep"] = f"{device['memory_swept_mib']} MiB, every bit right"
    elif "memory_gbps" in device and "memory_swept_mib" not in device:
        rows["memory sweep"] = "left out; --level=full sweeps the cards on which no program runs"
    if "host_to_device_gbps" in device:
        rows["host to device"] = f"{device['host_to_device_gbps']:g} GB/s"
    if "attention_kernels" in device:
        rows["attention"] = f"right with these kernels: {', '.join(device['attention_kernels'])}"
    if "training" in device:
        training, (first, last) = device["training"], device["training_loss"]
        speed = f"{training['tokens_per_second']:,.0f} tokens/s in {training['number_format']}"
        rows["training"] = f"{speed}, loss fell from {first:g} to {last:g}"
    if device.get("checkpoint"):
        rows["checkpoint"] = "saved and reloaded"
    if "compiled" in device:
        rows["torch.compile"] = "works" if device["compiled"] else "fails"
    if "burn_in" in device and "tflops" in device["burn_in"]:
        load = device["burn_in"]
        rows["burn-in"] = f"{load['seconds']:.0f} s, from {load['first_tflops']:g} to {load['tflops']:g} TFLOP/s"
    left_out = [("left out", f"{part}: {why}") for part, why in device.get("left_out", {}).items()]
    return [_device_heading(device), *(f"  {title:<18}{text}" for title, text in (*rows.items(), *left_out))]


def _torch_text(torch: TorchBuild | None) -> str:
    if not torch:
        return "did not load"
    toolkits = [vendor.toolkit for vendor in VENDORS.values() if vendor.toolkit]
    built_with = [f"{toolkit.title} {torch.get(toolkit.torch_key)}" for toolkit in toolkits if torch.get(toolkit.torch_key)]
    build = ", ".join(built_with) or f"no {' or '.join(toolkit.title for toolkit in toolkits)}"
    return f"{torch['version']} ({build}), Python {torch['python']}"


def _accelerators_text(active: Deployment, granted: list[str], report: CheckReport) -> str:
    if active["spec"]["backend"] == "cpu":
        return "none on this node"
    visible = [device for device in report["devices"] if device["device"] in granted and "ran_on" in device]
    names = ", ".join(granted) or "none"
    return f"{len(active['spec']['units'])} on this node; granted: {names}; visible to PyTorch: {len(visible)}"


def _summary_lines(active: Deployment, granted: list[str], report: CheckReport) -> list[str]:
    image = active["image"]
    rows = {"Host": report["host"], "Image": f"{image['name']} ({image['digest'][:19]})"}
    if os.path.isabs(image["local_reference"]):
        rows["Path"] = image["local_reference"]
    if report["level"] == "health":
        rows["Health"] = f"{report['status'].upper()}, by what the drivers say. Nothing was computed."
    else:
        rows["PyTorch"] = _torch_text(report["torch"])
        rows["Accelerators"] = _accelerators_text(active, granted, report)
    for name in (*active["spec"]["grant_variables"], "SLURM_JOB_ID", "JOB_ID"):
        if name in os.environ:
            rows[name] = os.environ[name]
    if report["drain_reason"]:
        rows["Drained"] = report["drain_reason"]
    width = max(len(title) for title in rows) + 2
    return [f"{title:<{width}}{text}" for title, text in rows.items()]


def problem_lines(problems: list[Problem]) -> list[str]:
    """Describe each problem. One that several cards share is printed once."""
    texts = [(f"{each['severity'].upper()} {each['code']}: {each['message']}", f"  Remedy: {each['remedy']}") for each in problems]
    return [line for text in dict.fromkeys(texts) for line in ("", *text)]


def describe(active: Deployment, granted: list[str], report: CheckReport) -> list[str]:
    """Return the lines of the report. granted are the accelerators that the caller was given."""
    lines = _summary_lines(active, granted, report)
    for device in report["devices"]:
        lines += ["", *device_lines(device)]
    if active["spec"]["backend"] != "cpu" and not granted and report["level"] != "health":
        lines += ["", *NONE_GRANTED]
    return [printable(line) for line in lines + problem_lines(report["problems"])]
