"""Torchyard's probe: proves that devices compute correctly, and measures how fast.

Usage: python3 probe.py '{"backend": "cuda", "level": "smoke", "timeout": 300, "variable": "CUDA_VISIBLE_DEVICES",
                          "devices": [{"device": "cuda:0", "selector": "0"}]}'

Each device gets a process of its own and one marked line of JSON. This file needs only Python 3.8 and torch 1.13.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import math
import os
import platform
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from typing import IO, Any

MARK = "TORCHYARD-RESULT "
# Number format -> (torch's dtype, the largest input, the largest sum) within which whole numbers stay exact.
# float32's inputs need 12 bits, one more than TF32 has, so TF32 passed off as float32 is caught too.
FORMATS = {
    "float32": ("float32", 4095, 2**24),
    "tf32": ("float32", 1023, 2**24),
    "bfloat16": ("bfloat16", 1, 256),
    "float16": ("float16", 1, 2048),
}
# Level -> (samples, seconds for each on an accelerator, and on a CPU).
# A CPU's sample outlasts the kernel's 100 ms quota period, so that throttling shows in every one.
SAMPLING = {"smoke": (7, 0.04, 0.12), "full": (9, 0.2, 0.2)}
GIB = 2**30

torch: Any = None  # imported only in a device's own process


class Fault(Exception):
    """A failed test, with the code of its problem."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def emit(record: dict[str, Any]) -> None:
    """Print a result as a marked line of JSON."""
    print(f"\n{MARK}{json.dumps(record)}", flush=True)


def cpu_threads(cgroup: str = "/sys/fs/cgroup") -> int:
    """Count the CPUs that this process may really use, by its affinity and its cgroup's quota (v2, then v1)."""
    count = len(os.sched_getaffinity(0))
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in read(f"{cgroup}/{name}").split())
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count


def read(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as stream:
        return stream.read()


def scratch_file() -> IO[bytes]:
    """Open a temporary file, in RAM where possible, since a user may have nowhere to write in the image."""
    return tempfile.TemporaryFile(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)


def load_torch() -> dict[str, Any]:
    """Import torch, and return which build it is."""
    global torch
    os.environ.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)  # NGC images turn every float32 matmul into TF32
    # torch's objects last as long as the process. Searching them for garbage, now and at the exit, would add half to the import's time.
    gc.disable()
    try:
        torch = importlib.import_module("torch")
        versions = {"version": str(torch.__version__), "cuda": torch.version.cuda, "hip": getattr(torch.version, "hip", None)}
    except Exception as error:
        raise Fault("torch_broken", f"import torch failed: {type(error).__name__}: {error}") from error
    finally:
        gc.freeze()
        gc.enable()
    return {**versions, "file": torch.__file__, "python": platform.python_version()}


