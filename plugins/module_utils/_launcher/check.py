"""pytorch-run --check: the admin's probe, on the caller's devices, in words."""

from __future__ import annotations

import os
import socket
import sys

from .._system import probing, process
from .._system.probing import ProbeOutput
from .._types import Deployment, DeviceResult, LaunchSpec, TorchBuild
from .._vendors.base import cpu_unit

TIMEOUT = 300
NONE_GRANTED = (
    "WARNING: Only the CPU was tested, because none of this node's accelerators was granted to you.",
    "  Remedy: Ask for one in your job. Outside a job, ask the admin whether you may open their files in /dev.",
)


def testable(spec: LaunchSpec) -> LaunchSpec:
    """Return the spec with something to test: the CPU, if no device was granted."""
    if spec["units"]:
        return spec
    return {**spec, "units": [cpu_unit("CPU")]}


def command(spec: LaunchSpec, scripts: str) -> list[str]:
    """Return the command that probes all of the spec's units. scripts is the probe's folder in the container."""
    return ["python3", f"{scripts}/probe.py", probing.request(spec, spec["units"], level="full", timeout=TIMEOUT)]


def _device_heading(device: DeviceResult) -> str:
    ran_on = device.get("ran_on", {})
    about = [device["model"] or ran_on.get("name"), device["partition"], device["pci_address"]]
    if "memory_mib" in ran_on:
        about.append(f"{ran_on['memory_mib']} MiB")
    if "threads" in ran_on:
        about.append(f"{ran_on['threads']} threads")
    return f"{device['device']}: {device['status'].upper()}  ({', '.join(part for part in about if part)})"


def _device_lines(device: DeviceResult) -> list[str]:
    rows = {}
    for name, rate in device["matmul_tflops"].items():
        rows[f"{name} matmul"] = f"{rate:g} TFLOP/s (spread {device['matmul_spread'][name]:.1%}), every element right"
    if "memory_gbps" in device:
        rows["memory"] = f"{device['memory_gbps']:g} GB/s"
    if "host_to_device_gbps" in device:
        rows["host to device"] = f"{device['host_to_device_gbps']:g} GB/s"
    if "training_loss" in device:
        first, last = device["training_loss"]
        rows["training"] = f"loss fell from {first:g} to {last:g}"
    if device.get("checkpoint"):
        rows["checkpoint"] = "saved and reloaded"
    return [_device_heading(device), *(f"  {title:<18}{text}" for title, text in rows.items())]


def _torch_text(torch: TorchBuild | None) -> str:
    if not torch:
        return "did not load"
    if torch["hip"]:
        build = f"ROCm {torch['hip']}"
    elif torch["cuda"]:
        build = f"CUDA {torch['cuda']}"
    else:
        build = "no CUDA or ROCm"
    return f"{torch['version']} ({build}), Python {torch['python']}"


def _accelerators_text(on_node: LaunchSpec, granted: list[str], result: ProbeOutput) -> str:
    if on_node["backend"] == "cpu":
        return "none on this node"
    visible = [device for device in result["devices"] if device["device"] in granted and "ran_on" in device]
    names = ", ".join(granted) or "none"
    return f"{len(on_node['units'])} on this node; granted: {names}; visible to PyTorch: {len(visible)}"


def _summary_lines(active: Deployment, granted: list[str], result: ProbeOutput) -> list[str]:
    image = active["image"]
    rows = {"Host": socket.gethostname(), "Image": f"{image['name']} ({image['digest'][:19]})"}
    if os.path.isabs(image["local_reference"]):
        rows["Path"] = image["local_reference"]
    rows["PyTorch"] = _torch_text(result["torch"])
    rows["Accelerators"] = _accelerators_text(active["spec"], granted, result)
    for name in (*active["spec"]["grant_variables"], "SLURM_JOB_ID", "JOB_ID"):
        if name in os.environ:
            rows[name] = os.environ[name]
    width = max(len(title) for title in rows) + 2
    return [f"{title:<{width}}{text}" for title, text in rows.items()]


def describe(active: Deployment, spec: LaunchSpec, result: ProbeOutput) -> list[str]:
    """Return the lines of the report. spec is the deployment's, narrowed to what the caller was granted."""
    granted = [] if spec["backend"] == "cpu" else [unit["device"] for unit in spec["units"]]
    lines = _summary_lines(active, granted, result)
    for device in result["devices"]:
        lines += ["", *_device_lines(device)]
    if active["spec"]["backend"] != "cpu" and not granted:
        lines += ["", *NONE_GRANTED]
    for each in result["problems"]:
        lines += ["", f"{each['severity'].upper()} {each['code']}: {each['message']}", f"  Remedy: {each['remedy']}"]
    return lines


def run(argv: list[str], active: Deployment, spec: LaunchSpec) -> int:
    """Run the probe's container, print the report, and return the exit status."""
    result = probing.results(spec, spec["units"], process.run(argv, TIMEOUT + probing.GRACE))
    sys.stdout.writelines(f"{line}\n" for line in describe(active, spec, result))
    return 1 if result["problems"] else 0
