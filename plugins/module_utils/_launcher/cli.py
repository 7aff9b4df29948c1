"""pytorch-run: a command in the node's verified image, with the flags that were verified."""

from __future__ import annotations

import os
import shlex
import signal
import sys
from collections.abc import Mapping
from typing import NoReturn

from .._engines.known import engine_of
from .._node import state as node_state
from .._node.command import as_it_is_now
from .._problems import Failure
from .._system.caller import Caller
from .._types import Deployment, Membership, Unit
from . import arguments, extras, grants, hub_release, starting, sudo, users_container, variables, versions
from .arguments import Options
from .chosen import Chosen


def _exec(argv: list[str], env: Mapping[str, str]) -> NoReturn:
    """Replace this process by the engine's."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would keep that.
        signal.signal(number, signal.SIG_DFL)
    sudo.end_with_sudo()
    try:
        os.execve(argv[0], argv, env)
    except OSError as error:
        raise Failure("engine_missing", f"{argv[0]}: {error.strerror}") from error


def _units_to_give(active: Deployment, who: Caller) -> list[Unit]:
    units = grants.granted(active["spec"], who.environ)
    if not os.path.exists(node_state.findings_path()):
        return units
    from . import withholding  # only here, since every import delays every start

    return withholding.without_sick(units, active, who.environ)


def launch(options: Options, scripts_folder: str, chosen: Chosen, who: Caller) -> int:
    """Run the command that the options ask for. Only --dry-run returns."""
    engine = engine_of(chosen.deployment["engine"])
    if engine.uses_hub or chosen.release_folder:  # Root is only for what the node's own state names. The caller can name any hub.
        sudo.give_up(who)
    active = as_it_is_now(chosen.deployment)
    needs_devices = not options.changes_packages and not options.host
    spec = grants.narrowed(active["spec"], _units_to_give(active, who) if needs_devices else [])
    release_folder = hub_release.folder_of(chosen)
    if options.host:
        active = hub_release.with_build_of(options.host, active, release_folder)
    if engine.uses_hub and who.uid == 0 and not options.dry_run:
        from . import as_root  # only here, since every import delays every start

        as_root.require_own_hub(who, active, release_folder)
    packages = extras.folder(active["image"], who)
    start = users_container.Start(options, active, who, scripts_folder, release_folder, packages)
    if engine.uses_hub:
        variables.forget_outer_start(who.environ, start.hub, extras.commands_folder(packages))
    if not options.dry_run:
        starting.require_usable(engine, active["image"]["local_reference"])
    if options.installs and not options.dry_run:
        extras.create(packages, who)

    container = users_container.describe(start)
    if engine.name == "apptainer" and not options.dry_run:
        from . import sif_guard

        sif_guard.tie(container)
    argv, env = starting.command_for(active, spec, container, who, options.dry_run)
    if options.dry_run:
        sys.stdout.write(f"{shlex.join(argv)}\n")
        return 0
    if variables.IN_JOB in container.env:
        from . import job_helper

        job_helper.start(container.env.get(variables.SCONTROL))
    if who.is_served_by_root:
        os.chdir("/")  # The caller must not choose what a relative path means to root.
    _exec(argv, env)


def _membership() -> Membership | None:
    """Return what the node's cluster asks of its checks. A release in the hub works without the node's state too."""
    try:
        return node_state.load()["membership"]
    except Failure:
        return None


def main(scripts_folder: str, release_folder: str | None = None) -> int:
    """Run pytorch-run. scripts_folder has the scripts that run inside the container.

    In a release of the hub, its builds' commands are links to this launcher, and it runs the one that it was
    called as.
    """
    called_as = os.path.basename(sys.argv[0])
    words = sys.argv[1:]
    if release_folder and called_as != "pytorch-run":
        from . import programs

        program = programs.of_the_system(called_as, words, os.path.dirname(os.path.dirname(release_folder)))
        if program:
            _exec([program, *words], os.environ)
        words = ["--", called_as, *words]
    options = arguments.parse(words)
    try:
        who = sudo.caller()
        if options.list_versions:
            from . import listing

            sudo.give_up(who)
            sys.stdout.writelines(f"{line}\n" for line in listing.lines(release_folder))
            return 0
        if options.check:
            from . import check

            with who.acting():  # Under sudo a check goes on as root, so the caller's module and venv have no say.
                chosen = versions.choose(release_folder, options.use, os.environ)
            return check.run(options, as_it_is_now(chosen.deployment), _membership(), scripts_folder, who)
        with who.acting():
            chosen = versions.for_command(release_folder, options, who.environ)
        return launch(options, scripts_folder, chosen, who)
    except Failure as failure:
        if options.json:
            from . import check

            check.print_failure(options, failure.problem)
        sys.stderr.write(f"pytorch-run: {failure}. {failure.problem['remedy']}\n")
        return arguments.OWN_FAILURE
