"""Which of the caller's variables reach their program, and those by which the launcher instructs its scripts in the container."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from .._node.view import SYSTEM

PACKAGES = "TORCHYARD_PACKAGES"  # the folder of the extra packages, which need not exist
COMMANDS = "TORCHYARD_COMMANDS"  # where their commands get scripts for the host
RELEASE = "TORCHYARD_RELEASE"  # the folder of the release that runs
LAUNCHERS = "TORCHYARD_LAUNCHERS"  # the folder that takes an environment's place at the front of PATH
VENV = "TORCHYARD_VENV"  # the user's active one
PYTHONPATH = "TORCHYARD_PYTHONPATH"  # the user's, which goes before the image's own and does not replace it
UMASK = "TORCHYARD_UMASK"  # the caller's, which an engine does not pass on
IN_JOB = "TORCHYARD_IN_JOB"  # set if a scheduler may signal all of Apptainer's processes at once
SCONTROL = "TORCHYARD_SCONTROL"  # the abstract socket at which the job helper runs the host's scontrol
STAND_INS = "/.torchyard-host"  # where the script that speaks to it is mounted

# make docs writes these two from the vendors, which would take too long to import at every start.
TOOLKITS = "CUDA|CUDNN|NCCL_ROOT|ROCM|HIP"
SELECTORS = "GPU_DEVICE_ORDINAL|HLS_MODULE_ID"
# These describe the host, or are set for the container in another way. In an image they would be wrong.
OF_THE_HOST = re.compile(
    r"PATH|LD_\w+|HOME|container|(OLD)?PWD|SHELL|SHLVL|_|(BASH_)?ENV|PS[0-4]|PROMPT_COMMAND|IFS|E?UID|GID|PPID|OPTIND"  # the shell
    r"|LANG(UAGE)?|LC_\w+|LOCPATH|GCONV_PATH|TERMINFO\w*|MANPATH|INFOPATH|XDG_(DATA|CONFIG)_DIRS"  # the system's own data
    r"|MODULE(PATH\w*|SHOME|S_\w+)|LOADEDMODULES|_LMFILES_|_*LMOD_\w+|_ModuleTable\w+|__MODULES_\w+|EB(ROOT|VERSION|DEVEL)\w+"  # modules
    r"|PYTHON(HOME|PATH|USERBASE|NOUSERSITE|EXECUTABLE)|VIRTUAL_ENV\w*|_*(CONDA|MAMBA|CE)_\w+"  # the host's Pythons
    r"|CC|CXX|FC|F77|F90|(C|CPP|CXX|LD)FLAGS|CPATH|\w+_INCLUDE_PATH|(\w+_)?LIBRARY_PATH|PKG_CONFIG_PATH|CMAKE_PREFIX_PATH"  # its compilers
    rf"|({TOOLKITS}|MPI|JAVA)_(HOME|PATH|ROOT|DIR|VERSION)|MKLROOT|OPAL_PREFIX|FI_PROVIDER_PATH"  # its toolkits
    rf"|\w+_VISIBLE_(DEVICES|MODULES)|{SELECTORS}"  # grants.py chooses the devices
    r"|(APPTAINER|SINGULARITY|SUDO_|TORCHYARD_)\w*|SLURM_JWT"
)
# These name certificates. The system's own are not in the image at that path.
CERTIFICATES = re.compile(r"SSL_CERT_(FILE|DIR)|\w+_CA_BUNDLE")


def users_own(environ: Mapping[str, str]) -> list[str]:
    """Return the names of the variables that go into an image: all but those that describe the host."""
    names = []
    for name, value in environ.items():
        if not (name.isascii() and name.isidentifier()) or OF_THE_HOST.fullmatch(name):
            continue
        if not (CERTIFICATES.fullmatch(name) and SYSTEM.fullmatch(value)):
            names.append(name)
    return sorted(names)


def is_in_a_job(environ: Mapping[str, str]) -> bool:
    return any(name in environ for name in ("SLURM_JOB_ID", "JOB_ID", "PBS_JOBID", "LSB_JOBID"))


def _drop_folders(environ: dict[str, str], variable: str, unwanted: str) -> None:
    if variable in environ:
        folders = environ[variable].split(os.pathsep)
        environ[variable] = os.pathsep.join(folder for folder in folders if not re.fullmatch(unwanted, folder))


def forget_outer_start(environ: dict[str, str], hub: str, commands: str) -> None:
    """Remove from the caller's variables what leads back to a launcher, and what an earlier one has set.

    A program in an environment starts "python" through the launcher again, perhaps for another version.
    """
    for name in (PACKAGES, COMMANDS, RELEASE, LAUNCHERS, VENV, PYTHONPATH, IN_JOB, SCONTROL):
        environ.pop(name, None)
    if environ.get("VIRTUAL_ENV", "").startswith(f"{hub}/envs/"):
        del environ["VIRTUAL_ENV"]
    of_packages = rf"{re.escape(os.path.dirname(commands))}/[0-9a-f]{{12}}/bin"
    _drop_folders(environ, "PATH", rf"{re.escape(hub)}/(releases|envs)/[^/]+/bin|{re.escape(commands)}|{of_packages}")
    _drop_folders(environ, "PYTHONPATH", r".*/[0-9a-f]{12}/container/startup")
