"""What a healthy card can reach, by PCI id.

Peaks are dense TFLOP/s. The share is the best measured bf16 matmul over the peak.
Sources: Stas Bekman's "Machine Learning Engineering" (compute/accelerator), and ROCm's MI250 architecture page.
The figures for V100, T4 and L4 have not been checked against the vendor's datasheets.
"""

from __future__ import annotations

FORMATS = ("float32", "tf32", "bfloat16", "float16")
ASSUMED_SHARE = 0.6  # where no measurement is published

# (PCI ids, peak for each of FORMATS, share)
_CARDS: tuple[tuple[str, tuple[float | None, ...], float | None], ...] = (
    ("10de:1db1 10de:1db5", (15.7, None, None, 125), None),  # V100 SXM
    ("10de:1eb8", (8.1, None, None, 65), None),  # T4
    ("10de:27b8", (30.3, 60, 121, 121), None),  # L4
    ("10de:26b9", (91.6, 183, 362, 362), None),  # L40S
    ("10de:20b0 10de:20b2", (19.5, 156, 312, 312), 0.87),  # A100 SXM
    ("10de:20b5 10de:20f1", (19.5, 156, 312, 312), 0.81),  # A100 PCIe
    ("10de:2331", (51, 378, 756, 756), None),  # H100 PCIe
    ("10de:2330 10de:2335", (67, 494.5, 989, 989), 0.80),  # H100 and H200 SXM
    ("10de:2901", (80, 1125, 2250, 2250), 0.78),  # B200
    ("1002:740f", (22.6, None, 181, 181), None),  # MI210
    ("1002:7408 1002:740c", (23.9, None, 191.5, 191.5), None),  # MI250X, each die
    ("1002:74a1 1002:74b5", (163.4, 653.7, 1307, 1307), 0.51),  # MI300X
    ("1da3:1020", (None, None, 432, None), 0.97),  # Gaudi2
    ("1da3:1060", (229, 459, 1677, 459), 0.74),  # Gaudi3
)
ATTAINABLE = {
    (pci_id, name): peak * (share or ASSUMED_SHARE)
    for ids, peaks, share in _CARDS
    for pci_id in ids.split()
    for name, peak in zip(FORMATS, peaks)
    if peak
}
