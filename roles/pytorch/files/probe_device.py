"""The few things in which the backends differ."""

from __future__ import annotations

import contextlib
import importlib
import platform
import sys
from collections.abc import Callable, Iterator

import torch
from probe_host import GIB, available_bytes, cpu_threads, open_gaudi_file, read
from probe_records import Fault, RanOn

# The host only judges an accelerator's results. More threads would take the CPUs from the other devices' processes.
JUDGING_THREADS = 4
MI300A_COMPUTE_UNITS = 228


def keep_full_precision() -> None:
    """Forbid TF32, and partial sums in 16 bits. torch allows the first in convolutions and the second in products."""
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    with contextlib.suppress(AssertionError, AttributeError):  # torch 1.13 has no such switch
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


@contextlib.contextmanager
def computing_in(number_format: str) -> Iterator[None]:
    """Allow TF32 for a while, if that is the format."""
    torch.backends.cuda.matmul.allow_tf32 = number_format == "tf32"
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Compute on one CPU for a while. On a busy host, threads that share a small job mostly wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Device:
    """The device of this process. It refuses to stand in one kind of device for another."""

    def __init__(self, backend: str, index: int = 0) -> None:
        self.backend = backend
        self.kind = "cuda" if backend == "rocm" else backend
        self._require_build()
        threads = min(torch.get_num_threads(), cpu_threads())
        torch.set_num_threads(threads if backend == "cpu" else min(threads, JUDGING_THREADS))
        keep_full_precision()
        self.api = None if backend == "cpu" else getattr(torch, self.kind)
        self.where = torch.device("cuda", index) if self.kind == "cuda" else torch.device(self.kind)
        if self.api:
            try:
                self.api.init()  # unlike is_available(), this says why not
                if self.kind == "cuda":
                    self.api.set_device(index)
            except Exception as error:
                raise Fault("device_not_visible", f"{type(error).__name__}: {error}") from error
        self.properties = torch.cuda.get_device_properties(self.where) if self.kind == "cuda" else None
        self.amd_architecture = getattr(self.properties, "gcnArchName", "") if backend == "rocm" else ""

    def _require_build(self) -> None:
        this_torch = f"torch {torch.__version__} in this image"
        if self.backend == "hpu":
            try:
                importlib.import_module("habana_frameworks.torch.core")
            except ImportError as error:
                raise Fault("wrong_build", f"{this_torch} has no Gaudi support ({error})") from error
        if self.backend == "rocm" and not getattr(torch.version, "hip", None):
            raise Fault("wrong_build", f"{this_torch} is not a ROCm build")
        if self.backend == "cuda" and not torch.version.cuda:
            raise Fault("wrong_build", f"{this_torch} is not a CUDA build")

    def synchronize(self) -> None:
        """Wait until the device has done all that was started."""
        if self.api:
            self.api.synchronize()

    def step(self) -> None:
        """Make Gaudi run what is queued. Its lazy mode drops work whose result nobody holds at this moment."""
        if self.kind == "hpu":
            sys.modules["habana_frameworks.torch.core"].mark_step()

    def run(self, work: Callable[[], torch.Tensor], times: int) -> list[torch.Tensor]:
        """Do work several times, wait for the device, and return the results."""
        results = []
        for _time in range(times):
            results.append(work())
            self.step()
        self.synchronize()
        return results

    def describe(self) -> RanOn:
        """Make a tensor, check it, and describe the device that really holds it."""
        made = torch.arange(12, dtype=torch.float32, device=self.where).reshape(3, 4)
        if made.device.type != self.where.type:
            raise Fault("wrong_device", f"a tensor made for {self.where} is on {made.device}")
        if (made * 2).cpu().flatten().tolist() != list(range(0, 24, 2)):
            raise Fault("wrong_result", f"a new tensor holds {made.cpu().flatten().tolist()}, not 0 to 11")
        if not self.api:
            return {"type": "cpu", "name": platform.machine(), "threads": torch.get_num_threads()}
        seen: RanOn = {"type": made.device.type, "name": self.api.get_device_name()}
        card = self.properties
        if card is not None:
            seen["memory_mib"] = card.total_memory >> 20
            if hasattr(card, "pci_bus_id"):
                seen["pci_address"] = f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}"
        device_file = open_gaudi_file() if self.kind == "hpu" else None
        if device_file:
            seen["device_file"] = device_file
        return seen

    def formats(self) -> list[str]:
        """Return the number formats that the hardware has. Emulated ones would measure the emulation."""
        if self.backend == "cpu":
            native = {"avx512_bf16", "amx_bf16", "bf16"} & set(read("/proc/cpuinfo").split())
            return ["float32", "bfloat16"] if native and torch.backends.mkldnn.is_available() else ["float32"]
        if self.backend == "hpu":
            return ["float32", "bfloat16"] + ([] if torch.hpu.get_device_name() == "GAUDI" else ["float16"])
        if self.backend == "rocm":
            has_tf32, has_bfloat16 = "gfx942" in self.amd_architecture, "gfx10" not in self.amd_architecture
        else:
            has_tf32 = has_bfloat16 = getattr(self.properties, "major", 0) >= 8
        present = {"float32": True, "tf32": has_tf32, "bfloat16": has_bfloat16, "float16": True}
        return [name for name in present if present[name]]

    def everyday_format(self) -> str:
        """Return the format of most real work: 16 bits on an accelerator, on other circuits than float32's."""
        if not self.api:
            return "float32"
        return next(name for name in self.formats() if name.endswith("16"))

    def shares_host_memory(self) -> bool:
        """Tell whether this is a GPU without memory of its own. An MI300A is also known by its name or its shape."""
        card = self.properties
        if card is None:
            return False
        if card.is_integrated or "MI300A" in card.name:
            return True
        return "gfx942" in self.amd_architecture and card.multi_processor_count == MI300A_COMPUTE_UNITS

    def release_cached_memory(self) -> None:
        """Hand back to the driver what torch keeps from tensors that are gone."""
        if self.kind == "cuda":
            torch.cuda.empty_cache()

    def free_bytes(self) -> int:
        """Return how much memory new tensors can have."""
        if self.kind == "cuda":
            self.release_cached_memory()
            return int(torch.cuda.mem_get_info(self.where)[0])
        if self.kind == "hpu":
            pool = torch.hpu.memory_stats()
            return int(pool["Limit"] - pool["InUse"])
        return available_bytes()

    def matrix_size(self, level: str) -> int:
        """Choose the size from what the device is, not from how fast it runs, so that like devices do like work."""
        if self.backend == "cpu":
            threads = torch.get_num_threads()
            if threads < 16:
                return 1024
            return 2048 if threads < 64 else 4096
        free = self.free_bytes()
        needs_more = self.kind == "hpu" and torch.hpu.get_device_name() not in ("GAUDI", "GAUDI2")  # 4096 does not fill a Gaudi 3.
        if (level == "full" or needs_more) and free > 12 * GIB:
            return 8192
        return 4096 if free > GIB else 2048
