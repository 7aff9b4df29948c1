"""The vendors. Where a node's cards tie, the earlier one is used. After a change here, run make docs."""

from __future__ import annotations

from .._system import signatures
from .amd import Amd
from .base import Vendor
from .cpu import Cpu
from .gaudi import Gaudi
from .nvidia import Nvidia

VENDORS: dict[str, Vendor] = {vendor.name: vendor for vendor in (Nvidia(), Amd(), Gaudi(), Cpu())}
PACKAGING = {name: vendor.packaging for name, vendor in VENDORS.items() if vendor.packaging}

for _vendor in VENDORS.values():
    signatures.add_vendor(_vendor.signatures)