class Device:
    """The few things in which the backends differ. It refuses to stand in one kind of device for another."""

    def __init__(self, backend: str, index: int = 0) -> None:
        self.backend = backend
        self.kind = "cuda" if backend == "rocm" else backend
        if backend == "cpu":
            torch.set_num_threads(min(torch.get_num_threads(), cpu_threads()))
        elif backend == "hpu":
            try:
                importlib.import_module("habana_frameworks.torch.core")
            except ImportError as error:
                raise Fault("wrong_build", f"torch {torch.__version__} in this image has no Gaudi support ({error})") from error
        elif not getattr(torch.version, "hip" if backend == "rocm" else "cuda", None):
            raise Fault("wrong_build", f"torch {torch.__version__} in this image is not a {'ROCm' if backend == 'rocm' else 'CUDA'} build")
        self.api = None if backend == "cpu" else getattr(torch, self.kind)
        self.where = torch.device("cuda", index) if self.kind == "cuda" else torch.device(self.kind)
        if self.api:
            try:
                self.api.init()  # unlike is_available(), this says why not
                if self.kind == "cuda":
                    self.api.set_device(index)
            except Exception as error:
                raise Fault("device_not_visible", f"{type(error).__name__}: {error}") from error

    def synchronize(self) -> None:
        if self.api:
            self.api.synchronize()

    def step(self) -> None:
        """Make Gaudi run what is queued. Its lazy mode would otherwise drop work whose result is never read."""
        if self.kind == "hpu":
            sys.modules["habana_frameworks.torch.core"].mark_step()

    def describe(self) -> dict[str, Any]:
        """Make a tensor, check it, and describe the device that really holds it."""
        made = torch.arange(12, dtype=torch.float32, device=self.where).reshape(3, 4)
        if made.device.type != self.kind:
            raise Fault("wrong_device", f"a tensor made for {self.where} is on {made.device}")
        if (made * 2).cpu().flatten().tolist() != list(range(0, 24, 2)):
            raise Fault("wrong_result", f"a new tensor holds {made.cpu().flatten().tolist()}, not 0 to 11")
        if not self.api:
            return {"type": "cpu", "name": platform.machine(), "threads": torch.get_num_threads()}
        seen = {"type": made.device.type, "name": self.api.get_device_name()}
        properties = self.api.get_device_properties(self.where) if self.kind == "cuda" else None
        if properties is not None:
            seen["memory_mib"] = properties.total_memory >> 20
        if properties is not None and hasattr(properties, "pci_bus_id"):
            seen["pci_address"] = f"{properties.pci_domain_id:04x}:{properties.pci_bus_id:02x}:{properties.pci_device_id:02x}"
        return seen

    def formats(self) -> list[str]:
        """Return the number formats that the hardware has. Emulated ones would measure the emulation."""
        if self.backend == "cpu":
            native = {"avx512_bf16", "amx_bf16", "bf16"} & set(read("/proc/cpuinfo").split())
            return ["float32", "bfloat16"] if native and torch.backends.mkldnn.is_available() else ["float32"]
        if self.backend == "hpu":
            return ["float32", "bfloat16"] + ([] if torch.hpu.get_device_name() == "GAUDI" else ["float16"])
        properties = torch.cuda.get_device_properties(self.where)
        if self.backend == "rocm":
            arch = getattr(properties, "gcnArchName", "")
            names = list(FORMATS)
            if "gfx942" not in arch:
                names.remove("tf32")
            if "gfx10" in arch:
                names.remove("bfloat16")
            return names
        return list(FORMATS) if properties.major >= 8 else ["float32", "float16"]

    def free_bytes(self) -> int:
        return int(torch.cuda.mem_get_info(self.where)[0]) if self.kind == "cuda" else 4 * GIB

    def matrix_size(self, level: str) -> int:
        """Choose the size from what the device is, not from how fast it runs, so that like devices do like work."""
        if self.backend == "cpu":
            threads = torch.get_num_threads()
            if threads < 16:
                return 1024
            return 2048 if threads < 64 else 4096
        free = self.free_bytes()
        if level == "full" and free > 12 * GIB:
            return 8192
        return 4096 if free > GIB else 2048


def measure(device: Device, work: Callable[[], object], amount: float, level: str) -> tuple[float, float]:
    """Time work, each call of which does amount.

    Returns the median amount per second, and the samples' spread: their interquartile range over that median.
    """
    samples, accelerator_seconds, cpu_seconds = SAMPLING[level]
    seconds = accelerator_seconds if device.api else cpu_seconds

    def rate(batch: int) -> float:
        done, start = 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            for _count in range(batch):
                kept = work()
                device.step()
                del kept
            device.synchronize()
            done += batch
        return done / (time.perf_counter() - start)

    work()  # The first call loads libraries and compiles kernels.
    device.synchronize()
    batch = max(1, int(rate(1) * seconds / 4))  # Warms up, and finds how many calls make one wait negligible.
    rates = [rate(batch) * amount for _sample in range(samples)]
    low, median, high = statistics.quantiles(rates, n=4)
    return float(f"{median:.4g}"), round((high - low) / median, 4)


def require_equal(what: str, got: Any, expected: Any, first_row: int = 0) -> None:
    """Raise a fault that names the first element that differs.

    Both tensors are on the host, so the device under test is not its own judge.
    """
    if not torch.equal(got, expected):
        wrong = (got != expected).nonzero()
        row, column = wrong[0].tolist()
        found = f"[{first_row + row}, {column}] is {got[row, column].item()}, not {expected[row, column].item()}"
        raise Fault("wrong_result", f"{what}: element {found}")


