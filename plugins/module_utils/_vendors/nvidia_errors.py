"""What NVIDIA's driver, toolkit and libraries print for a cause that we know. _system/runtime_statuses.py has what HIP prints too."""

from __future__ import annotations

from .._system.container_errors import DAMAGED_LIBRARY
from .._system.runtime_statuses import DID_NOT_START, MIXED_LIBRARIES, statuses
from .._system.signatures import SAME_CODE, Signature, Stage, VendorSignatures, symptom

_HOOK = r"nvidia-container-cli(\.real)?: "

# fmt: off
# Sources: nvmlReturn_t in nvidia-ml-py and go-nvml, NVIDIA's issue trackers, and the lab.
DRIVER = (
    Signature(r"Driver/library version mismatch", "driver_mismatch"),
    Signature(statuses((802, "SystemNotReady|SYSTEM_NOT_READY", "system not yet initialized"),
                       (919, "FabricNotReady|FABRIC_NOT_READY", "GPU fabric is not ready")), "fabric_not_ready"),
    Signature(r"Unable to determine the device handle|fallen off the bus|GPU is lost|ERROR_GPU_IS_LOST", "device_lost"),
    Signature(r"GPU requires (reset|restart)|ERROR_RESET_REQUIRED", "reset_needed"),
    Signature(r"no MIG devices were found", "mig_no_instances"),
    Signature(r"/dev/nvidia-uvm\W+ no such file", "device_node_missing", "Run nvidia-modprobe -u -c=0 on the node, and at every boot."),
)

DRIVER_LIBRARIES = (
    Signature(r"lib(nvidia-ml|cuda)\.so(\.1)?: cannot open shared object|ERROR_LIBRARY_NOT_FOUND", "toolkit_missing",
              "The driver's libraries were not found. Install the driver's user-space packages on the node, and run ldconfig. "
              "An engine from snap cannot see them."),
    Signature(r"nvml error: driver not loaded|ERROR_DRIVER_NOT_LOADED", "no_driver", "Load NVIDIA's driver: modprobe nvidia"),
)

# Inside a container, the driver's libraries may be the image's own. If they are the node's, its health says so too.
DRIVER_IN_IMAGE = (
    Signature(statuses((803, "SystemDriverMismatch|SYSTEM_DRIVER_MISMATCH", "unsupported display driver / cuda driver combination"))
              + r"|initialize NVML: Driver/library version mismatch", "driver_mismatch",
              "Reboot the node if nvidia-smi fails there too. Otherwise the image brings driver libraries of its own, as in "
              "/usr/local/cuda/compat: upgrade nvidia-container-toolkit, or name another image.", category="setup"),
    Signature(rf"lib(nvidia-[\w-]+|cuda)\.so[.0-9]*: ({DAMAGED_LIBRARY})", "toolkit_failed",
              "An empty or damaged file stands in for the driver's library. Reinstall the driver's packages, or name an image that was "
              "not committed from a container with GPUs."),
    Signature(statuses((34, "StubLibrary|STUB_LIBRARY", "driver is a stub library")), "torch_broken",
              "The toolkit's stub of libcuda hides the driver's. Take the folder stubs off LD_LIBRARY_PATH, or name another image."),
)

