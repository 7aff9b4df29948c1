"""Runs outside commands, always with a timeout.

AnsibleModule.run_command has no timeout, and subprocess.run waits for the child that it kills,
which never ends when the child is stuck in a GPU driver.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._problems import Failure
from .caller import Caller
from .diagnosis import diagnose, last_words

# sudo's secure_path often leaves these out.
EXTRA_PATH = ("/usr/local/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")


def search_path(*more: str) -> str:
    """Return our PATH, followed by the usual system folders and by these."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), *EXTRA_PATH, *more])


def which(name: str) -> str | None:
    return shutil.which(name, path=search_path())


@dataclass(frozen=True)
class Outcome:
    """How a command ended."""

    rc: int | None  # None: it ran out of time
    stdout: str
    stderr: str
    timeout: float = 0
    tool: str = ""  # the program's name, by which its output is diagnosed

    @property
    def ok(self) -> bool:
        return self.rc == 0

    @property
    def output(self) -> str:
        return f"{self.stdout}\n{self.stderr}".strip()

    def require(self, doing: str, fallback: str) -> str:
        """Return stdout, or raise the diagnosed failure. fallback is its code if the output shows no known cause."""
        if self.rc is None:
            raise Failure("timed_out", f"{doing}: no end after {self.timeout:g} s")
        if self.rc:
            raise Failure.of(diagnose(doing, self.output, fallback, self.tool))
        return self.stdout


def why_no_answer(answer: Outcome | None) -> str:
    """Say why a tool gave no answer. None stands for one that is not installed."""
    if not answer:
        return "it is not on PATH"
    return "it timed out" if answer.rc is None else last_words(answer.output, 200) or f"it exited with status {answer.rc}"


class UnknownUser(str):
    """Stands in for the user of a device, where the tool that knows gave no answer. Its text says why."""

    @classmethod
    def of(cls, tool: str, answer: Outcome | None) -> UnknownUser:
        return cls(f"{tool} cannot say ({why_no_answer(answer)})")


def _text(data: bytes | None) -> str:
    return (data or b"").decode("utf-8", "replace")


def run(
    argv: Sequence[str],
    timeout: float,
    env: Mapping[str, str] | None = None,
    *,
    cwd: str | Path | None = None,
    user: int | None = None,
    group: int | None = None,
    extra_groups: Sequence[int] | None = None,
) -> Outcome:
    """Run a command without input, and kill its whole process group if it runs out of time.

    env is added to our own environment. The keyword arguments are Popen's.
    """
    try:
        child = subprocess.Popen(
            argv,
            env={**os.environ, "LC_ALL": "C", "PATH": search_path(), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            cwd=cwd,
            user=user,
            group=group,
            extra_groups=extra_groups,
        )
    except OSError as error:
        return Outcome(127, "", f"{error.filename or argv[0]}: {error.strerror}")
    try:
        stdout, stderr = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired as expired:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGKILL)
            child.wait(0.5)
        return Outcome(None, _text(expired.stdout), _text(expired.stderr), timeout)
    return Outcome(child.returncode, _text(stdout), _text(stderr), tool=os.path.basename(argv[0]))


def run_as(who: Caller | None, argv: Sequence[str], timeout: float, env: Mapping[str, str] | None = None) -> Outcome:
    """Run a command in /, with a user's rights and the variables of their login. None stands for our own."""
    if not who or who.uid == os.getuid():
        return run(argv, timeout, env, cwd="/")
    return run(argv, timeout, {**(env or {}), **who.login_env}, cwd="/", user=who.uid, group=who.gid, extra_groups=who.groups)


def release_descriptors(kept: Collection[int] = ()) -> None:
    """Point our other descriptors at /dev/null, so that nobody who reads a pipe that we inherited waits for us."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {null, *kept}:
        os.dup2(null, descriptor, inheritable=descriptor <= 2)