def check_matmul(device: Device, name: str, size: int) -> None:
    """Compare every element of a size x size product with the exact answer.

    The rows of A repeat every 61 and the columns of B every 67, so the answer is a 61 x 67 block repeated.
    The host works that block out in 64-bit integers, which involves no BLAS and no floating point.
    """
    dtype, largest, limit = FORMATS[name]
    if device.kind == "hpu":  # How many bits Gaudi's float32 multiplier keeps is not documented.
        largest = min(largest, 127)
    rows = torch.randint(-largest, largest + 1, (61, size))
    rows *= torch.rand(61, size).argsort(dim=1) < limit // largest  # few enough terms that no partial sum passes the limit
    columns = torch.randint(-1, 2, (67, size))
    repeat = torch.arange(size)
    expected = torch.stack([(columns * row).sum(dim=1) for row in rows])[:, repeat % 67].float()
    a = rows.to(getattr(torch, dtype)).to(device.where)[(repeat % 61).to(device.where)]
    b = columns.to(getattr(torch, dtype)).to(device.where)[(repeat % 67).to(device.where)].t().contiguous()
    product = torch.matmul(a, b).cpu()
    for start in range(0, size, 61):
        block = product[start : start + 61].float()
        require_equal(f"{name} matmul of size {size}", block, expected[: len(block)], start)


def check_backward(device: Device) -> None:
    """Compare a matmul's gradient with the exact answer."""
    x, w, g = (torch.randint(-4, 5, shape) for shape in ((48, 64), (64, 32), (48, 32)))
    weights = w.float().to(device.where).requires_grad_()
    (torch.matmul(x.float().to(device.where), weights) * g.float().to(device.where)).sum().backward()
    require_equal("gradient", weights.grad.cpu(), (x[:, :, None] * g[:, None, :]).sum(dim=0).float())


def test_matmul(device: Device, name: str, size: int, level: str) -> tuple[float, float]:
    """Time and check a matmul in one number format. Returns its TFLOP/s and their spread."""
    torch.backends.cuda.matmul.allow_tf32 = name == "tf32"
    # Timed on random numbers, which draw the power that real work does; checked afterwards, while the device is warm.
    a, b = (torch.randn(size, size, device=device.where).to(getattr(torch, FORMATS[name][0])) for _matrix in "ab")
    figures = measure(device, lambda: torch.matmul(a, b), 2 * size**3 / 1e12, level)
    check_matmul(device, name, size)
    torch.backends.cuda.matmul.allow_tf32 = False
    return figures


