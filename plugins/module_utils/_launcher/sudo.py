"""Makes "sudo pytorch-run" change nothing but the right to use the engine.

The caller's variables go to their command. Root gets none of them: not in its own process, not in the engine's, and not in the
container's description, which the vendors' hooks read as root.
"""

from __future__ import annotations

import os
import pwd
import signal
from dataclasses import replace

from .._engines.base import Container
from .._system.caller import Caller

ROOTS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SET_BY_SUDO = ("PATH", "HOME", "USER", "LOGNAME", "USERNAME", "SHELL", "MAIL")
PREFIX = "TORCHYARD_SET_"  # init.py gives such a variable its own name
PR_SET_PDEATHSIG = 1


def _of_process(pid: int, name: str) -> str:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as stream:
            return os.fsdecode(stream.read())
    except OSError:
        return ""


def _is_sudo(pid: int) -> bool:
    return _of_process(pid, "comm").strip() in ("sudo", "sudo-rs")


def _field(pid: int, name: str) -> str:
    return _of_process(pid, "status").partition(f"\n{name}:")[2].partition("\n")[0].strip()


def _variables_of(pid: int) -> dict[str, str]:
    entries = (entry.partition("=") for entry in _of_process(pid, "environ").split("\0"))
    return {name: value for name, equals, value in entries if equals}


def _sudo_process() -> int | None:
    """Return the sudo that we descend from, through a site's wrapper or a shell if need be. It still has the caller's variables."""
    pid = os.getppid()
    while not _is_sudo(pid):
        theirs = _variables_of(pid)
        if any(theirs.get(name) != os.environ.get(name) for name in ("SUDO_UID", "SUDO_COMMAND")):
            return None
        pid = int(_field(pid, "PPid") or 0)
    return pid


def parent() -> int | None:
    """Return this process's parent, if that is sudo."""
    return os.getppid() if _is_sudo(os.getppid()) else None


def end_with_sudo() -> None:
    """Have the kernel kill this process, and the engine that it becomes, if sudo is killed. A later change of user would undo that."""
    if parent():
        import ctypes  # only here, since it is slow to load

        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


def _callers_umask(sudo: int) -> int:
    """sudo adds 022 to it, for the command and for itself."""
    while _is_sudo(sudo):
        sudo = int(_field(sudo, "PPid") or 0)
    return int(_field(sudo, "Umask") or "022", 8)


def caller() -> Caller:
    """Return the user who has called us, with their variables. Under sudo, take those out of this process."""
    who = Caller.current(os.environ)
    who = replace(who, umask=int(_field(os.getpid(), "Umask") or "022", 8))
    if not who.is_served_by_root:
        return who
    sudo = _sudo_process()
    kept = {name: value for name, value in os.environ.items() if name not in SET_BY_SUDO and not name.startswith("SUDO_")}
    environ = {"PATH": ROOTS_PATH, **who.login_env, **(_variables_of(sudo) if sudo else {}), **kept}
    umask = _callers_umask(sudo) if sudo else who.umask
    os.environ.clear()
    os.environ.update(PATH=ROOTS_PATH, HOME=pwd.getpwuid(0).pw_dir)
    os.umask(0o022)
    return replace(who, home=environ["HOME"] if os.path.isabs(environ["HOME"]) else who.home, environ=environ, umask=umask)


def give_up(who: Caller) -> None:
    """Go on as if there had been no sudo, for what needs no root."""
    if who.is_served_by_root:
        who.become()
        os.umask(who.umask)
        os.environ.clear()
        os.environ.update({name: value for name, value in who.environ.items() if name})


def shield(container: Container, who: Caller) -> dict[str, str]:
    """Give the container's variables names that mean nothing to the engine and its hooks. Return those that the engine must pass on."""
    passed = {f"{PREFIX}{name}": who.environ[name] for name, value in container.env.items() if value is None and name in who.environ}
    given = {f"{PREFIX}{name}": value for name, value in container.env.items() if value is not None}
    container.env = {**given, **dict.fromkeys(passed)}
    return passed
