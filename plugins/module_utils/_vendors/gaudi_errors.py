"""What Gaudi's driver and libraries print for a cause that we know.

Sources: the driver's code, synStatus in synapse_common_types.h, and the issue trackers of optimum-habana and tgi-gaudi.
"""

from __future__ import annotations

from .._system.signatures import SAME_CODE, Signature, Stage, VendorSignatures, symptom

_STATUS = r"synStatus[ =:]+"
ANOTHER_RELEASE = "Check that the image is of the driver's release, as hl-smi shows it. The files in $HABANA_LOGS say more."


def _statuses(members: dict[int, str]) -> str:
    """Return the pattern for these statuses, which are given as number -> name."""
    return rf"{_STATUS}({'|'.join(map(str, members))})\b|\b({'|'.join(members.values())})\b"


# fmt: off
FAULTS = (
    # A faulty kernel makes the driver reset a card too.
    symptom(_statuses({7: "synCommandSubmissionFailure", 17: "synDeviceReset", 31: "synSynapseTerminated", 32: "synAssertAsync",
                       37: "synFailedToSubmitWorkload"}), "device_crashed"),
    symptom(_statuses({22: "synBusy", 42: "synTimeout"}), "device_hung"),
)

MISFITS = (
    Signature(_statuses({9: "synDeviceTypeMismatch"}), "arch_unsupported"),
    # Graphs are compiled on the host.
    symptom(r"Graph compile failed|synNodeCreate\w* failed|" + _statuses({18: "synUnsupported", 19: "synWrongParamsFile"}), "torch_broken",
            ANOTHER_RELEASE),
)

ACCESS = (
    Signature(_statuses({3: "synOutOfHostMemory", 4: "synOutOfDeviceMemory", 14: "synFailedToAllocateDeviceMemory"})
              + r"|PT_DEVMEM Allocation failed", "out_of_memory",
              "End what else holds memory on the card or the node, and check the node's huge pages."),
    Signature(r"Device acquire failed|" + _statuses({8: "synNoDeviceFound", 16: "synFailedNotEnoughDevicesFound",
                                                     20: "synDeviceAlreadyAcquired"}), "device_acquire_failed"),
    symptom(_statuses({40: "synFailHccl"}), SAME_CODE, "The cards could not work together. Check their ports with hl-smi."),
    symptom(rf"{_STATUS}[1-9]", SAME_CODE, ANOTHER_RELEASE),
)
# fmt: on

SIGNATURES: VendorSignatures = {
    Stage.DRIVER: (Signature(r"Device is NOT usable", "device_lost"),),
    Stage.FAULT: FAULTS,
    Stage.MISFIT: MISFITS,
    Stage.ACCESS: ACCESS,
}
