"""pytorch-run --check: the admin's probe, on the caller's devices, in words."""

from __future__ import annotations

import os
import socket
import sys

from .._system import probing, process
from .._system.numbers import Record
from .._vendors.base import new_unit

TIMEOUT = 300
NONE_GRANTED = (
    "WARNING: Only the CPU was tested, because none of this node's accelerators was granted to you.",
    "  Remedy: Ask for one in your job. Outside a job, ask the admin whether you may open their files in /dev.",
)


def testable(spec: Record) -> Record:
    """With no device granted, the CPU is tested."""
    return spec if spec["units"] else {**spec, "units": [new_unit("cpu", {"model": "CPU"})]}


def command(spec: Record, scripts: str) -> list[str]:
    return ["python3", f"{scripts}/probe.py", probing.request(spec, spec["units"], level="full", timeout=TIMEOUT)]


def _device_lines(device: Record) -> list[str]:
    ran_on = device.get("ran_on", {})
    about = [device["model"] or ran_on.get("name"), device["partition"], device["pci_address"]]
    about += [f"{ran_on[key]} {unit}" for key, unit in (("memory_mib", "MiB"), ("threads", "threads")) if key in ran_on]
    lines = [f"{device['device']}: {device['status'].upper()}  ({', '.join(filter(None, about))})"]
    for name, rate in device["matmul_tflops"].items():
        lines.append(f"  {name + ' matmul':<18}{rate:g} TFLOP/s (spread {device['matmul_spread'][name]:.1%}), every element right")
    for key, title in (("memory_gbps", "memory"), ("host_to_device_gbps", "host to device")):
        if key in device:
            lines.append(f"  {title:<18}{device[key]:g} GB/s")
    if "training_loss" in device:
        lines.append(f"  {'training':<18}loss fell from {device['training_loss'][0]:g} to {device['training_loss'][1]:g}")
    if device.get("checkpoint"):
        lines.append(f"  {'checkpoint':<18}saved and reloaded")
    return lines


def describe(active: Record, spec: Record, result: Record) -> list[str]:
    torch, on_node = result["torch"] or {}, active["spec"]
    build = f"ROCm {torch['hip']}" if torch.get("hip") else f"CUDA {torch['cuda']}" if torch.get("cuda") else "no CUDA or ROCm"
    granted = [] if spec["backend"] == "cpu" else [unit["device"] for unit in spec["units"]]
    visible = sum("ran_on" in device for device in result["devices"]) if granted else 0
    facts = {
        "Host": socket.gethostname(),
        "Image": f"{active['image']['name']} ({active['image']['digest'][:19]})",
        **({"Path": active["image"]["local_reference"]} if os.path.isabs(active["image"]["local_reference"]) else {}),
        "PyTorch": f"{torch['version']} ({build}), Python {torch['python']}" if torch else "did not load",
        "Accelerators": f"{len(on_node['units'])} on this node; granted: {', '.join(granted) or 'none'}; visible to PyTorch: {visible}"
        if on_node["backend"] != "cpu"
        else "none on this node",
        **{name: os.environ[name] for name in (*on_node["grant_variables"], "SLURM_JOB_ID", "JOB_ID") if name in os.environ},
    }
    width = max(map(len, facts)) + 2
    lines = [f"{name:<{width}}{value}" for name, value in facts.items()]
    for device in result["devices"]:
        lines += ["", *_device_lines(device)]
    if on_node["backend"] != "cpu" and not granted:
        lines += ["", *NONE_GRANTED]
    for entry in result["problems"]:
        lines += ["", f"{entry['severity'].upper()} {entry['code']}: {entry['message']}", f"  Remedy: {entry['remedy']}"]
    return lines


def run(argv: list[str], active: Record, spec: Record) -> int:
    result = probing.results(spec, spec["units"], process.run(argv, TIMEOUT + probing.GRACE))
    sys.stdout.writelines(f"{line}\n" for line in describe(active, spec, result))
    return 1 if result["problems"] else 0
