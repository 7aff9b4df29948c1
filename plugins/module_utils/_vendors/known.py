"""The vendors. Where a node's cards tie, the earlier one is used."""

from __future__ import annotations

from .amd import Amd
from .base import Vendor
from .gaudi import Gaudi
from .nvidia import Nvidia

VENDORS: dict[str, Vendor] = {vendor.name: vendor for vendor in (Nvidia(), Amd(), Gaudi(), Vendor())}
