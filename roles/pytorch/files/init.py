"""Process 1 of a pytorch-run container: runs a command, passes signals to it, and exits with its status.

The kernel drops signals that process 1 has no handler for, so a bare "python train.py" would ignore the scheduler's
SIGTERM. The engines' own --init needs a helper that nodes often lack.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys

FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH}


def add_packages() -> None:
    """The user's own, from pytorch-run --install. Only in here are the image's PATH and PYTHONPATH known."""
    if folder := os.environ.pop("TORCHYARD_PACKAGES", None):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [f"{folder}/site", os.environ.get("PYTHONPATH")]))
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), f"{folder}/bin"])


def take_terminal() -> None:
    """Or Ctrl-C would arrive twice."""
    os.setpgid(0, 0)
    if os.isatty(0):
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        with contextlib.suppress(OSError):
            os.tcsetpgrp(0, os.getpid())


def become(command: list[str]) -> None:
    for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):  # undo Python's own settings
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"pytorch-run: {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def main(command: list[str]) -> int:
    add_packages()
    if os.getpid() != 1:  # Apptainer and environments have no process namespace, and need no init.
        become(command)
    watched = {*FORWARDED, signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    child = os.fork()
    if child == 0:
        take_terminal()
        become(command)
    while True:
        number = signal.sigwait(watched)
        if number != signal.SIGCHLD:
            os.kill(child, number)
            continue
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:  # Orphans end up here too.
            if ended[0] == child:
                return 128 + os.WTERMSIG(ended[1]) if os.WIFSIGNALED(ended[1]) else os.WEXITSTATUS(ended[1])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
