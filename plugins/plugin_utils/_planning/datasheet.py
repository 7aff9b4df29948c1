"""What a healthy card can reach, gathered from the vendors' peaks."""

from __future__ import annotations

from ...module_utils._vendors.known import VENDORS

FORMATS = ("float32", "tf32", "bfloat16", "float16")  # in the order of Peak.tflops
# (PCI id, number format) -> TFLOP/s
ATTAINABLE = {
    (f"{vendor.pci_vendor}:{device_id}", number_format): tflops * peak.share
    for vendor in VENDORS.values()
    for peak in vendor.peaks
    for device_id in peak.device_ids.split()
    for number_format, tflops in zip(FORMATS, peak.tflops)
    if tflops
}
