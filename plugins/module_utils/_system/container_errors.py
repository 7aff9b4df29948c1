"""What a container prints for a cause that we know, whatever its vendor. Sources: PyTorch's code, issue trackers and the lab."""

from __future__ import annotations

from .signatures import Signature, Stage

# fmt: off
CONTAINER_START = (
    Signature(r"unable to find group", "engine_too_old"),
    Signature(r"python3\W+ executable file not found|executable file .python3. not found|python3: not found", "torch_broken"),
    Signature(r"shared memory segment|insufficient shared memory|/dev/shm.*no space left|unable to (write to|resize) file </torch_"
              r"|unable to allocate shared memory", "shm_full"),
)

# PyTorch prints these three kinds in the same words for more than one vendor.
FAULTS = (
    Signature(r"illegal memory access|illegal instruction was encountered|unspecified launch failure|launch timed out and was terminated",
              "device_crashed"),
)

MISFITS = (
    Signature(r"driver version is insufficient|driver on your system is too old", "driver_too_old"),
    Signature(r"no kernel image is available|not compatible with the current PyTorch|invalid device function|kernel image is invalid",
              "arch_unsupported"),
)

NO_DEVICES = (
    Signature(r"No (CUDA|HIP) GPUs are available|Found no NVIDIA driver", "device_not_visible"),
)
# fmt: on

BY_STAGE = {Stage.START: CONTAINER_START, Stage.FAULT: FAULTS, Stage.MISFIT: MISFITS, Stage.NO_DEVICE: NO_DEVICES}