# Sources: src/cli/configure.c, rpc.c and error.c in libnvidia-container; the hook, the runtime and the CDI library in
# nvidia-container-toolkit; and the issue trackers of both.
CONTAINER_START = (
    Signature(r'could not select device driver "cdi"|unresolvable CDI devices|no known GPU vendor found', "cdi_missing",
              "If a spec exists, the engine may be too old for its cdiVersion: upgrade the engine. Otherwise run nvidia-ctk cdi generate."),
    Signature(r"could not select device driver", "toolkit_missing",
              "Docker looks for NVIDIA's hook only at its start. With nvidia-container-toolkit installed, run: systemctl restart docker"),
    Signature(r"nvidia-container-(cli|runtime(-hook)?)\W+ (executable file not found|no such file)|nvidia-(ctk|cdi-hook)\W+ no such file"
              r"|couldn't find binary nvidia-container-cli", "toolkit_missing"),
    Signature(r"(unknown|invalid) runtime (name|specified):? nvidia", "toolkit_missing",
              "The engine does not know NVIDIA's runtime. Run nvidia-ctk runtime configure, and restart the engine."),
    Signature(r"failed to stat CDI host device|CDI device .* host type mismatch"
              r"|lib(nvidia|cuda|EGL_nvidia)[\w-]*\.so\.[0-9]{3}[\w.]*\W.*no such file", "cdi_stale"),
    Signature(r"unsatisfied condition: (cuda|driver)", "driver_too_old"),
    Signature(rf"unsatisfied condition: (arch|brand)|{_HOOK}requirement error", "arch_unsupported",
              "The image's NVIDIA_REQUIRE_ variables rule out this card or driver. Upgrade the driver, or name another image."),
    Signature(rf"{_HOOK}\w+ error: driver (rpc )?error", "toolkit_failed",
              "NVIDIA's hook got no answer from the driver, which starts slowly while no program holds it. Start nvidia-persistenced, or "
              "run nvidia-smi -pm 1. If nvidia-smi is still slow or fails, look in dmesg."),
    Signature(r"nvml error: insufficient permissions|initialize NVML: Insufficient Permissions", "device_permission",
              "Check the group and mode of /dev/nvidia*, the user in /etc/nvidia-container-runtime/config.toml, and SELinux."),
    Signature(rf"{_HOOK}device error", "toolkit_failed",
              "NVIDIA's hook does not find a card or a MIG instance that was asked for. Compare with nvidia-smi -L, and run pytorch.yml."),
    Signature(r"invoking the NVIDIA Container Runtime Hook directly", "toolkit_failed",
              "In its present mode the toolkit refuses --gpus. Set mode to auto in /etc/nvidia-container-runtime/config.toml, or use CDI."),
    Signature(r"unsupported capabilities found in|unknown driver capability", "toolkit_failed",
              "Compare the image's NVIDIA_DRIVER_CAPABILITIES with supported-driver-capabilities in the toolkit's config.toml."),
    symptom(rf"{_HOOK}(\w+ error: .*(cgroup|device rules|bpf_prog)|permission error)", "toolkit_failed",
            "NVIDIA's hook may not change the container's cgroup. Upgrade nvidia-container-toolkit. A rootless or nested engine needs "
            "no-cgroups = true in the toolkit's config.toml."),
    symptom(rf"{_HOOK}mount error", "toolkit_failed",
            "NVIDIA's hook could not mount a file of the driver. If the file exists, the image has a copy of its own: name another. If it "
            "is missing, restart nvidia-persistenced and nvidia-fabricmanager, or reinstall the driver."),
    symptom(rf"{_HOOK}ldcache error", "toolkit_failed",
            "NVIDIA's hook could not run ldconfig. Check the path of ldconfig in /etc/nvidia-container-runtime/config.toml, and SELinux."),
    symptom(r"nvml error: ", "toolkit_failed",
            "The driver failed NVIDIA's hook. Run nvidia-smi on the node, and look in dmesg for a card that did not start."),
    symptom(rf"{_HOOK}|nvidia-container-runtime(-hook)? did not terminate successfully|failed to create NVIDIA Container Runtime"
            r"|Auto-detected mode as|nvidia-(ctk|cdi-hook)\b.*(exit status|error|failed)|failed to inject CDI devices", "toolkit_failed"),
)

# Sources from here on: those of runtime_statuses.py, cudnnStatus_t of cuDNN 9, and the issue trackers of PyTorch and its users.
FAULTS = (
    Signature(statuses((220, "NvlinkUncorrectable|NVLINK_UNCORRECTABLE", "uncorrectable NVLink error"),
                       (226, "Contained", "over nvlink or a hardware error")), "device_fault"),
    Signature(statuses((721, "TensorMemoryLeak|TENSOR_MEMORY_LEAK", "tensor memory not completely freed"),
                       (911, "ExternalDevice|EXTERNAL_DEVICE", "in external entity outside of CUDA")), "device_crashed"),
    symptom(r"CUDNN_STATUS_(EXECUTION_FAILED|MAPPING_ERROR|INTERNAL_ERROR\b)", "device_crashed"),
)

