"""pytorch-run: a command in the node's verified image, with the flags that were verified."""

from __future__ import annotations

import os
import shlex
import signal
import sys
from pathlib import Path
from typing import NoReturn

from .._engines.base import Container, Engine, Mount
from .._engines.known import engine_of
from .._node import state as node_state
from .._node.command import container_for, scripts_inside
from .._problems import Failure
from .._system import caller, process
from .._system.caller import Caller
from .._types import Deployment, LaunchSpec
from . import arguments, check, extras, grants
from .arguments import Options


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        message = f"The working directory cannot be used: {error.strerror}"
        raise Failure("bad_setting", message, "Change to another.") from error


def _container(options: Options, active: Deployment, spec: LaunchSpec, who: Caller, scripts_folder: str) -> Container:
    """Describe the container: the caller's folders and job, and the command that the options ask for."""
    scripts = scripts_inside(active, scripts_folder)
    packages = extras.folder(active["image"], who, os.environ)
    env: dict[str, str | None] = dict.fromkeys(caller.job_variables(os.environ))
    mounts = []

    if options.check:
        command = check.command(spec, scripts)
    elif options.install:
        command = extras.command(packages, options.install, scripts)
        env.update(extras.pip_env(active, os.environ))
        mounts.append(Mount(packages, packages, read_only=False))
        wheels = env.get("PIP_FIND_LINKS") or os.environ.get("PIP_FIND_LINKS", "")
        if os.path.isabs(wheels) and os.path.isdir(wheels):
            mounts.append(Mount(wheels, wheels, read_only=True))
    else:
        command = options.command or ["python3"]
        if os.path.isdir(packages):
            env["TORCHYARD_PACKAGES"] = packages
            mounts.append(Mount(packages, packages, read_only=True))

    container = container_for(active, command, who, _working_directory(), scripts_folder)
    mounted = {target for _source, target, _read_only in container.mounts}
    container.mounts = [*container.mounts, *(mount for mount in mounts if mount.target not in mounted)]
    container.env = {**container.env, **env, **options.env}
    container.stdin = not options.check and caller.has_input()
    container.terminal = container.stdin and os.isatty(0) and os.isatty(1)
    return container


def _granted_spec(options: Options, spec: LaunchSpec) -> LaunchSpec:
    """Return the spec with only the caller's devices. An installation needs none."""
    units = [] if options.install else grants.granted(spec, os.environ)
    narrowed = grants.narrowed(spec, units)
    return check.testable(narrowed) if options.check else narrowed


def _prepare_process(engine: Engine, spec: LaunchSpec, container: Container, who: Caller) -> None:
    """Give this process the user and the PATH that the engine needs, or raise why it cannot run."""
    if not engine.may_run():
        remedy = "Use sudo if you have it, or ask the admin."
        raise Failure("device_permission", f"You may not use this node's {engine.name}", remedy)
    if not engine.uses_hub:
        os.environ["PATH"] = process.search_path(*spec["path"])
        return
    who.become()
    if not engine.image_id(container.image):
        message = f"{container.image} is gone, or is out of your reach on this host"
        raise Failure("hub_unshared", message, "Tell the admin.")


def _exec(argv: list[str]) -> NoReturn:
    """Replace this process by the engine's."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        raise Failure("engine_missing", f"{argv[0]}: {error.strerror}") from error


def launch(options: Options, scripts_folder: str, active: Deployment) -> int:
    """Run what the options ask for. Only --dry-run and --check return, with their exit status."""
    engine = engine_of(active["engine"])
    who = Caller.current(os.environ)
    spec = _granted_spec(options, active["spec"])
    container = _container(options, active, spec, who, scripts_folder)
    argv = engine.run_argv(who.adapt(spec), container)
    if options.dry_run:
        sys.stdout.write(f"{shlex.join(argv)}\n")
        return 0

    _prepare_process(engine, spec, container, who)
    if options.install:
        extras.create(extras.folder(active["image"], who, os.environ), who)
    os.environ.update(engine.run_env(container, os.environ))
    if options.check:
        return check.run(argv, active, spec)
    _exec(argv)


def _deployment(release_folder: str | None) -> Deployment:
    if release_folder:
        # Imported only here, since pytorch-run compiles all that it imports at every start.
        from . import release

        return release.deployment(Path(release_folder))
    active = node_state.load()["active"]
    if not active:
        raise Failure("not_deployed", "This node has no active image")
    return active


def main(scripts_folder: str, release_folder: str | None = None) -> int:
    """Run pytorch-run. scripts_folder has the scripts that run inside the container.

    In a release of the hub, an environment's programs are links to this launcher, and it runs the one that it was
    called as.
    """
    called_as = os.path.basename(sys.argv[0])
    words = sys.argv[1:]
    if release_folder and called_as != "pytorch-run":
        words = ["--", called_as, *words]
    options = arguments.parse(words)
    try:
        return launch(options, scripts_folder, _deployment(release_folder))
    except Failure as failure:
        sys.stderr.write(f"pytorch-run: {failure}. {failure.problem['remedy']}\n")
        return arguments.OWN_FAILURE
