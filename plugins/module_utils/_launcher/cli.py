"""pytorch-run: a command in the node's verified image, with the flags that were verified."""

from __future__ import annotations

import argparse
import os
import shlex
import signal
import sys
from pathlib import Path

from .._engines.base import Container
from .._engines.known import engine_of
from .._node import state as node_state
from .._problems import Failure
from .._system import caller, probing, process
from .._system.numbers import Record
from . import check, extras, grants, release

OWN_FAILURE = 125  # as with docker run, so that it cannot be taken for the command's 1 or 2


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog="pytorch-run",
        usage="%(prog)s [-h] [--dry-run] [-e NAME[=VALUE]] [--check | --install PACKAGE ... | COMMAND ...]",
        description="Run a command, or a Python prompt, in this node's verified PyTorch image. The working directory is mounted, "
        "and the container gets the devices that the scheduler granted.",
        epilog=f"The exit status is the command's, or {OWN_FAILURE} if pytorch-run itself fails. Example: pytorch-run python train.py",
        allow_abbrev=False,
    )
    made.add_argument("--check", action="store_true", help="test the granted devices and show versions and rates")
    made.add_argument("--install", nargs=argparse.REMAINDER, help="add packages for yourself, outside the image; takes pip's arguments")
    made.add_argument("--dry-run", action="store_true", help="print the engine's command instead of running it")
    made.add_argument("-e", "--env", action="append", default=[], metavar="NAME[=VALUE]", help="set a variable, or pass yours on")
    made.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="what to run; python3 if left out")
    return made


def _container(active: Record, who: caller.Caller, files: str) -> Container:
    """With the caller's folders and job, and no command yet."""
    try:
        here = os.getcwd()
    except OSError as error:
        raise Failure("bad_setting", f"The working directory cannot be used: {error.strerror}", "Change to another.") from error
    # A site's folder may be absent on some nodes. The engine would create it, as root.
    mounts = {bind["target"]: (bind["source"], bind["read_only"]) for bind in active["binds"] if os.path.exists(bind["source"])}
    # Inside a folder that the site offers read-only, the working directory stays so.
    locked = any(read_only and f"{here}/".startswith(f"{source}/") for source, read_only in mounts.values())
    mounts.update({caller.place_of(here): (here, locked), probing.MOUNT: (files, True)})
    as_guest = {} if engine_of(active["engine"]).uses_hub else who.env
    return Container(
        active["image"]["local_reference"],
        [],
        mounts=[(source, target, read_only) for target, (source, read_only) in mounts.items()],
        env={"PYTHONNOUSERSITE": "1", **as_guest, **dict.fromkeys(caller.job_variables(os.environ))},
        workdir=caller.place_of(here),
        user=who.user,
        host_network=True,
    )


def prepare(options: argparse.Namespace, active: Record, spec: Record, who: caller.Caller, files: str) -> Container:
    container, scripts = _container(active, who, files), engine_of(active["engine"]).place(files, probing.MOUNT)
    packages, env, folders = extras.folder(active["image"], who, os.environ), dict(container.env), []
    if options.check:
        command = check.command(spec, scripts)
    elif options.install:
        command = extras.command(packages, options.install, scripts)
        env.update(extras.pip_env(active, os.environ))
        wheels = env.get("PIP_FIND_LINKS") or os.environ.get("PIP_FIND_LINKS", "")
        folders = [(packages, False), *[(wheels, True)] * (os.path.isabs(wheels) and os.path.isdir(wheels))]
    else:
        command = options.command or ["python3"]
        if os.path.isdir(packages):
            env["TORCHYARD_PACKAGES"], folders = packages, [(packages, True)]
    env.update({name: value if equals else None for name, equals, value in (word.partition("=") for word in options.env)})
    taken = [target for _source, target, _read_only in container.mounts]
    container.mounts = [*container.mounts, *((path, path, read_only) for path, read_only in folders if path not in taken)]
    container.command, container.env = ["python3", "-I", "-S", f"{scripts}/init.py", *command], env
    container.stdin = not options.check and caller.has_input()
    container.terminal = container.stdin and os.isatty(0) and os.isatty(1)
    return container


def launch(options: argparse.Namespace, files: str, active: Record | None) -> int:
    if not active:
        raise Failure("not_deployed", "This node has no active image")
    engine, who = engine_of(active["engine"]), caller.Caller.current(os.environ)
    spec = grants.narrowed(active["spec"], [] if options.install else grants.granted(active["spec"], os.environ))
    spec = check.testable(spec) if options.check else spec
    container = prepare(options, active, spec, who, files)
    argv = engine.run_argv(who.adapt(spec), container)
    if options.dry_run:
        sys.stdout.write(f"{shlex.join(argv)}\n")
        return 0
    if not engine.may_run():
        raise Failure("device_permission", f"You may not use this node's {engine.name}", "Use sudo if you have it, or ask the admin.")
    if engine.uses_hub:
        who.become()
        if not engine.image_id(container.image):
            raise Failure("hub_unshared", f"{container.image} is gone, or is out of your reach on this host", "Tell the admin.")
    else:
        os.environ["PATH"] = process.search_path(*spec["path"])
    if options.install:
        extras.create(extras.folder(active["image"], who, os.environ), who)
    os.environ.update(engine.run_env(container, os.environ))
    if options.check:
        return check.run(argv, active, spec)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        raise Failure("engine_missing", f"{argv[0]}: {error.strerror}") from error


def main(files: str, release_folder: str | None = None) -> int:
    """files is the folder of the scripts that run inside the container.

    In a release of the hub, an environment's programs are links to this launcher, and it runs the one that it was called as.
    """
    called_as = os.path.basename(sys.argv[0])
    is_link = release_folder and called_as != "pytorch-run"
    options = parser().parse_args(["--", called_as, *sys.argv[1:]] if is_link else None)
    options.command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if options.check and (options.command or options.install is not None):
        parser().error("--check takes no command")
    if options.install == []:
        parser().error("--install needs a package")
    try:
        return launch(options, files, release.deployment(Path(release_folder)) if release_folder else node_state.load()["active"])
    except Failure as failure:
        sys.stderr.write(f"pytorch-run: {failure}. {failure.problem['remedy']}\n")
        return OWN_FAILURE
