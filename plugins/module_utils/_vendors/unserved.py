"""Finds the accelerators that Torchyard cannot use, so that their node does not pass in silence as one with only CPUs."""

from __future__ import annotations

import re

from .._problems import problem
from .._system.host import Host, PciFunction
from .._types import Problem
from .known import VENDORS

# (pattern of vendor:device, name). Sources: pci.ids; JAX's hardware_utils.py.
KNOWN = (
    (r"8086:(0bd.|0b69|0b6e)", "Intel Data Center GPU Max"),
    (r"8086:56c.", "Intel Data Center GPU Flex"),
    (r"8086:(56[9ab].|e2[012].)", "Intel Arc"),
    (r"1d0f:7[0-5]6[45]", "AWS Inferentia or Trainium"),
    (r"1ae0:(0027|0056|005e|0062|0063|006f|0076)", "Google TPU"),
)
# 3D controllers and processing accelerators. Those of the vendors that we serve are judged by their own code, and
# Intel gives these classes to parts of ordinary CPUs.
COMPUTE_CLASSES = ("0302", "1200")
JUDGED_ELSEWHERE = ("8086", *(vendor.pci_vendor for vendor in VENDORS.values() if vendor.pci_vendor))


def _name(function: PciFunction) -> str | None:
    pci_id = f"{function.vendor_id}:{function.device_id}"
    for pattern, name in KNOWN:
        if re.fullmatch(pattern, pci_id):
            return name
    if function.class_id in COMPUTE_CLASSES and function.vendor_id not in JUDGED_ELSEWHERE:
        return f"PCI device {pci_id}"
    return None


def unused_accelerators(host: Host, functions: list[PciFunction]) -> list[Problem]:
    """Return a warning that names them, for a node on which no vendor has found a card."""
    found = [f"{_name(function)} at {function.address}" for function in functions if _name(function)]
    for vendor in VENDORS.values():
        found += vendor.unserved(host)
    if not found:
        return []
    return [problem("accelerator_unused", f"The node gets the CPU image. Not used or tested: {', '.join(found)}")]
