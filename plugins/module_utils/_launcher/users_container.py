"""Describes the container for a user's command: their packages, venv, variables and folders."""

from __future__ import annotations

import glob
import os
from dataclasses import dataclass

from .._engines.apptainer import Apptainer
from .._engines.base import Container, Mount
from .._engines.known import engine_of
from .._node.command import scripts_inside
from .._system import caller, process
from .._system.caller import Caller
from .._types import Deployment
from . import binds, extras, folders, starting, variables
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


def _add_mounts(container: Container, mounts: list[Mount]) -> None:
    """Add the mounts whose targets are still free."""
    taken = {target for _source, target, _read_only in container.mounts}
    container.mounts = [*container.mounts, *(mount for mount in mounts if mount.target not in taken)]


def _add_wheels(container: Container) -> None:
    wheels = container.env.get("PIP_FIND_LINKS") or os.environ.get("PIP_FIND_LINKS", "")
    if os.path.isabs(wheels) and os.path.isdir(wheels):
        _add_mounts(container, [Mount(wheels, wheels, read_only=True)])


def _fit_for_engine(container: Container, start: Start) -> None:
    """Complete a container of nerdctl, podman or Docker. Only an installation may write to the packages."""
    if start.options.changes_packages:
        container.env = {**container.env, **extras.pip_env(start.active, os.environ)}
        _add_mounts(container, [Mount(start.packages, start.packages, read_only=False)])
        _add_wheels(container)
    elif os.path.isdir(start.packages):
        _add_mounts(container, [Mount(start.packages, start.packages, read_only=True)])


def _fit_for_hub(container: Container, start: Start) -> None:
    """Add what a SIF and an environment share. Any program in them may start pip."""
    env = {**container.env, **extras.pip_env(start.active, os.environ), variables.COMMANDS: extras.commands_folder(start.packages)}
    if start.release_folder:
        env[variables.RELEASE] = start.release_folder
    container.env = env


def _fit_for_environment(container: Container, start: Start) -> None:
    if start.release_folder and not start.options.host:  # The release's launchers would start this host's own build.
        container.env = {**container.env, variables.LAUNCHERS: f"{start.release_folder}/bin"}


def _fit_for_sif(container: Container, start: Start) -> None:
    names = variables.users_own(os.environ)
    env = {**container.env, **dict.fromkeys(names)}
    if os.environ.get("PYTHONPATH") and "PYTHONPATH" not in start.options.env:
        os.environ[variables.PYTHONPATH] = os.environ["PYTHONPATH"]
        env[variables.PYTHONPATH] = None
    if variables.is_in_a_job(os.environ):
        env[variables.IN_JOB] = "1"
    stand_ins = f"{start.release_folder}/in-image"
    if "SLURM_JOB_ID" in os.environ and start.release_folder and os.path.isdir(stand_ins) and process.which("scontrol"):
        env[variables.SCONTROL] = f"torchyard-{os.urandom(12).hex()}"
        _add_mounts(container, [Mount(stand_ins, variables.STAND_INS, read_only=True)])
    container.env = env
    root = os.path.dirname(start.packages)
    if os.path.isdir(root):
        _add_mounts(container, [Mount(root, root, read_only=False)])
    _add_wheels(container)


def _show_named_folders(container: Container, start: Start) -> None:
    """Mount in a SIF what the user is likely to open, unless the site keeps the host's folders out."""
    engine_args = start.active["spec"].get("engine_args", [])
    if folders.CONTAINING & set(engine_args):
        return
    values = {name: os.environ.get(name, "") if value is None else value for name, value in container.env.items()}
    command = ["install", *start.options.install] if start.options.install else start.options.command
    paths = [".", start.hub, f"{start.who.home}/.cache", *folders.named_paths(command, values)]
    package_folders = [f"{start.packages}/site"]
    venv = container.env.get(variables.VENV)
    if venv:
        paths.append(venv)
        package_folders = glob.glob(f"{glob.escape(venv)}/lib/python*/site-packages")
    paths += [package.project for folder in package_folders for package in extras.installed(folder) if package.project]
    present = [Mount(*mount) for mount in container.mounts]
    bound = folders.bound_otherwise(engine_args, os.environ)
    container.mounts = [*folders.mounts_for(paths, present, bound, start.who.home, container.workdir or "/"), *present]


def describe(start: Start) -> Container:
    """Return the container for the command that the options ask for."""
    options, engine = start.options, engine_of(start.active["engine"])
    scripts = scripts_inside(start.active, start.scripts_folder)
    if options.install:
        command = extras.command(start.packages, "install", options.install, scripts)
    elif options.uninstall:
        command = extras.command(start.packages, "uninstall", ["--yes", *options.uninstall], scripts)
    else:
        command = options.command or ["python3"]
    container = starting.callers_container(start.active, command, start.who, start.scripts_folder)
    if engine.uses_hub or os.path.isdir(start.packages):
        container.env = {**container.env, variables.PACKAGES: start.packages}
    if os.environ.get("VIRTUAL_ENV"):
        container.env = {**container.env, variables.VENV: os.environ["VIRTUAL_ENV"]}

    if not engine.uses_hub:
        _fit_for_engine(container, start)
    elif isinstance(engine, Apptainer):
        _fit_for_hub(container, start)
        _fit_for_sif(container, start)
    else:
        _fit_for_hub(container, start)
        _fit_for_environment(container, start)

    container.env = {**container.env, **options.env}
    asked = {mount.target: mount for mount in binds.mounts(options.binds, engine, start.who)}
    container.mounts = [*(mount for mount in container.mounts if mount[1] not in asked), *asked.values()]
    if isinstance(engine, Apptainer):
        _show_named_folders(container, start)
        container.mounts = sorted(container.mounts, key=lambda mount: mount[1].count("/"))  # A later one would hide those inside it.
    container.stdin = caller.has_input()
    container.terminal = container.stdin and os.isatty(0) and os.isatty(1)
    return container
