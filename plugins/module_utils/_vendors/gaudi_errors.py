"""What Gaudi's driver and libraries print for a cause that we know."""

from __future__ import annotations

from .._system.signatures import Signature, Stage, VendorSignatures

# Sources: the driver's code, and the issue trackers of Intel's software.
SIGNATURES: VendorSignatures = {
    Stage.DRIVER: (Signature(r"Device is NOT usable", "device_lost"),),
    Stage.ACCESS: (Signature(r"synStatus=(20|26)|Device acquire failed", "device_acquire_failed"),),
}
