"""Describes the container for a user's command: their packages, venv, variables and folders."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass

from .._engines.apptainer import Apptainer
from .._engines.base import Container, Mount
from .._engines.known import engine_of
from .._node.command import container_for, scripts_inside
from .._node.view import Wish
from .._problems import Failure
from .._system import caller, looking, process
from .._system.caller import Caller
from .._types import Deployment
from . import binds, extras, extras_notice, starting, variables
from .arguments import Options


@dataclass(frozen=True)
class Start:
    """One start of pytorch-run."""

    options: Options
    active: Deployment
    who: Caller
    scripts_folder: str
    release_folder: str | None  # in the hub
    packages: str  # the folder of the user's extra packages for this build

    @property
    def hub(self) -> str:
        return os.path.dirname(os.path.dirname(self.release_folder)) if self.release_folder else self.active["engine"]["store"]


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        message = f"The working directory cannot be used: {error.strerror}"
        raise Failure("bad_setting", message, "Change to another.") from error


def _command(start: Start) -> list[str]:
    options, scripts = start.options, scripts_inside(start.active, start.scripts_folder)
    if options.install:
        return extras.command(start.packages, "install", options.install, scripts)
    if options.uninstall:
        return extras.command(start.packages, "uninstall", ["--yes", *options.uninstall], scripts)
    return options.command or ["python3"]


def _variables(start: Start) -> dict[str, str | None]:
    """Return the caller's variables, and those that instruct our scripts. Any program in the image may start pip."""
    environ = start.who.environ
    env = {**starting.callers_variables(start.active, start.who, start.release_folder), **extras.pip_env(start.active, environ)}
    if environ.get("VIRTUAL_ENV"):
        env[variables.VENV] = environ["VIRTUAL_ENV"]
    if environ.get("PYTHONPATH") and "PYTHONPATH" not in start.options.env:
        environ[variables.PYTHONPATH] = environ["PYTHONPATH"]
        env[variables.PYTHONPATH] = None
    if start.release_folder:
        env[variables.RELEASE] = start.release_folder
    is_environment = not engine_of(start.active["engine"]).mounts_folders
    if start.release_folder and is_environment and not start.options.host:  # The release's launchers would start this host's own build.
        env[variables.LAUNCHERS] = f"{start.release_folder}/bin"
    return env


def _needed_folders(start: Start) -> list[str]:
    """Return the folders that the command needs even where the rule would leave them out."""
    environ = {**start.active.get("pip", {}), **start.who.environ}
    named = [environ.get(name, "") for name in ("TMPDIR", "VIRTUAL_ENV", "PIP_FIND_LINKS")]
    hub = [start.hub] if engine_of(start.active["engine"]).uses_hub else []
    return [os.path.normpath(path) for path in (os.path.dirname(start.packages), *hub, *named) if os.path.isabs(path)]


def _fit_for_job(container: Container, start: Start) -> None:
    """Add what a SIF needs under a scheduler, which signals all of Apptainer's processes."""
    environ, stand_ins = start.who.environ, f"{start.release_folder}/in-image"
    if variables.is_in_a_job(environ):
        container.env = {**container.env, variables.IN_JOB: "1"}
    if "SLURM_JOB_ID" in environ and start.release_folder and os.path.isdir(stand_ins) and process.which("scontrol"):
        container.env = {**container.env, variables.SCONTROL: f"torchyard-{os.urandom(12).hex()}"}
        container.mounts = [*container.mounts, Mount(stand_ins, variables.STAND_INS, read_only=True)]


def _tell_of_missing_packages(start: Start) -> None:
    options, environ = start.options, start.who.environ
    is_first_rank = environ.get("SLURM_PROCID", "0") == environ.get("RANK", "0") == "0"
    if options.installs or options.dry_run or environ.get("VIRTUAL_ENV") or not is_first_rank:
        return
    use = f"{options.use or ''}@{options.host}" if options.host else options.use
    launcher = [*(["sudo"] if start.who.is_served_by_root else []), "pytorch-run", *(["--use", use] if use else [])]
    with start.who.acting():
        sys.stderr.write(extras_notice.text(start.packages, launcher))


def describe(start: Start) -> Container:
    """Return the container for the command that the options ask for, and tell the user what it lacks."""
    options, who, engine = start.options, start.who, engine_of(start.active["engine"])
    asked = binds.mounts(options.binds, engine, who)
    wish = Wish(_working_directory(), _needed_folders(start), asked)
    container, silent = container_for(start.active, _command(start), who, start.scripts_folder, wish)
    for folder in silent:
        sys.stderr.write(f"pytorch-run: {folder} is left out, since it gave no answer within {looking.PATIENCE} s.\n")
    if asked and not options.dry_run:
        container.mounts = binds.with_mount_points(list(container.mounts), asked, who)

    env = {**_variables(start), **container.env}
    if not any(looking.is_within(start.packages, folder) for folder in silent):
        env.update({variables.PACKAGES: start.packages, variables.COMMANDS: extras.commands_folder(start.packages)})
        _tell_of_missing_packages(start)
    container.env = {**env, **options.env}
    if isinstance(engine, Apptainer):
        _fit_for_job(container, start)
    container.prints_to_caller = True
    container.stdin = caller.has_input()
    container.terminal = container.stdin and os.isatty(0) and os.isatty(1)
    return container
