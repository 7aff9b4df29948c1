"""What a container prints for a cause that we know, whatever its vendor.

Sources: PyTorch's code, the strings of glibc 2.36's dynamic loader, Python's faulthandler, issue trackers and the lab.
"""

from __future__ import annotations

import re

from . import runtime_statuses
from .signatures import SAME_CODE, Signature, Stage, symptom

_NOT_FOUND = r"cannot open shared object file(?!: (too many open files|cannot allocate memory))"
_MISMATCHED = r"undefined symbol|symbol lookup error|version .\S+. not found|not defined in file \S+ with link time reference"
DAMAGED_LIBRARY = r"file too short|invalid ELF header|cannot read file data|\bELF (file|load command) |wrong ELF class"

# fmt: off
CONTAINER_START = (
    Signature(r"unable to find group", "engine_too_old"),
    Signature(r"python3\W+ executable file not found|executable file .python3. not found|python3: not found", "torch_broken"),
    Signature(r"exec format error", "wrong_platform"),
    Signature(r"shared memory segment|insufficient shared memory|/dev/shm.*no space left|unable to (write to|resize) file </torch_"
              r"|unable to allocate shared memory", "shm_full"),
)

MISFITS = (
    Signature(r"driver on your system is too old", "driver_too_old"),
    Signature(r"not compatible with the current PyTorch", "arch_unsupported"),
    Signature(r"CPU ISA level is lower than required|CPU does not support x86-64-v|killed by signal 4\b"
              r"|Fatal Python error: Illegal instruction", "wrong_platform",
              "The image uses instructions that this CPU lacks, or that a hypervisor hides, such as AVX2. Name an image built for it in "
              "pytorch_images."),
)

LOADER = (
    Signature(_MISMATCHED, "torch_broken",
              "Libraries of different releases have met. Look for a second copy of the one named, in the image, on LD_LIBRARY_PATH or in "
              "pytorch_binds. If there is none, name another image in pytorch_images."),
    Signature(_NOT_FOUND, "torch_broken",
              "The image lacks that library, a bind hides it, or the user may not read it. Check pytorch_binds and LD_LIBRARY_PATH, or "
              "name another image in pytorch_images."),
    Signature(DAMAGED_LIBRARY, "torch_broken"),
    Signature(r"failed to map segment from shared object|cannot map zero-fill pages|cannot (change|apply additional) memory protection"
              r"|cannot restore segment prot|cannot make segment writable", "torch_broken",
              "The system would not map a library. Look for a file system mounted noexec, a denial by SELinux, and ulimit -v.",
              category="setup"),
    Signature(r"cannot enable executable stack|cannot allocate memory in static TLS block", "torch_broken",
              "A library does not fit the C library or the libraries loaded before it. Name a newer image in pytorch_images."),
    Signature(r"error while loading shared libraries(?!.*(too many open files|cannot allocate memory))", "torch_broken"),
)

MEMORY = (
    Signature(r"DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc|\b(OutOf)?MemoryError\b|\[Errno 12\]"
              r"|\boom[-_ ]kill|shared object file: cannot allocate memory", "out_of_memory"),
)

NO_DEVICES = (
    Signature(r"No (CUDA|HIP) GPUs are available|Found no NVIDIA driver", "device_not_visible"),
)

SIGNALS = (
    symptom(r"killed by signal 9\b|Signal 9 \(SIGKILL\)", SAME_CODE,
            "SIGKILL usually comes from the out-of-memory killer. Look for it in dmesg, and raise the limit on memory in Slurm or in "
            "pytorch_engine_args."),
    symptom(r"killed by signal (1|2|3|15|24|25)\b", SAME_CODE,
            "Something ended the probe, such as a scheduler's epilog, a limit of ulimit or an admin. Run again."),
    symptom(r"killed by signal 7\b", SAME_CODE,
            "SIGBUS usually means a full /dev/shm, a damaged file of the image, or storage that has gone. Check those, and dmesg."),
    symptom(r"killed by signal 31\b", SAME_CODE, "SIGSYS means that seccomp forbids a system call. Check the engine's profile."),
)

# Lines that say nothing of why a container failed.
NOISE = (
    # The records of our scripts, which are read elsewhere, and may be of another device
    r"TORCHYARD-RESULT \{",
    # The stacks that Python and PyTorch print as they die, which would push the cause out of the last words
    r'^(Current thread|Thread) 0x[0-9a-f]+\b|^  File ".*", line [0-9]+ in |^  (<no Python frame>|Garbage-collecting|Binary file ")',
    r"^Extension modules: |^Current thread's C stack trace|^frame #[0-9]+: ",
    # Warnings of an optional part that did not load, such as a plugin of NCCL. The driver's own libraries are not optional.
    rf"^(?!.*lib(cuda\.|nvidia-)).*?(Warning\b|\bwarning:|\bWARN(ING)?\b|\bINFO\b).*({_NOT_FOUND}|{_MISMATCHED})",
    r"^ERROR: ld\.so: .*ignored\.|weak version .\S+. not found",
    # Warnings of a library that then tries another way
    r"Warning: Plan failed with|^MIOpen\S*: Warning .*(system database|Performance may degrade)|Warning: Attempting to use hipBLASLt",
)
# fmt: on

BY_STAGE = {
    Stage.START: CONTAINER_START,
    Stage.FAULT: runtime_statuses.FAULTS,
    Stage.MISFIT: (*runtime_statuses.MISFITS, *MISFITS, *LOADER),
    Stage.ACCESS: (*runtime_statuses.ACCESS, *MEMORY),
    Stage.NO_DEVICE: (*NO_DEVICES, *runtime_statuses.NO_DEVICES, *SIGNALS),
}


def without_noise(output: str) -> str:
    noise = re.compile("|".join(NOISE))
    return "\n".join(line for line in output.splitlines() if not noise.search(line[:2000]))
