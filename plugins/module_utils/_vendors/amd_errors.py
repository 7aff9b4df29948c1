"""What AMD's driver and libraries print for a cause that we know. _system/runtime_statuses.py has hipError_t and hipBLAS.

Sources: hsa.cpp and runtime.cpp in ROCR-Runtime, tensile_host.cpp and rocblas_status in rocBLAS, miopenStatus_t, and the issue
trackers of MIOpen, TheRock and PyTorch.
"""

from __future__ import annotations

from .._system.runtime_statuses import DID_NOT_START, MIXED_LIBRARIES
from .._system.signatures import SAME_CODE, Signature, Stage, VendorSignatures, symptom

# fmt: off
FAULTS = (
    Signature(r"HW Exception by GPU.*reason :ECC|Reason: [DS]RAM ECC failure", "device_fault"),
    # A faulty kernel causes each of these, and so does a faulty card.
    Signature(r"HW Exception by GPU|Reason: Generic hang recovery", "device_hung"),
    Signature(r"Memory access fault by GPU|Memory critical error by agent"
              r"|HSA_STATUS_ERROR_(EXCEPTION|FATAL|MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|ILLEGAL_INSTRUCTION|INVALID_PACKET_FORMAT)",
              "device_crashed"),
)

MISFITS = (
    Signature(r"HSA_NO_SCRATCH_RECLAIM=1 must be set", "settings_break_image",
              "Update the cards' firmware, or add --env=HSA_NO_SCRATCH_RECLAIM=1 to pytorch_engine_args or pytorch_apptainer_args."),
    Signature(r"rocblas(lt)? error: (Cannot read|Could not load|No Tensile solution found)|List of available TensileLibrary Files"
              r'|TensileLibrary_lazy_gfx\w+\.dat"|rocblas_status_(arch_mismatch|excluded_from_build)'
              r"|hipBLASLt on an? unsupported architecture"
              r"|Unable to find code object for all current devices|hipModuleLoad failed|MIOpen.*\[SetIsaName\]"
              r"|HSA_STATUS_ERROR_(INVALID_ISA|INVALID_CODE_OBJECT|OUT_OF_REGISTERS)", "arch_unsupported",
              "ROCm's libraries in the image have no kernels for this card. Add an image built for its gfx architecture to pytorch_images, "
              "and check that no HSA_OVERRIDE_GFX_VERSION or ROCBLAS_TENSILE_LIBPATH misleads them."),
    Signature(r"Could not initialize Tensile (library|host(?!: No devices))|miopenStatusVersionMismatch|Code object build failed",
              "torch_broken",
              "A part of rocBLAS, MIOpen or their compiler is missing from the image, damaged, or of another release. Check pytorch_binds, "
              "or name another image in pytorch_images."),
    symptom(r"Could not initialize Tensile host: No devices", "device_not_visible"),
    symptom(r"MIOpen.*(database|Db lock|File is un(readable|writable))|filesystem.*/miopen", SAME_CODE,
            "MIOpen cannot use its cache. Point MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR to a local, writable folder."),
    symptom(r"miopenStatusNotInitialized|rocblas_status_invalid_handle|HSA_STATUS_ERROR_NOT_INITIALIZED", SAME_CODE, DID_NOT_START),
    symptom(r"miopenStatus(?!Success|_t)|MIOpen Error|rocblas_status_(?!success)|rocblas(lt)? error|HSA_STATUS_ERROR",
            SAME_CODE, MIXED_LIBRARIES),
)

ACCESS = (
    Signature(r"/dev/kfd.*(Permission denied|Operation not permitted)", "device_permission"),
    Signature(r"/dev/kfd.*No such file", "device_not_passed"),
    Signature(r"HSA_STATUS_ERROR_OUT_OF_RESOURCES", "out_of_memory",
              "ROCm got no memory, queue or thread. End what else uses the card, and check that the user may open /dev/kfd and /dev/dri."),
    Signature(r"miopenStatusAllocFailed|rocblas_status_memory_error", "out_of_memory"),
)
# fmt: on

SIGNATURES: VendorSignatures = {Stage.FAULT: FAULTS, Stage.MISFIT: MISFITS, Stage.ACCESS: ACCESS}
