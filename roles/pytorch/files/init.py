"""The first process of a pytorch-run container: runs a command, passes signals to it, and exits with its status.

The kernel drops signals that process 1 has no handler for, so a bare "python train.py" would ignore the scheduler's
SIGTERM. The engines' own --init needs a helper that nodes often lack.
"""

from __future__ import annotations

# This runs before every command. signal, threading and contextlib would take longer to import than all the rest.
import _thread
import os
import resource
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
else:
    import _signal as signal

sys.dont_write_bytecode = True
sys.path.append(os.path.dirname(__file__))  # which -I leaves out
import search_paths  # noqa: E402

FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH}
WATCHED = {*FORWARDED, signal.SIGALRM, signal.SIGXCPU, signal.SIGCHLD}
SWEEP_SECONDS = 0.25  # for a scheduler to signal all of a job's processes
ECHO_SECONDS = 1.0  # for Apptainer to pass its copy on
PR_SET_PDEATHSIG = 1
MOST_OPEN_FILES = 1 << 20  # Some programs close every possible one when they start.
LIFELINE = "/.torchyard-lifeline"  # a named pipe that the launcher holds open; see _launcher/tether.py
OUTPUT = "/.torchyard-output"  # a socket that sends the launcher's stdout and stderr; see _launcher/direct_output.py
LAST_SECONDS = 3  # for a command whose launcher has gone
SHIELDED = "TORCHYARD_SET_"  # starts the name of each variable under sudo; see _launcher/sudo.py


def attempt(action: Callable[..., object], *arguments: object) -> None:
    """Do something that may fail without harm, as signalling a process that has just ended does."""
    try:
        action(*arguments)
    except (OSError, ValueError):
        return


def take_launchers_output() -> None:
    """Replace our stdout and stderr by the launcher's."""
    import _socket  # socket is slow to load

    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(OUTPUT)
    [(_level, _kind, numbers)] = connection.recvmsg(1, _socket.CMSG_SPACE(8))[1]
    connection.close()
    for ours, received in enumerate(memoryview(numbers).cast("i"), start=1):
        os.dup2(received, ours)
        os.close(received)


def settle_in() -> None:
    """Take on the caller's variables, umask and working directory."""
    for name in [name for name in os.environ if name.startswith(SHIELDED)]:
        os.environ[name[len(SHIELDED) :]] = os.environ.pop(name)
    if "TORCHYARD_UMASK" in os.environ:
        os.umask(int(os.environ.pop("TORCHYARD_UMASK"), 8))
    if "TORCHYARD_WORKDIR" in os.environ:
        os.environ["PWD"] = os.environ.pop("TORCHYARD_WORKDIR")
        try:
            os.chdir(os.environ["PWD"])
        except OSError as error:
            print(f"pytorch-run: the working directory {error.filename}: {error.strerror}", file=sys.stderr)
            sys.exit(search_paths.OWN_FAILURE)


def end_with_launcher(child: int) -> None:
    """Wait until the launcher has gone. Then hang up on the command as a terminal would, and soon kill it."""
    lifeline = os.open(LIFELINE, os.O_RDONLY | os.O_NONBLOCK)  # which returns even if the launcher has gone already
    os.set_blocking(lifeline, True)
    while os.read(lifeline, 1):
        pass
    for number in (signal.SIGHUP, signal.SIGKILL):
        attempt(os.killpg, child, number)
        time.sleep(LAST_SECONDS)


def allow_open_files() -> None:
    """Raise the soft limit on open files. Docker 29 and containerd 2 leave it at 1,024, and each shared tensor takes one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    attempt(resource.setrlimit, resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_OPEN_FILES)), hard))


def take_terminal() -> None:
    """Move to a process group of our own, and give it the terminal.

    In process 1's group, the command would get Ctrl-C twice: from the terminal, and passed on.
    """
    os.setpgid(0, 0)
    if os.isatty(0):
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        attempt(os.tcsetpgrp, 0, os.getpid())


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


def pass_on_unless_shared(requests: int, child: int) -> None:
    """Send child each signal whose number comes through the pipe, unless this process has got that signal too.

    Nobody signals this process alone. So if it has, all processes were signalled, and child has its own.
    """
    shared_at: dict[int, float] = {}
    while request := os.read(requests, 1):
        number = request[0]
        if signal.sigtimedwait([number], SWEEP_SECONDS):
            shared_at[number] = time.monotonic()
        elif number not in shared_at or time.monotonic() - shared_at[number] > ECHO_SECONDS:
            attempt(os.kill, child, number)


def start(command: list[str], prepare: Callable[[], None]) -> int:
    """Start the command as a child, and return its id. From here on, our own signals wait until they are asked for."""
    signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED)
    child = os.fork()
    if child == 0:
        prepare()
        exec_command(command)
    return child


def wait_for(child: int, on_signal: Callable[[int], object]) -> int:
    """Return child's exit status once it has ended."""
    while True:
        number = signal.sigwait(WATCHED)
        if number != signal.SIGCHLD:
            on_signal(number)
            continue
        status = reap(child)
        if status is not None:
            return status


def end_with_parent() -> None:
    """Have the kernel kill this process when its parent ends, as Apptainer does for its own child."""
    import ctypes  # only here, since it is slow to load

    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


def run_in_job(command: list[str]) -> int:
    """Run the command under Apptainer so that it gets each signal once.

    A scheduler signals either Apptainer alone or every process, and Apptainer passes the signal on in both cases.
    """
    child = start(command, end_with_parent)
    reader, writer = os.pipe()
    witness = os.fork()
    if witness == 0:
        os.close(writer)
        pass_on_unless_shared(reader, child)
        os._exit(0)
    status = wait_for(child, lambda number: os.write(writer, bytes([number])))
    attempt(os.kill, witness, signal.SIGKILL)  # It must be gone before Apptainer unmounts the image.
    attempt(os.waitpid, witness, 0)
    return status


def main(command: list[str]) -> int:
    if os.path.exists(OUTPUT):
        attempt(take_launchers_output)  # The socket answers only once.
    settle_in()
    is_in_job, is_tied = os.environ.pop("TORCHYARD_IN_JOB", None), os.path.exists(LIFELINE)
    command = search_paths.prepare(command)
    allow_open_files()
    if os.getpid() == 1 or is_tied:
        child = start(command, take_terminal)
        if is_tied:
            _thread.start_new_thread(end_with_launcher, (child,))
        return wait_for(child, lambda number: os.kill(child, number))
    if not is_in_job:  # Apptainer and environments have no process namespace, and need no init.
        exec_command(command)
    return run_in_job(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
