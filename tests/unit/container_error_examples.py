"""An example for each signature of the vendors and of _system/container_errors.py. test_diagnosis.py tries them all."""

from plugins.module_utils._system.signatures import CONTAINER

# text -> its code, and a part of its remedy
OF_A_CONTAINER = {
    "[FATAL ERROR]: HSA_NO_SCRATCH_RECLAIM=1 must be set to avoid performance degradation": ("settings_break_image", "firmware"),
    "MNNVL (cliqueSize 8) is available but not working. Check the IMEX channel configuration": ("fabric_not_ready", "nvidia-imex"),
    'exec: "nvidia-container-cli": executable file not found in $PATH': ("toolkit_missing", "Install"),
    'could not select device driver "" with capabilities: [[gpu]]': ("toolkit_missing", "systemctl restart docker"),
    'could not select device driver "cdi" with capabilities: []': ("cdi_missing", "nvidia-ctk"),
    "unresolvable CDI devices nvidia.com/gpu=all": ("cdi_missing", "nvidia-ctk"),
    "failed to discover GPU vendor from CDI: no known GPU vendor found": ("cdi_missing", "nvidia-ctk"),
    'failed to stat CDI host device "/dev/nvidia-modeset"': ("cdi_stale", "again"),
    "crun: cannot stat `/usr/lib64/libEGL_nvidia.so.550.54.15`: No such file or directory": ("cdi_stale", "again"),
    "load library failed: libnvidia-ml.so.1: cannot open shared object file: no such file or directory": ("toolkit_missing", "ldconfig"),
    "nvidia-container-cli: initialization error: nvml error: driver not loaded": ("no_driver", "modprobe"),
    "unable to find group 993": ("engine_too_old", "Upgrade"),
    "Unable to open /dev/kfd read-write: Permission denied": ("device_permission", "group"),
    "Unable to open /dev/kfd read-write: No such file or directory": ("device_not_passed", "runtime"),
    "RuntimeError: HIP error: invalid device function": ("arch_unsupported", "pytorch_images"),
    "HIP error: device kernel image is invalid": ("arch_unsupported", "pytorch_images"),
    "CUDA error: no kernel image is available for execution on the device": ("arch_unsupported", "pytorch_images"),
    "Failed to initialize NVML: Driver/library version mismatch": ("driver_mismatch", "Reboot"),
    "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.4": ("driver_too_old", "Upgrade"),
    "CUDA driver version is insufficient for CUDA runtime version": ("driver_too_old", "Upgrade"),
    "Error 802: system not yet initialized": ("fabric_not_ready", "fabricmanager"),
    "GPU has fallen off the bus": ("device_lost", "dmesg"),
    "MIG mode is enabled, but no MIG devices were found": ("mig_no_instances", "Create"),
    "stat /dev/nvidia-uvm: no such file or directory": ("device_node_missing", "nvidia-modprobe"),
    "CUDA_ERROR_NO_DEVICE": ("device_not_visible", "driver"),
    "synStatus=26 [Generic failure] Device acquire failed": ("device_acquire_failed", "hl-smi"),
    "synStatus=20 [Device already acquired]": ("device_acquire_failed", "hl-smi"),
    'exec: "python3": executable file not found in $PATH': ("torch_broken", "pytorch_images"),
    "NCCL WARN failed to extend /dev/shm/nccl-x to 9637892 bytes: No space left on device": ("shm_full", "pytorch_shm_size"),
    "Unexpected bus error encountered in worker. This might be caused by insufficient shared memory": ("shm_full", "pytorch_shm_size"),
    "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution": ("device_fault", "out of service"),
    "torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered": ("device_fault", "out of service"),
    "HW Exception by GPU node-2 (Agent handle: 0x5) reason :GPU Hang": ("device_fault", "out of service"),
    "CUDA error: an illegal memory access was encountered": ("device_crashed", "dmesg"),
    "Memory access fault by GPU node-2 (Agent handle: 0x5) on address 0x7f": ("device_crashed", "dmesg"),
    "Error 804: forward compatibility was attempted on non supported HW": ("driver_too_old", "Upgrade"),
    "habanalabs hl0: Failed to reset! Device is NOT usable": ("device_lost", "dmesg"),
    "RuntimeError: No HIP GPUs are available": ("device_not_visible", "driver"),
}
# tool -> its texts
TEXTS = {CONTAINER: OF_A_CONTAINER}
