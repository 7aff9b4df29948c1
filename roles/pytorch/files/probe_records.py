"""What probe.py and allreduce.py are asked, and what they answer."""

from __future__ import annotations

import json
import traceback
from typing import TypedDict

MARK = "TORCHYARD-RESULT "
LIBRARIES = {"cpu": "gloo", "cuda": "nccl", "rocm": "nccl", "hpu": "hccl"}  # ROCm's "nccl" is RCCL


class DeviceEntry(TypedDict, total=False):
    """One device of a request."""

    device: str  # its name in the result
    selector: str  # the value of the request's variable that confines a process to it
    env: dict[str, str]  # optional: more variables for its process, which win over the selector


class Request(TypedDict, total=False):
    """The argument of both scripts."""

    backend: str  # cpu, cuda, rocm or hpu
    timeout: float
    variable: str | None  # such as CUDA_VISIBLE_DEVICES
    devices: list[DeviceEntry]

    # For probe.py
    level: str  # smoke or full
    sweep: bool  # optional: false spares the memory at full, with no sweep and a smaller model
    burn_in: float  # optional: seconds for which all devices are loaded together after the level's tests
    neighbours: list[DeviceEntry]  # optional: devices that are kept under load while the others are tested

    # For allreduce.py
    ranks: int  # on this node
    nodes: int
    node_rank: int
    master: str
    port: int
    train: bool  # optional: the ranks also train a model together
    env_together: dict[str, str]  # optional: more variables for the ranks, which win over the selectors

    # Added by a script for the processes that it starts
    job: str  # device, neighbour or rank
    device_count: int  # how many devices are tested at once, and so share the host's memory
    turn_file: str  # whoever has locked it may copy from the host


class _ErrorKeys(TypedDict):
    code: str
    message: str


class ScriptError(_ErrorKeys, total=False):
    """Why a script gave up."""

    doubtful: bool  # set for a Doubt


class TorchBuild(TypedDict):
    version: str
    cuda: str | None
    hip: str | None
    file: str
    python: str


class RanOn(TypedDict, total=False):
    """The device that really held the tensors."""

    type: str
    name: str
    threads: int
    memory_mib: int
    pci_address: str
    device_file: str


class BurnIn(TypedDict):
    """How a device did under sustained load."""

    seconds: float
    products: int
    number_format: str
    first_tflops: float  # the median rate at the start
    tflops: float  # the median rate in the last third


class Training(TypedDict):
    """How fast a transformer was trained."""

    tokens_per_second: float
    spread: float
    parameters: int
    number_format: str


class Record(TypedDict, total=False):
    """A result line. A failure keeps the figures from before it."""

    error: ScriptError
    output: str  # with an error: the end of what the process printed

    # From probe.py
    device: str
    torch: TorchBuild
    ran_on: RanOn
    matrix_size: int
    matmul_tflops: dict[str, float]
    matmul_spread: dict[str, float]
    memory_gbps: float
    memory_spread: float
    host_to_device_gbps: float
    host_to_device_spread: float
    attention_kernels: list[str]
    training: Training  # from allreduce.py too
    training_loss: list[float]
    compiled: bool
    compile_error: str
    left_out: dict[str, str]  # a part of a test -> why this build or device cannot run it
    checkpoint: bool
    memory_swept_mib: int
    seconds: float  # for the level's tests: without importing torch, the burn-in and torch.compile
    burn_in: BurnIn

    # From allreduce.py
    missing: list[int]
    ranks: int
    library: str
    bus_gbps: float
    transport: str | None


class Fault(Exception):
    """A failed test, with the code of its problem."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Doubt(Fault):
    """A wrong result of kernels that are intricate enough to have bugs of their own. It does not prove that the hardware is wrong."""

    def __init__(self, message: str) -> None:
        super().__init__("wrong_result", message)


def leave_out(record: Record, part: str, why: str) -> None:
    """Note a part that cannot be tested, so that its silence is not taken for a pass."""
    record.setdefault("left_out", {})[part] = why


def emit(record: Record) -> None:
    """Print a result as a marked line of JSON."""
    print(f"\n{MARK}{json.dumps(record)}", flush=True)


def failure(error: Exception) -> ScriptError:
    """Turn an exception into a result's error. An unexpected one also prints its traceback."""
    if isinstance(error, Doubt):
        return {"code": error.code, "message": str(error), "doubtful": True}
    if isinstance(error, Fault):
        return {"code": error.code, "message": str(error)}
    traceback.print_exc()
    return {"code": "probe_failed", "message": " ".join(f"{type(error).__name__}: {error}".split())}
