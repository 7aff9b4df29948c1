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
from .numbers import Record

# Mounting one of these in its own place would hide part of the image.
IMAGE_FOLDERS = re.compile(
    r"/|/(opt|var|run)|/(usr|etc|bin|sbin|lib\w*|proc|sys|dev(?!/shm))(/.*)?|/opt/(conda|venv|rocm[^/]*|nvidia|hpcx|habanalabs|pytorch)(/.*)?",
    re.DOTALL,
)
PASSED_ON = re.compile(
    r"SLURM_(?!JWT)\w+|SGE_TASK_ID|JOB_ID|NSLOTS|(LOCAL_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)|OMP_NUM_THREADS|(NCCL|GLOO)_\w+|TERM"
)


@dataclass(frozen=True)
class Caller:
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
            raise Failure("bad_setting", f"This node has no user {name!r}") from error
        return cls(entry.pw_uid, entry.pw_gid, tuple(os.getgrouplist(name, entry.pw_gid)), name, entry.pw_dir)

    @classmethod
    def current(cls, environ: Mapping[str, str]) -> Caller:
        """Under sudo it is the user who called sudo, so that results are not left owned by root."""
        if os.geteuid() == 0 and environ.get("SUDO_UID", "0") != "0":
            return replace(cls.named(environ["SUDO_USER"]), gid=int(environ["SUDO_GID"]))
        try:
            name = pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            name = str(os.getuid())
        return cls(os.getuid(), os.getgid(), tuple(os.getgroups()), name, os.path.expanduser("~"))

    def adapt(self, spec: Record) -> Record:
        return {**spec, "groups": sorted({*spec["groups"], *self.groups} - {self.gid})} if self.uid else spec

    @property
    def user(self) -> str | None:
        return f"{self.uid}:{self.gid}" if self.uid else None

    @property
    def env(self) -> dict[str, str]:
        """The image does not know this user, and torch asks for a name and a home to keep caches in."""
        return {"USER": self.name, "HOME": "/tmp"} if self.uid else {}

    @property
    def login_env(self) -> dict[str, str]:
        return {"USER": self.name, "LOGNAME": self.name, "HOME": self.home}

    def become(self) -> None:
        """Give up what sudo gave, for good."""
        if os.geteuid() != self.uid:
            os.setgroups(self.groups)
            os.setgid(self.gid)
            os.setuid(self.uid)
            os.environ.update(self.login_env)


def has_input(descriptor: int = 0) -> bool:
    """False if it is at its end already, as in a batch job. nerdctl misses an end that comes before the container, which then waits."""
    try:
        status = os.fstat(descriptor)
        if stat.S_ISCHR(status.st_mode):
            return status.st_rdev != os.stat(os.devnull).st_rdev
        if stat.S_ISREG(status.st_mode):
            return bool(os.pread(descriptor, 1, os.lseek(descriptor, 0, os.SEEK_CUR)))
        return not select.select([descriptor], [], [], 0)[0] or any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
    except OSError:  # closed, or open only for writing, as nohup leaves it
        return False


def place_of(folder: str) -> str:
    return "/workspace" if IMAGE_FOLDERS.fullmatch(folder) else folder


def job_variables(environ: Mapping[str, str]) -> list[str]:
    return sorted(name for name in environ if PASSED_ON.fullmatch(name))