MISFITS = (
    Signature(r"Check the IMEX (channel )?configuration", "fabric_not_ready",
              "Start nvidia-imex, create /dev/nvidia-caps-imex-channels/channel0, and run pytorch.yml again."),
    Signature(statuses(
        (36, "CallRequiresNewerDriver|CALL_REQUIRES_NEWER_DRIVER", "not supported in the installed CUDA driver"),
        (222, "UnsupportedPtxVersion|UNSUPPORTED_PTX_VERSION", "PTX was compiled with an unsupported toolchain"),
        (227, "InsufficientLoaderVersion|INSUFFICIENT_LOADER_VERSION", "Loader version is insufficient"),
        (804, "CompatNotSupportedOnDevice|COMPAT_NOT_SUPPORTED_ON_DEVICE", "forward compatibility was attempted"),
    ), "driver_too_old"),
    # The functions of libcuda and libnvidia-ml start with cu or nvml, and a capital.
    Signature(r"CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER|undefined symbol: (?-i:(cu|nvml)(?!File)[A-Z])", "driver_too_old"),
    Signature(statuses((221, "JitCompilerNotFound|JIT_COMPILER_NOT_FOUND", "PTX JIT compiler library not found"),
                       (223, "JitCompilationDisabled|JIT_COMPILATION_DISABLED", "PTX JIT compilation was disabled")), "arch_unsupported",
              "The image has only PTX for this GPU, which the driver cannot compile here. Unset CUDA_DISABLE_PTX_JIT, check that the "
              "container gets libnvidia-ptxjitcompiler, or add an image built for this GPU to pytorch_images."),
    Signature(r"CUDNN_STATUS_(NOT_SUPPORTED_)?ARCH_MISMATCH|nvrtc: error: invalid value for --gpu-architecture", "arch_unsupported"),
    Signature(statuses((10, "VersionTranslation", "Driver is newer than runtime and returned"),
                       (103, "SoftwareValidityNotEstablished", "integrity checks failed")), "torch_broken",
              "The image's CUDA runtime does not accept this driver. Name a newer image in pytorch_images, or reinstall the driver."),
    Signature(r"CUDNN_STATUS_\w*(SUBLIBRARY_|VERSION_MISMATCH|PREREQUISITE_MISSING|INCOMPATIBLE_CUDART|COMPILATION_FAILED)"
              r"|cuDNN version incompatibility|Could not load (library lib|symbol )cu|Unable to load any of \{lib|Cannot load symbol cu"
              r"|nvrtc: error: failed to open", "torch_broken",
              "A part of cuDNN or CUDA is missing from the image, or is of another release. Look for a second copy on LD_LIBRARY_PATH or "
              "in pytorch_binds, or name another image in pytorch_images."),
    symptom(r"CUDNN_STATUS_NOT_INITIALIZED|unable to find an engine to execute|Unable to find a valid cuDNN algorithm",
            SAME_CODE, DID_NOT_START),
    symptom(r"CUDNN_STATUS_(?!SUCCESS)", SAME_CODE, MIXED_LIBRARIES),
)

ACCESS = (
    Signature(statuses((102, "DeviceNotLicensed|DEVICE_NOT_LICENSED", "have valid Grid license")), "device_unavailable",
              "The vGPU has no licence. Check nvidia-gridd and the licence server."),
    Signature(statuses(
        (805, "MpsConnectionFailed|MPS_CONNECTION_FAILED", "MPS client failed to connect"),
        (806, "MpsRpcFailure|MPS_RPC_FAILURE", "between the MPS server and the MPS client failed"),
        (807, "MpsServerNotReady|MPS_SERVER_NOT_READY", "MPS server is not ready"),
        (808, "MpsMaxClientsReached|MPS_MAX_CLIENTS_REACHED", "required to create MPS client"),
        (809, "MpsMaxConnectionsReached|MPS_MAX_CONNECTIONS_REACHED", "required to support device connections"),
        (810, "MpsClientTerminated|MPS_CLIENT_TERMINATED", "MPS client has been terminated"),
    ), "device_unavailable",
        "The card's MPS server refuses the probe. Restart nvidia-cuda-mps-control, and check that the container has its pipe folder "
        "and its user."),
    Signature(r"CUDNN_STATUS_\w*ALLOC(ATION)?_FAILED", "out_of_memory"),
)

NO_DEVICES = (
    Signature(r"NVIDIA Driver was not detected", "device_not_visible"),
    symptom(r"initialize NVML: Unknown Error", "device_not_passed",
            "The container's cgroup does not allow the cards, as after systemctl daemon-reload. Check no-cgroups in the toolkit's "
            "config.toml, or use CDI."),
)
# fmt: on

SIGNATURES: VendorSignatures = {
    "nvidia-smi": DRIVER,
    "nvidia-ctk": (*DRIVER, *DRIVER_LIBRARIES),
    Stage.DRIVER: (*DRIVER_IN_IMAGE, *DRIVER, *DRIVER_LIBRARIES),
    Stage.START: CONTAINER_START,
    Stage.FAULT: FAULTS,
    Stage.MISFIT: MISFITS,
    Stage.ACCESS: ACCESS,
    Stage.NO_DEVICE: NO_DEVICES,
}
