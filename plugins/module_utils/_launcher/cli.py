"""pytorch-run: a command in the node's verified image, with the flags that were verified."""

from __future__ import annotations

import os
import shlex
import signal
import sys
from typing import NoReturn

from .._engines.base import Container, Mount
from .._engines.known import engine_of
from .._node import state as node_state
from .._node.command import as_it_is_now, scripts_inside
from .._problems import Failure
from .._system import caller
from .._system.caller import Caller
from .._types import Deployment, Membership
from . import arguments, extras, grants, starting, versions
from .arguments import Options


def _container(options: Options, active: Deployment, who: Caller, scripts_folder: str) -> Container:
    """Describe the container: the caller's folders and job, and the command that the options ask for."""
    packages = extras.folder(active["image"], who, os.environ)
    env: dict[str, str | None] = {}
    mounts = []

    if options.install:
        command = extras.command(packages, options.install, scripts_inside(active, scripts_folder))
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

    container = starting.callers_container(active, command, who, scripts_folder)
    mounted = {target for _source, target, _read_only in container.mounts}
    container.mounts = [*container.mounts, *(mount for mount in mounts if mount.target not in mounted)]
    container.env = {**container.env, **env, **options.env}
    container.stdin = caller.has_input()
    container.terminal = container.stdin and os.isatty(0) and os.isatty(1)
    return container


def _exec(argv: list[str]) -> NoReturn:
    """Replace this process by the engine's."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(argv[0], argv)
    except OSError as error:
        raise Failure("engine_missing", f"{argv[0]}: {error.strerror}") from error


def launch(options: Options, scripts_folder: str, active: Deployment, membership: Membership | None = None) -> int:
    """Run what the options ask for. Only --dry-run and --check return, with their exit status."""
    active = as_it_is_now(active)
    if options.check:
        from . import check  # only here, since pytorch-run compiles all that it imports at every start

        return check.run(options, active, membership, scripts_folder)

    engine, who = engine_of(active["engine"]), Caller.current(os.environ)
    spec = grants.narrowed(active["spec"], [] if options.install else grants.granted(active["spec"], os.environ))
    container = _container(options, active, who, scripts_folder)
    argv = engine.run_argv(who.adapt(spec), container)
    if options.dry_run:
        sys.stdout.write(f"{shlex.join(argv)}\n")
        return 0

    if engine.uses_hub:
        who.become()
    os.environ.update(starting.engine_variables(engine, spec, container))
    if options.install:
        extras.create(extras.folder(active["image"], who, os.environ), who)
    _exec(argv)


def _membership() -> Membership | None:
    """Return what the node's cluster asks of its checks. A release in the hub works without the node's state too."""
    try:
        return node_state.load()["membership"]
    except Failure:
        return None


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
        if options.list_versions:
            from . import listing

            sys.stdout.writelines(f"{line}\n" for line in listing.lines(release_folder))
            return 0
        chosen = versions.choose(release_folder, options.use)
        return launch(options, scripts_folder, chosen.deployment, _membership() if options.check else None)
    except Failure as failure:
        if options.json:
            from . import check

            check.print_failure(options, failure.problem)
        sys.stderr.write(f"pytorch-run: {failure}. {failure.problem['remedy']}\n")
        return arguments.OWN_FAILURE
