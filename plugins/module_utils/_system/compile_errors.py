"""Why torch.compile fails, and what mends that in each kind of image. Sources: the code of PyTorch 2.2 and 2.13, and of their Triton."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._problems import problem
from .._types import Problem
from .diagnosis import last_words


class Cause(NamedTuple):
    pattern: str  # searched for in each line of the error, in any case
    words: str
    need: str  # a key of the REMEDIES


# fmt: off
CAUSES = (
    Cause(r"the compiled kernel gave a wrong result", "its result is wrong", "right kernels"),
    Cause(r"^no end after", "it did not end in time", "time"),
    Cause(r"^its process (was killed|exited)", "it crashed", "another build"),
    Cause(r"No working C\+\+ compiler|InvalidCxxCompiler|Failed to find C compiler|Compiler: \S+ is not found"
          r"|No such file or directory: '\S*(cc|\+\+|clang)'|cannot execute .cc1", "there is no C and C++ compiler", "compiler"),
    Cause(r"No space left on device|Disk quota exceeded|Read-only file system|Permission denied|failed to map segment from shared object",
          "it cannot write or run code in the temporary folder", "folder"),
    Cause(r"Python\.h\W* (No such file|file not found)", "Python's headers are missing", "compiler"),
    Cause(r"\.h(pp)?\W* (No such file|file not found)|cannot find (-l(?!cuda\b)|crt)",
          "the compiler lacks headers or libraries", "compiler"),
    Cause(r"unrecognized command.line option|invalid value \S+ in .-std|or later compatible compiler|too old version of GCC"
          r"|bad value \S+ for .-m|(GLIBCXX|CXXABI)_\S+ not found", "the compiler does not fit this PyTorch", "compiler"),
    Cause(r"libcuda\.so cannot found|cannot find -lcuda\b|cannot locate libamdhip64",
          "Triton does not find the driver's library", "driver"),
    Cause(r"too old to be supported by the triton", "the card is too old for Triton", "newer card"),
    Cause(r"Cannot find a working triton|No module named .triton|cannot import name \S+ from .triton",
          "Triton is missing, or belongs to another PyTorch", "another build"),
    Cause(r"not defined for option .gpu-name|is not a recognized processor|Unsupported \.(version|target)|unsupported target|PTXAS error"
          r"|Internal Triton PTX codegen error|no kernel image is available|kernel image is invalid|Triton only support CUDA",
          "its Triton does not know this card or its driver", "another build"),
    Cause(r"not supported on Python|Python \S+ not yet supported", "this PyTorch cannot compile with this Python", "another build"),
    Cause(r"C\+\+ compile error|CalledProcessError", "the compiler failed", "compiler"),
)
UNKNOWN = Cause("", "the cause is not known", "another build")

# What is needed -> engine -> remedy. The engine "" stands for all others.
REMEDIES = {
    "compiler": {
        "conda": "Run python_env.yml with -e pytorch_update=true. That adds gxx, and for CUDA cuda-cudart-dev, if the channels have them.",
        "pip": "Install a current g++ and Python's headers on the node: the packages g++ and python3-dev, or gcc-c++ and python3-devel.",
        "apptainer": "Add g++ and Python's headers with a definition in pytorch_site_image, or name a devel image in pytorch_images.",
        "": "Name an image that has g++ and the headers of Python and PyTorch in pytorch_images, such as a devel image.",
    },
    "another build": {
        "conda": "Choose another pytorch_env_torch or pytorch_env_python, and run python_env.yml.",
        "pip": "Choose another pytorch_env_torch or pytorch_env_python, and run python_env.yml.",
        "": "Name another image in pytorch_images. A newer PyTorch has a Triton that knows newer cards.",
    },
    "right kernels": {"": "Do not use torch.compile here. If like devices pass in this image, run the vendor's diagnostics on this one."
                          " If not, take another version of PyTorch."},
    "time": {"": "If the node or its temporary folder is merely slow, raise pytorch_verify_timeout."},
    "folder": {"": "Give /tmp room, and mount it writable and without noexec. Or have users set TMPDIR and TRITON_CACHE_DIR."},
    "driver": {"": "Run ldconfig where PyTorch runs, or set TRITON_LIBCUDA_PATH (TRITON_LIBHIP_PATH for AMD) to the driver's library."},
    "newer card": {"": "Nothing mends that. Add compile_broken to pytorch_ignore_checks for this node."},
}
# fmt: on


def _cause(error: str) -> tuple[Cause, str]:
    """Return the first cause that the error shows, and the line that shows it."""
    lines = error.splitlines()
    for cause in CAUSES:
        for line in lines:
            if re.search(cause.pattern, line, re.IGNORECASE):
                return cause, line
    return UNKNOWN, " ".join(lines[:3])


def compile_broken(subject: str, error: str, engine: str) -> Problem:
    """Return the warning for what torch.compile said on a device."""
    cause, line = _cause(error)
    remedies = REMEDIES[cause.need]
    message = f"{subject}: torch.compile fails: {cause.words} ({last_words(line, limit=300)})"
    return problem("compile_broken", message, remedies.get(engine) or remedies[""])
