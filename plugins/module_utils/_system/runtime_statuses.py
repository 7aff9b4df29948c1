"""The statuses that CUDA and HIP share, with those of their BLAS libraries. What only one of them has is in its vendor's file.

Sources: cudaGetErrorName and cudaGetErrorString of libcudart 13.5, with its cuda.h and driver_types.h; hipamd/src/hip_error.cpp
in ROCm/clr; and the statuses of cuBLAS and hipBLAS in PyTorch's cuda_to_hip_mappings.py.
"""

from __future__ import annotations

from .signatures import SAME_CODE, Signature, symptom

# Many texts are everyday words, and count only after this.
SAID = r"(\b(CUDA|HIP)( driver| runtime)? (error|failure)|\[(CUDA|HIP)\]|\bcudaGetDeviceCount\(\).{0,200}? Error)[\s:='0-9]*"
BLAS = r"\b(CU|HIP)BLAS(LT)?_STATUS_"

MIXED_LIBRARIES = (
    "The probe makes only valid calls, so the image's libraries may be of several releases, or not fit the card or the driver. "
    "Look for a second copy on LD_LIBRARY_PATH or in pytorch_binds, or name another image in pytorch_images."
)
DID_NOT_START = (
    "A library could not start on the card. The usual causes are too little free memory on it, libraries of several releases in "
    "the image, and a driver that is too old for them."
)


def statuses(*members: tuple[int, str, str]) -> str:
    """Return the pattern for these statuses. Each has its number, its names without their prefix, and its text."""
    numbers = "|".join(str(number) for number, _names, _text in members)
    names = "|".join(names for _number, names, _text in members)
    texts = "|".join(text for _number, _names, text in members)
    # No status of HTTP and no errno is above 599, so such a number needs no more than the word "Error".
    by_number = rf"(\b(CUDA|HIP)( driver| runtime)? (error|failure)( code)?|\bError(?=\W+[7-9][0-9][0-9]))[ :=(]+({numbers})\b(?![.,][0-9])"
    return rf"{texts}|\b(cudaError|hipError|CUDA_ERROR_)({names})\b|{by_number}"


# fmt: off
FAULTS = (
    Signature(statuses((214, "ECCUncorrectable|ECCNotCorrectable|ECC_UNCORRECTABLE", "uncorrectable ECC error")), "device_fault"),
    # A faulty kernel causes each of these, and so does a faulty card.
    Signature(statuses(
        (53, "PriorLaunchFailure", "launch failure in prior launch"),
        (700, "IllegalAddress|ILLEGAL_ADDRESS", "illegal memory access"),
        (710, "Assert", "device-side assert triggered"),
        (714, "HardwareStackError|HARDWARE_STACK_ERROR", "hardware stack error"),
        (715, "IllegalInstruction|ILLEGAL_INSTRUCTION", "illegal instruction was encountered"),
        (716, "MisalignedAddress|MISALIGNED_ADDRESS", f"{SAID}misaligned address"),
        (717, "InvalidAddressSpace|INVALID_ADDRESS_SPACE", "not supported on global/shared address space"),
        (718, "InvalidPc|INVALID_PC", "invalid program counter"),
        (719, "LaunchFailure|LAUNCH_FAILED", "unspecified launch failure"),
    ), "device_crashed"),
    Signature(statuses((702, "LaunchTimeout|LAUNCH_TIMEOUT", "launch timed out and was terminated")), "device_hung",
              "The driver's watchdog ended a kernel, as on a card that drives a display. Stop the display server, or look in dmesg."),
    symptom(rf"{BLAS}(EXECUTION_FAILED|MAPPING_ERROR|INTERNAL_ERROR)", "device_crashed"),
)

