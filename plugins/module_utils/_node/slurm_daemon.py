"""Finds Slurm's commands and their configuration from the running slurmd.

Sites keep Slurm under /opt or on a share, and set PATH and SLURM_CONF in a login script, which sudo and Ansible skip.
"""

from __future__ import annotations

import os
import re
import shutil

from .._system import process
from .._system.host import Host

# Where a slurmd that fetches its configuration links its copy. Source: Slurm's src/common/read_config.c.
FETCHED_CONFIG = "/run/slurm/conf/slurm.conf"
PROGRAMS = ("slurmd", "slurmd-wlm")  # The second is Debian's name.


def pids(host: Host) -> list[str]:
    """Return the processes that call themselves slurmd."""
    return [pid for pid in host.names("/proc", "[0-9]+") if host.read(f"/proc/{pid}/comm") == "slurmd"]


def _program(host: Host, pid: str) -> str:
    """Return the file that a process runs. The kernel marks one that an upgrade has replaced."""
    return host.link(f"/proc/{pid}/exe").removesuffix(" (deleted)")


def _is_trusted(host: Host, pid: str) -> bool:
    """Tell whether root started this process, from a file with one of its names, in a folder that is the same for us.

    We run what lies beside it as root. Anybody can give a process that name, and a container's paths are not ours.
    """
    program = _program(host, pid)
    is_roots = re.search(r"^Uid:\s+0\s+0\s", host.read(f"/proc/{pid}/status"), re.MULTILINE)
    if not is_roots or os.path.basename(program) not in PROGRAMS:
        return False
    folder = os.path.dirname(program)
    try:
        return os.path.samefile(host.path(f"/proc/{pid}/root{folder}"), host.path(folder))
    except OSError:
        return False


def _trusted_pid(host: Host) -> str | None:
    return next((pid for pid in pids(host) if _is_trusted(host, pid)), None)


def _value_of(letter: str, arguments: list[str]) -> str | None:
    """Return the last value of one of slurmd's short flags."""
    value = None
    for argument, following in zip(arguments, [*arguments[1:], ""]):
        flag = re.fullmatch(rf"-[bcDMsvZ]*{letter}(.*)", argument, re.DOTALL)  # It may end a group of flags without values.
        if flag:
            value = flag[1] or following
    return value


def given_name(host: Host) -> str | None:
    """Return the name that the running slurmd was given for its node with -N, if any."""
    pid = _trusted_pid(host)
    return _value_of("N", host.read(f"/proc/{pid}/cmdline").split("\0")[1:]) if pid else None


def named_config(arguments: list[str], environment: list[str]) -> str | None:
    """Return the configuration file that slurmd's arguments or environment name, in slurmd's own order of preference."""
    if any(argument.partition("=")[0] == "--conf-server" for argument in arguments):
        return FETCHED_CONFIG
    inherited = [entry.partition("=")[2] for entry in environment if entry.startswith("SLURM_CONF=")]
    return _value_of("f", arguments) or (inherited[0] if inherited else None)


def _config(host: Host, pid: str) -> str | None:
    """Return slurmd's configuration file, if it names one that exists. Slurm's commands wait a minute for one that does not."""
    arguments, environment = (host.read(f"/proc/{pid}/{name}").split("\0") for name in ("cmdline", "environ"))
    named = named_config(arguments[1:], environment)
    return named if named and os.path.isabs(named) and host.exists(named) else None


def _installed_with(host: Host, pid: str, name: str) -> str | None:
    """Return the command that was installed with this slurmd: in bin beside its sbin, or in its own folder."""
    folder = os.path.dirname(_program(host, pid))
    for candidate in (os.path.join(os.path.dirname(folder), "bin", name), os.path.join(folder, name)):
        found = shutil.which(str(host.path(candidate)))
        if found:
            return found
    return None


def command(host: Host, name: str) -> list[str]:
    """Return the start of a command line for one of Slurm's commands. It is the bare name if nothing more is known.

    Our own PATH and SLURM_CONF come first, since an admin who sets them means them.
    """
    pid = _trusted_pid(host)
    if not pid:
        return [name]
    program = process.which(name) or _installed_with(host, pid, name)
    if not program:
        return [name]
    config = None if os.environ.get("SLURM_CONF") else _config(host, pid)
    return ["env", f"SLURM_CONF={config}", program] if config else [program]
