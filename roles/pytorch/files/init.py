"""Process 1 of a pytorch-run container: runs a command, passes signals to it, and exits with its status.

The kernel drops signals that process 1 has no handler for, so a bare "python train.py" would ignore the scheduler's
SIGTERM. The engines' own --init needs a helper that nodes often lack.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import sys

FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH}
MOST_OPEN_FILES = 1 << 20  # Some programs close every possible one when they start.


def add_packages() -> None:
    """Put the packages from pytorch-run --install on PYTHONPATH and PATH, whose values only the container knows."""
    folder = os.environ.pop("TORCHYARD_PACKAGES", None)
    if folder:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [f"{folder}/site", os.environ.get("PYTHONPATH")]))
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), f"{folder}/bin"])


def allow_open_files() -> None:
    """Raise the soft limit on open files. Docker 29 and containerd 2 leave it at 1,024, and each shared tensor takes one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_OPEN_FILES)), hard))


def take_terminal() -> None:
    """Move to a process group of our own, and give it the terminal.

    In process 1's group, the command would get Ctrl-C twice: from the terminal, and passed on.
    """
    os.setpgid(0, 0)
    if os.isatty(0):
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        with contextlib.suppress(OSError):
            os.tcsetpgrp(0, os.getpid())


def exec_command(command: list[str]) -> None:
    """Replace this process by the command. If that fails, exit with the status that a shell would give."""
    for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):  # undo Python's own settings
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"pytorch-run: {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def reap(child: int) -> int | None:
    """Collect all processes that have ended, orphans too. Returns child's exit status once it is among them."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == child:
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def main(command: list[str]) -> int:
    add_packages()
    allow_open_files()
    if os.getpid() != 1:  # Apptainer and environments have no process namespace, and need no init.
        exec_command(command)
    watched = {*FORWARDED, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    child = os.fork()
    if child == 0:
        take_terminal()
        exec_command(command)
    while True:
        number = signal.sigwait(watched)
        if number != signal.SIGCHLD:
            os.kill(child, number)
            continue
        status = reap(child)
        if status is not None:
            return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