MISFITS = (
    Signature(statuses((35, "InsufficientDriver", "driver version is insufficient")), "driver_too_old"),
    Signature(statuses(
        (98, "InvalidDeviceFunction", "invalid device function"),
        (200, "InvalidKernelImage|InvalidImage|INVALID_IMAGE", "kernel image is invalid"),
        (209, "NoKernelImageForDevice|NoBinaryForGpu|NO_BINARY_FOR_GPU", "no kernel image is available"),
        (218, "InvalidPtx|INVALID_PTX|InvalidKernelFile", "a PTX JIT compilation failed|invalid kernel file"),
        (300, "InvalidSource|INVALID_SOURCE", "device kernel image is invalid"),
    ), "arch_unsupported"),
    Signature(rf"{BLAS}ARCH_MISMATCH", "arch_unsupported"),
    Signature(statuses(
        (13, "InvalidSymbol", "invalid device symbol"),
        (301, "FileNotFound|FILE_NOT_FOUND", f"{SAID}file not found"),
        (302, "SharedObjectSymbolNotFound|SHARED_OBJECT_SYMBOL_NOT_FOUND", "shared object symbol not found"),
        (303, "SharedObjectInitFailed|SHARED_OBJECT_INIT_FAILED", "shared object initialization failed"),
    ), "torch_broken",
        "Code for the card is missing from the image, or does not load. Name an image built for this GPU in pytorch_images."),
    symptom(statuses((500, "SymbolNotFound|NotFound|NOT_FOUND", "named symbol not found")), SAME_CODE,
            "The image has no code for this GPU, or the container lacks a part of the driver. Upgrade the toolkit or the image."),
    symptom(rf"{BLAS}NOT_INITIALIZED", SAME_CODE, DID_NOT_START),
)

ACCESS = (
    Signature(statuses(
        (46, "DevicesUnavailable|DEVICE_UNAVAILABLE", "busy or unavailable"),
        (216, "DeviceAlreadyInUse|ContextAlreadyInUse|CONTEXT_ALREADY_IN_USE", "exclusive-thread device already in use"),
    ), "device_unavailable"),
    Signature(statuses((2, "MemoryAllocation|OutOfMemory|OUT_OF_MEMORY", f"(CUDA|HIP) out of memory|{SAID}out of memory")),
              "out_of_memory"),
    Signature(rf"{BLAS}ALLOC_FAILED", "out_of_memory"),
    symptom(statuses(
        (304, "OperatingSystem|OPERATING_SYSTEM", "OS call failed or operation not supported"),
        (800, "NotPermitted|NOT_PERMITTED", f"{SAID}operation not permitted(?! (when|on an event))"),
    ), SAME_CODE, "The system refused a call of the driver's. Look at seccomp, SELinux or AppArmor, and at the limit on locked memory."),
    symptom(statuses(
        (217, "PeerAccessUnsupported|PEER_ACCESS_UNSUPPORTED", "peer access is not supported between"),
        (711, "TooManyPeers|TOO_MANY_PEERS", "peer mapping resources exhausted"),
        (205, "MapBufferObjectFailed|MapFailed|MAP_FAILED", r"\bmapping of buffer object failed"),
    ), SAME_CODE,
        "The cards cannot map each other's memory. Check ACS, the IOMMU and the size of their BARs. NCCL_P2P_DISABLE=1 does without."),
    symptom(statuses((801, "NotSupported|NOT_SUPPORTED", f"{SAID}operation not supported")), SAME_CODE,
            "The card or its driver lacks a feature. On a vGPU, check its profile, licence and unified memory. Or upgrade the driver."),
)

NO_DEVICES = (
    Signature(statuses((100, "NoDevice|NO_DEVICE", "no (CUDA|ROCm)-capable device is detected")), "device_not_visible"),
    Signature(statuses((101, "InvalidDevice|INVALID_DEVICE", "invalid device ordinal")), "device_not_visible",
              "A card that was asked for is not in the container. Check the image for variables that select devices, and run pytorch.yml."),
    symptom(statuses((3, "InitializationError|NotInitialized|NOT_INITIALIZED",
                      f"{SAID}initialization error|CUDA driver initialization failed")), "device_not_visible",
            "The driver did not start. Look in dmesg, and check that its modules are loaded and that any fabric manager runs."),
    symptom(statuses((999, "Unknown", f"{SAID}unknown error|CUDA unknown error")), SAME_CODE,
            "The driver gives no reason. Look in dmesg. With NVIDIA, reload the module nvidia_uvm, and check that /dev/nvidia-uvm exists."),
    # Every other status says that a call was wrong.
    symptom(rf"{SAID}\w|\b(cudaError|hipError|CUDA_ERROR_)(?!_t\b)\w|{BLAS}(?!SUCCESS)", SAME_CODE, MIXED_LIBRARIES),
)
# fmt: on
