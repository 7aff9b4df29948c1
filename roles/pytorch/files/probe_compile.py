"""Tries torch.compile, and compares its result. A failure here does not fail the device."""

from __future__ import annotations

import importlib
import os
from pathlib import Path

import torch
from probe_device import Device
from probe_exact import require_equal
from probe_records import Fault, Record, leave_out
from probe_supervisor import Link


def _formula(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Something to fuse into one kernel: arithmetic, a function of the maths library, and a reduction."""
    return (torch.relu(left * right + 3) + torch.sigmoid(left)).sum(dim=1)


def _why_not(device: Device) -> str | None:
    if not hasattr(torch, "compile"):
        return f"torch {torch.__version__} does not have it"
    if device.kind == "hpu" and importlib.import_module("habana_frameworks.torch.utils.internal").is_lazy():
        return "Gaudi's lazy mode, in which this image runs, does not have it"
    return None


def _compile_and_compare(device: Device) -> None:
    left, right = torch.randint(-4, 5, (2, 300, 257)).float()
    compiled = torch.compile(_formula, backend="hpu_backend" if device.kind == "hpu" else "inductor", fullgraph=True)
    got = compiled(left.to(device.where), right.to(device.where)).cpu()
    require_equal("the compiled kernel gave a wrong result", got.double(), _formula(left.double(), right.double()), allowance=0.05)
    if device.kind != "hpu" and not any(Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).rglob("*.py")):
        raise Fault("compile_broken", "it ran the function without compiling it")


def try_compiling(device: Device, record: Record) -> None:
    """Record whether torch.compile works. This must be a process's last test, since a compiler may crash or hang."""
    with Link().compiling(record):
        try:
            why_not = _why_not(device)
            if why_not:
                leave_out(record, "torch.compile", why_not)
                return
            _compile_and_compare(device)
        except Exception as error:
            record["compiled"] = False
            record["compile_error"] = str(error) if isinstance(error, Fault) else f"{type(error).__name__}: {error}"
        else:
            record["compiled"] = True
