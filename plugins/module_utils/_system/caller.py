"""Makes a container feel like the caller's own process: their user, folder and job."""

from __future__ import annotations

import fcntl
import os
import pwd
import re
import select
import stat
import termios
from collections.abc import Mapping
from dataclasses import dataclass, replace

from .._problems import Failure
from .._types import LaunchSpec
from . import process
from .masking import quoted

# Mounting one of these in its own place would hide part of the image.
IMAGE_FOLDERS = re.compile(
    r"/|/(opt|var|run)|/(usr|etc|bin|sbin|lib\w*|proc|sys|dev(?!/shm))(/.*)?"
    r"|/opt/(conda|venv|rocm[^/]*|nvidia|hpcx|habanalabs|pytorch)(/.*)?",
    re.DOTALL,
)
# The variables that describe or tune the caller's job, and so go into every container. A SIF gets most others too.
PASSED_ON = re.compile(
    r"SLURM_(?!JWT)\w+|SGE_TASK_ID|JOB_ID|NSLOTS|(LOCAL_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)"
    r"|OMP_NUM_THREADS|(NCCL|GLOO)_\w+|TERM"
    r"|(TORCH_NCCL|UCX)_\w+|FI_(?!PROVIDER_PATH)\w+|PYTORCH_(\w+_)?ALLOC_CONF|MKL_NUM_THREADS|(CUDA|HIP)_LAUNCH_BLOCKING"
)


@dataclass(frozen=True)
class Caller:
    """The user for whom a container runs."""

    uid: int
    gid: int
    groups: tuple[int, ...]
    name: str
    home: str

    @classmethod
    def named(cls, name: str) -> Caller:
        try:
            entry = pwd.getpwnam(name)
        except KeyError as error:
            raise Failure("bad_setting", f"This node has no user {quoted(name)}") from error
        return cls(entry.pw_uid, entry.pw_gid, tuple(os.getgrouplist(name, entry.pw_gid)), name, entry.pw_dir)

    @classmethod
    def current(cls, environ: Mapping[str, str]) -> Caller:
        """Return this process's user, or under sudo the one who called it, so that root does not own the results."""
        if os.geteuid() == 0 and environ.get("SUDO_UID", "0") != "0":
            return replace(cls.named(environ["SUDO_USER"]), gid=int(environ["SUDO_GID"]))
        try:
            name = pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            name = str(os.getuid())
        return cls(os.getuid(), os.getgid(), tuple(os.getgroups()), name, os.path.expanduser("~"))

    def adapt(self, spec: LaunchSpec) -> LaunchSpec:
        """Return the spec with this user's supplementary groups added. Root needs none."""
        if self.uid == 0:
            return spec
        return {**spec, "groups": sorted({*spec["groups"], *self.groups} - {self.gid})}

    @property
    def user(self) -> str | None:
        """The value for an engine's --user, or None for root."""
        return f"{self.uid}:{self.gid}" if self.uid else None

    @property
    def env(self) -> dict[str, str]:
        """A name and a home for use in an image, which does not know this user. torch needs both for its caches."""
        return {"USER": self.name, "HOME": "/tmp"} if self.uid else {}

    @property
    def login_env(self) -> dict[str, str]:
        """The variables that a login would set, for a process that runs on the host itself."""
        return {"USER": self.name, "LOGNAME": self.name, "HOME": self.home}

    def may_read(self, path: str) -> bool:
        """Tell whether this user can reach and read a path, even if this process is root."""
        if os.geteuid() == self.uid:
            return os.access(path, os.R_OK)
        return process.run(["test", "-r", path], 60, cwd="/", user=self.uid, group=self.gid, extra_groups=self.groups).ok

    def become(self) -> None:
        """Switch this process to the user, giving up for good what sudo gave."""
        if os.geteuid() != self.uid:
            os.setgroups(self.groups)
            os.setgid(self.gid)
            os.setuid(self.uid)
            os.environ.update(self.login_env)


def has_input(descriptor: int = 0) -> bool:
    """Return whether input may still come. False if it is at its end already, as in a batch job.

    nerdctl misses an end that comes before the container has started, and the container then waits for ever.
    """
    try:
        status = os.fstat(descriptor)
        if stat.S_ISCHR(status.st_mode):
            return status.st_rdev != os.stat(os.devnull).st_rdev
        if stat.S_ISREG(status.st_mode):
            return bool(os.pread(descriptor, 1, os.lseek(descriptor, 0, os.SEEK_CUR)))
        # A pipe or a socket is at its end if it is readable and yet has no bytes waiting.
        readable = select.select([descriptor], [], [], 0)[0]
        if not readable:
            return True
        return any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
    except OSError:  # closed, or open only for writing, as nohup leaves it
        return False


def place_of(folder: str) -> str:
    """Return where a working directory is mounted: in its own place, unless that would hide part of the image."""
    return "/workspace" if IMAGE_FOLDERS.fullmatch(folder) else folder


def job_variables(environ: Mapping[str, str]) -> list[str]:
    """Return the names of the caller's variables that go into the container."""
    return sorted(name for name in environ if PASSED_ON.fullmatch(name))