def test_bandwidth(device: Device) -> dict[str, float]:
    """Time and check copies of 256 MB, or less on a small device: more than any cache holds."""
    host = torch.arange(min(1 << 26, device.free_bytes() // 32), dtype=torch.int32).reshape(1, -1)
    source = host.to(device.where)
    target, gigabytes = torch.empty_like(source), host.numel() * 4 / 1e9
    rate, spread = measure(device, lambda: target.copy_(source), 2 * gigabytes, "full")  # one read and one write
    figures = {"memory_gbps": rate, "memory_spread": spread}
    require_equal("a copy within the device's memory", target.cpu(), host)
    if device.api:
        pinned = host.pin_memory() if device.kind == "cuda" else host
        target.zero_()
        rate, spread = measure(device, lambda: target.copy_(pinned, non_blocking=True), gigabytes, "full")
        figures.update(host_to_device_gbps=rate, host_to_device_spread=spread)
        require_equal("a copy from the host", target.cpu(), host)
    return figures


def test_training(device: Device) -> dict[str, Any]:
    """Train a small model, and then save and reload it."""

    def new_model() -> Any:
        return torch.nn.Sequential(torch.nn.Linear(32, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1)).to(device.where)

    inputs = torch.randn(256, 32)
    inputs, targets = inputs.to(device.where), (inputs[:, :4].sum(dim=1, keepdim=True) / 2).to(device.where)
    model, losses = new_model(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for _step in range(60):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        device.step()
        losses.append(loss.item())
    if not losses[-1] < losses[0] / 4:
        raise Fault("wrong_result", f"a small model's loss went from {losses[0]:.3g} to {losses[-1]:.3g}, but must fall to a quarter")
    restored = new_model()
    with scratch_file() as file:
        torch.save(model.state_dict(), file)
        file.seek(0)
        restored.load_state_dict(torch.load(file, map_location="cpu"))
    require_equal("a reloaded checkpoint's output", restored(inputs).detach().cpu(), model(inputs).detach().cpu())
    return {"training_loss": [round(losses[0], 4), round(losses[-1], 4)], "checkpoint": True}


def formats_to_test(device: Device, level: str) -> list[str]:
    """Return all of the device's formats, or for smoke only float32 and, on an accelerator, one of 16 bits.

    Most of an accelerator's work is in 16 bits, on other circuits than float32's.
    """
    formats = device.formats()
    if level == "full":
        return formats
    if not device.api:
        return ["float32"]
    sixteen_bits = [name for name in formats if "16" in name]
    return ["float32", *sixteen_bits[:1]]


def test_device(backend: str, level: str, record: dict[str, Any]) -> None:
    """Run the level's tests. record is filled as they go, so that a fault keeps the figures from before it."""
    record["torch"] = load_torch()
    started = time.perf_counter()
    torch.manual_seed(0)
    device = Device(backend)
    record["ran_on"] = device.describe()
    size = device.matrix_size(level)
    record.update(matrix_size=size, matmul_tflops={}, matmul_spread={})
    for name in formats_to_test(device, level):
        record["matmul_tflops"][name], record["matmul_spread"][name] = test_matmul(device, name, size, level)
    check_backward(device)
    if level == "full":
        record.update(test_bandwidth(device))
        record.update(test_training(device))
    record["seconds"] = round(time.perf_counter() - started, 2)


def failure(error: Exception) -> dict[str, str]:
    """Turn an exception into a result's error. An unexpected one also prints its traceback."""
    if isinstance(error, Fault):
        return {"code": error.code, "message": str(error)}
    traceback.print_exc()
    return {"code": "probe_failed", "message": " ".join(f"{type(error).__name__}: {error}".split())}


def work(request: dict[str, Any]) -> None:
    """In a device's own process, test it and print the result."""
    record: dict[str, Any] = {}
    try:
        test_device(request["backend"], request["level"], record)
    except Exception as error:
        record["error"] = failure(error)
    emit(record)


class Worker:
    """A child whose output goes to a file, so that neither a flood nor a stuck process can block the others."""

    def __init__(self, argv: list[str], env: dict[str, str], timeout: float) -> None:
        self.log = scratch_file()
        self.timeout, self.deadline = timeout, time.monotonic() + timeout
        environment = {**os.environ, "PYTHONNOUSERSITE": "1", "PYTHONFAULTHANDLER": "1", **env}
        self.process = subprocess.Popen(argv, env=environment, stdout=self.log, stderr=self.log, start_new_session=True)

    def result(self) -> dict[str, Any] | None:
        """Return the child's last result, with an error if it hung or crashed. None while it runs and has time left."""
        status = self.process.poll()
        if status is None and time.monotonic() < self.deadline:
            return None
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)  # and no wait: a process stuck in the driver never ends
        self.log.seek(0)
        before, marked, after = self.log.read().decode("utf-8", "replace").rpartition(MARK)
        record: dict[str, Any] = {}
        with contextlib.suppress(ValueError):
            record = json.loads(after.partition("\n")[0]) if marked else {}
        if status is None:
            record.setdefault("error", {"code": "device_hung", "message": f"no end after {self.timeout:g} s"})
        elif status or not record:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
            record.setdefault("error", {"code": "device_crashed", "message": f"its process {how}"})
        if "error" in record:
            printed = before if marked else after
            record["output"] = printed[-3000:]
        return record


def selection(request: dict[str, Any], devices: list[dict[str, str]]) -> dict[str, str]:
    """Return the variable that confines a process to these devices, if the backend has one."""
    return {request["variable"]: ",".join(device["selector"] for device in devices)} if request.get("variable") else {}


def supervise(request: dict[str, Any]) -> None:
    """Run this script again for each device, all at once, and print each result as it comes."""
    argv = [sys.executable, os.path.abspath(__file__), json.dumps({**request, "devices": None})]
    workers = {device["device"]: Worker(argv, selection(request, [device]), request["timeout"]) for device in request["devices"]}
    while workers:
        time.sleep(0.02)
        for name, worker in list(workers.items()):
            record = worker.result()
            if record is not None:
                emit({**record, "device": name})
                del workers[name]


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    if asked["devices"] is None:
        work(asked)
    else:
        supervise(asked)
