"""What AMD's driver and libraries print for a cause that we know."""

from __future__ import annotations

from .._system.signatures import Signature, Stage, VendorSignatures

# Sources: ROCm's code and its issue trackers.
SIGNATURES: VendorSignatures = {
    Stage.FAULT: (
        Signature(r"ECCNotCorrectable|HW Exception by GPU", "device_fault"),
        Signature(r"Memory access fault by GPU", "device_crashed"),
    ),
    Stage.MISFIT: (
        Signature(
            r"HSA_NO_SCRATCH_RECLAIM=1 must be set",
            "settings_break_image",
            "Update the cards' firmware, or add --env=HSA_NO_SCRATCH_RECLAIM=1 to pytorch_engine_args or pytorch_apptainer_args.",
        ),
    ),
    Stage.ACCESS: (
        Signature(r"/dev/kfd.*Permission denied", "device_permission"),
        Signature(r"/dev/kfd.*No such file", "device_not_passed"),
    ),
}
