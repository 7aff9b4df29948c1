"""pytorch-run: a command in the node's verified image, with the flags that were verified."""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import sys

from .. import _command, _probing
from .._engines.base import Container
from .._engines.known import engine_of
from .._node import state as node_state
from .._problems import Failure
from .._records import Record
from . import caller, check, grants

OWN_FAILURE = 125  # as with docker run, so that it cannot be taken for the command's 1 or 2


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog="pytorch-run",
        usage="%(prog)s [-h] [--check] [--dry-run] [-e NAME[=VALUE]] [COMMAND ...]",
        description="Run a command, or a Python prompt, in this node's verified PyTorch image. The working directory is mounted, "
        "and the container gets the devices that the scheduler granted.",
        epilog=f"The exit status is the command's, or {OWN_FAILURE} if pytorch-run itself fails. Example: pytorch-run python train.py",
        allow_abbrev=False,
    )
    made.add_argument("--check", action="store_true", help="test the granted devices and show versions and rates")
    made.add_argument("--dry-run", action="store_true", help="print the engine's command instead of running it")
    made.add_argument("-e", "--env", action="append", default=[], metavar="NAME[=VALUE]", help="set a variable, or pass yours on")
    made.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="what to run; python3 if left out")
    return made


def engine_argv(active: Record, spec: Record, command: list[str], variables: list[str], files: str, interactive: bool = True) -> list[str]:
    who = caller.Caller.current(os.environ)
    try:
        here = os.getcwd()
    except OSError as error:
        raise Failure("bad_setting", f"The working directory cannot be used: {error.strerror}", "Change to another.") from error
    # A site's folder may be absent on some nodes. The engine would create it, as root.
    mounts = {bind["target"]: (bind["source"], bind["read_only"]) for bind in active["binds"] if os.path.exists(bind["source"])}
    # Inside a folder that the site offers read-only, the working directory stays so.
    locked = any(read_only and f"{here}/".startswith(f"{source}/") for source, read_only in mounts.values())
    mounts.update({caller.place_of(here): (here, locked), _probing.MOUNT: (files, True)})
    given = {name: value if equals else None for name, equals, value in (word.partition("=") for word in variables)}
    container = Container(
        active["image"]["local_reference"],
        ["python3", "-I", "-S", f"{_probing.MOUNT}/init.py", *command],
        mounts=[(source, target, read_only) for target, (source, read_only) in mounts.items()],
        env={"PYTHONNOUSERSITE": "1", **who.env, **dict.fromkeys(caller.job_variables(os.environ)), **given},
        workdir=caller.place_of(here),
        user=who.user,
        host_network=True,
        stdin=interactive,
        terminal=interactive and os.isatty(0) and os.isatty(1),
    )
    return engine_of(active["engine"]).run_argv(who.adapt(spec), container)


def launch(options: argparse.Namespace, files: str) -> int:
    active = node_state.load()["active"]
    if not active:
        raise Failure("not_deployed", "This node has no active image")
    spec = grants.narrowed(active["spec"], grants.granted(active["spec"], os.environ))
    if options.check:
        spec = check.testable(spec)
        argv = engine_argv(active, spec, check.command(spec), options.env, files, interactive=False)
    else:
        argv = engine_argv(active, spec, options.command or ["python3"], options.env, files)
    if options.dry_run:
        sys.stdout.write(f"{shlex.join(argv)}\n")
        return 0
    engine = engine_of(active["engine"])
    if not engine.may_run():
        raise Failure("device_permission", f"You may not use this node's {engine.name}", "Use sudo if you have it, or ask the admin.")
    os.environ["PATH"] = _command.search_path(*spec["path"])
    if options.check:
        return check.run(argv, active, spec)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        raise Failure("engine_missing", f"{argv[0]}: {error.strerror}") from error


def main(files: str) -> int:
    """files is the folder of the scripts that run inside the container."""
    options = parser().parse_args()
    options.command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if options.check and options.command:
        parser().error("--check takes no command")
    try:
        return launch(options, files)
    except Failure as failure:
        sys.stderr.write(f"pytorch-run: {failure}. {failure.problem['remedy']}\n")
        return OWN_FAILURE
