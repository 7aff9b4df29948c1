"""The user for whom a container runs, and their input."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pwd
import select
import stat
import termios
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from .._problems import Failure
from .._types import LaunchSpec
from .masking import quoted


@dataclass(frozen=True)
class Caller:
    """The user for whom a container runs."""

    uid: int
    gid: int
    groups: tuple[int, ...]
    name: str
    home: str
    environ: dict[str, str] = field(default_factory=dict)  # their variables, which under sudo are not this process's
    umask: int = 0o022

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
        return cls(os.getuid(), os.getgid(), tuple(os.getgroups()), name, os.path.expanduser("~"), dict(environ))

    def adapt(self, spec: LaunchSpec) -> LaunchSpec:
        """Return the spec with this user's supplementary groups added. Root needs none."""
        if self.uid == 0:
            return spec
        return {**spec, "groups": sorted({*spec["groups"], *self.groups} - {self.gid})}

    @property
    def login_env(self) -> dict[str, str]:
        """The variables that a login would set."""
        return {"USER": self.name, "LOGNAME": self.name, "HOME": self.home}

    @property
    def is_served_by_root(self) -> bool:
        """Whether this process has root's rights, and this user has not."""
        return os.geteuid() == 0 and self.uid != 0

    def _take_ids(self, saved_uid: int) -> None:
        os.setgroups(self.groups)
        os.setresgid(self.gid, self.gid, self.gid)
        os.setresuid(self.uid, self.uid, saved_uid)

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """Have this user's rights and no more, for a while. Whatever they can name is opened only so."""
        if not self.is_served_by_root:
            yield
            return
        gids, groups = os.getresgid(), os.getgroups()
        self._take_ids(saved_uid=0)
        try:
            yield
        finally:
            os.setresuid(0, 0, 0)
            os.setresgid(*gids)
            os.setgroups(groups)

    def become(self) -> None:
        """Switch this process to the user, giving up root's rights for good."""
        if self.is_served_by_root:
            self._take_ids(saved_uid=self.uid)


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
