"""What NVIDIA's driver, toolkit and libraries print for a cause that we know. Sources: their code, their issue trackers and the lab."""

from __future__ import annotations

from .._system.signatures import Signature, Stage, VendorSignatures

# fmt: off
DRIVER = (
    Signature(r"Driver/library version mismatch|Error 803", "driver_mismatch"),
    Signature(r"Error 802|system not yet initialized", "fabric_not_ready"),
    Signature(r"Unable to determine the device handle|fallen off the bus|GPU is lost", "device_lost"),
    Signature(r"no MIG devices were found", "mig_no_instances"),
    Signature(r"/dev/nvidia-uvm\W+ no such file", "device_node_missing", "Run nvidia-modprobe -u -c=0 on the node, and at every boot."),
)

DRIVER_LIBRARIES = (
    Signature(r"lib(nvidia-ml|cuda)\.so(\.1)?: cannot open shared object|ERROR_LIBRARY_NOT_FOUND", "toolkit_missing",
              "The driver's libraries were not found. Install the driver's user-space packages on the node, and run ldconfig. "
              "An engine from snap cannot see them."),
    Signature(r"nvml error: driver not loaded|ERROR_DRIVER_NOT_LOADED", "no_driver", "Load NVIDIA's driver: modprobe nvidia"),
)

CONTAINER_START = (
    Signature(r'could not select device driver "cdi"|unresolvable CDI devices|no known GPU vendor found', "cdi_missing",
              "If a spec exists, the engine may be too old for its cdiVersion: upgrade the engine. Otherwise run nvidia-ctk cdi generate."),
    Signature(r"could not select device driver", "toolkit_missing",
              "Docker looks for NVIDIA's hook only at its start. With nvidia-container-toolkit installed, run: systemctl restart docker"),
    Signature(r"nvidia-container-(cli|runtime-hook)\W+ executable file not found|nvidia-(ctk|cdi-hook)\W+ no such file", "toolkit_missing"),
    Signature(r"failed to stat CDI host device|lib(nvidia|cuda|EGL_nvidia)[\w-]*\.so\.[0-9]{3}[\w.]*\W.*no such file", "cdi_stale"),
    Signature(r"unsatisfied condition: cuda", "driver_too_old"),
)

FAULTS = (
    Signature(r"uncorrectable (ECC|NVLink) error|ECC_UNCORRECTABLE|NVLINK_UNCORRECTABLE|over nvlink or a hardware error", "device_fault"),
)

MISFITS = (
    Signature(r"Check the IMEX (channel )?configuration", "fabric_not_ready",
              "Start nvidia-imex, create /dev/nvidia-caps-imex-channels/channel0, and run pytorch.yml again."),
    Signature(r"Error 804", "driver_too_old"),
)
# fmt: on

SIGNATURES: VendorSignatures = {
    "nvidia-smi": DRIVER,
    "nvidia-ctk": (*DRIVER, *DRIVER_LIBRARIES),
    Stage.DRIVER: (*DRIVER, *DRIVER_LIBRARIES),
    Stage.START: CONTAINER_START,
    Stage.FAULT: FAULTS,
    Stage.MISFIT: MISFITS,
    Stage.NO_DEVICE: (Signature(r"NVIDIA Driver was not detected|CUDA_ERROR_NO_DEVICE", "device_not_visible"),),
}
