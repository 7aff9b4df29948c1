"""What the probe needs from the machine that it runs on: CPUs, memory, scratch space and torch itself."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import importlib
import math
import os
import platform
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from probe_records import Fault, TorchBuild

MIB = 2**20
GIB = 2**30
# Variables with which an image computes float32 in fewer bits. NGC's images set the first, AWS's for Graviton the last.
PRECISION_OVERRIDES = (
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "NVIDIA_TF32_OVERRIDE",
    "ONEDNN_DEFAULT_FPMATH_MODE",
    "DNNL_DEFAULT_FPMATH_MODE",
)
# For one small kernel, which must really be compiled, whatever the image's own variables say. To torch 2.2, 0 is true.
COMPILER_VARIABLES = {
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",
    "TORCHDYNAMO_SUPPRESS_ERRORS": "",
    "TORCHDYNAMO_DISABLE": "",
    "TORCH_COMPILE_DISABLE": "",
}


def read(path: str | Path) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def cpu_threads(cgroup: str = "/sys/fs/cgroup") -> int:
    """Count the CPUs that this process may really use, by its affinity and its cgroup's quota (v2, then v1)."""
    count = len(os.sched_getaffinity(0))
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(ValueError):
            quota, period = (int(word) for name in names for word in read(f"{cgroup}/{name}").split())
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count


def _number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text, re.MULTILINE)
    return int(found[1]) if found else None


def _memory_cgroups(root: Path) -> Iterator[Path]:
    """Yield the folders of this process's memory cgroup and of those above it, as far as they are mounted."""
    membership = read(root / "proc/self/cgroup")
    hierarchies = (
        (r"^0::(.*)", r" - cgroup2 "),
        (r"^\d+:[^:]*\bmemory\b[^:]*:(.*)", r" - cgroup \S+ \S*\bmemory\b"),
    )
    for member_pattern, mount_pattern in hierarchies:
        member = re.search(member_pattern, membership, re.MULTILINE)
        for line in read(root / "proc/self/mountinfo").splitlines():
            if not member or not re.search(mount_pattern, line):
                continue
            mounted_cgroup, mount_point = line.split()[3:5]
            folder = root / mount_point.lstrip("/")
            yield folder
            with contextlib.suppress(ValueError):  # The process is not below the cgroup that is mounted.
                for name in PurePosixPath(member[1]).relative_to(mounted_cgroup).parts:
                    folder = folder / name
                    yield folder


def _room_in_cgroup(folder: Path) -> list[int]:
    """Return the bytes left under each of a cgroup's limits. Idle page cache is free, since the kernel drops it."""
    stat = read(folder / "memory.stat")
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    limits = [_number(r"^(\d+)", read(folder / name)) for name in names]
    limits.append(_number(r"^hierarchical_memory_limit (\d+)", stat))  # v1: covers parents that are not mounted
    used = _number(r"^(\d+)", read(folder / "memory.current") or read(folder / "memory.usage_in_bytes")) or 0
    cache = _number(r"^total_inactive_file (\d+)", stat) or _number(r"^inactive_file (\d+)", stat) or 0
    return [max(0, limit - max(0, used - cache)) for limit in limits if limit is not None]


def available_bytes(root: Path = Path("/")) -> int:
    """Return how much of the host's memory this process can take without swapping or being killed."""
    kibibytes = _number(r"^MemAvailable: +(\d+)", read(root / "proc/meminfo"))
    if kibibytes is None:
        kibibytes = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 1024
    amounts = [kibibytes * 1024]
    for folder in _memory_cgroups(root):
        amounts += _room_in_cgroup(folder)
    return min(amounts)


def open_gaudi_file(descriptors: str = "/proc/self/fd") -> str | None:
    """Return the device file of the Gaudi card that this process has acquired. Control files are open for any card."""
    for name in os.listdir(descriptors):
        with contextlib.suppress(OSError):
            target = os.readlink(f"{descriptors}/{name}")
            if re.fullmatch(r"/dev/(accel/accel|hl)\d+", target):
                return target
    return None


def _scratch_place() -> str | None:
    """Prefer RAM, since a user may have nowhere to write in the image."""
    return "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def scratch_file() -> IO[bytes]:
    """Open a temporary file."""
    return tempfile.TemporaryFile(dir=_scratch_place())


@contextlib.contextmanager
def scratch_folder(place: str | None = None) -> Iterator[Path]:
    """Make a temporary folder, and remove it afterwards."""
    folder = tempfile.mkdtemp(prefix="torchyard-probe-", dir=place or _scratch_place())
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def compiler_folder() -> Iterator[dict[str, str]]:
    """Make an empty cache for torch.compile, and yield the variables that name it. The import of an optimiser opens it too.

    It lies where a user's would, since a container's /dev/shm runs no code. Without such a place, torch.compile will say so.
    """
    with contextlib.ExitStack() as stack:
        try:
            folder = stack.enter_context(scratch_folder(tempfile.gettempdir()))
        except OSError:
            folder = stack.enter_context(scratch_folder())
        yield {"TORCHINDUCTOR_CACHE_DIR": str(folder), "TRITON_CACHE_DIR": f"{folder}/triton", **COMPILER_VARIABLES}


@contextlib.contextmanager
def turn(path: str, longest_wait: float) -> Iterator[None]:
    """Wait until no other process has its turn. The wait has a limit, since that one's device may hang."""
    give_up_at = time.monotonic() + longest_wait
    with open(path, "ab") as file:
        while time.monotonic() < give_up_at:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.02)
        yield


def load_torch(backend: str) -> TorchBuild:
    """Import torch so that it computes in the number format that it is asked for, and return which build it is."""
    for name in PRECISION_OVERRIDES:
        os.environ.pop(name, None)
    if backend == "rocm":
        # torch 2.7 to 2.9 ignore allow_tf32 without it. Alone it changes nothing.
        os.environ["HIPBLASLT_ALLOW_TF32"] = "1"
    # torch's objects last as long as the process. Searching them for garbage would add half to the import's time.
    gc.disable()
    try:
        torch = importlib.import_module("torch")
        return {
            "version": str(torch.__version__),
            "cuda": torch.version.cuda,
            "hip": getattr(torch.version, "hip", None),
            "file": str(torch.__file__),
            "python": platform.python_version(),
        }
    except Exception as error:
        raise Fault("torch_broken", f"import torch failed: {type(error).__name__}: {error}") from error
    finally:
        gc.freeze()
        gc.enable()
