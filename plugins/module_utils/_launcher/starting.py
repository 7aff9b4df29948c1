"""What the start of any of pytorch-run's containers needs: its description, and an engine that the caller may use."""

from __future__ import annotations

import os
import sys

from .._engines.base import Container, Engine
from .._engines.known import engine_of
from .._node.command import container_for
from .._problems import Failure
from .._system import caller, process
from .._system.caller import Caller
from .._types import Deployment, LaunchSpec


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        message = f"The working directory cannot be used: {error.strerror}"
        raise Failure("bad_setting", message, "Change to another.") from error


def _require_mountable(engine: Engine, folder: str) -> None:
    """Fail if root, who mounts the working directory, may not reach it. NFS takes root for nobody unless it is told otherwise."""
    if engine.uses_hub or os.geteuid() != 0:
        return
    try:
        os.stat(folder)
    except PermissionError as error:
        message = f"{engine.name} mounts {folder} as root, whom its file system keeps out, as NFS does with root_squash"
        remedy = "Work in a folder that others may pass through, such as on scratch, or ask the admin for Apptainer, which runs as you."
        raise Failure("bad_setting", message, remedy) from error


def callers_container(active: Deployment, command: list[str], who: Caller, scripts_folder: str) -> Container:
    """Describe the container for a command, with the caller's folder and the variables of their job."""
    here = _working_directory()
    _require_mountable(engine_of(active["engine"]), here)
    container = container_for(active, command, who, here, scripts_folder)
    container.env = {**container.env, **dict.fromkeys(caller.job_variables(os.environ))}
    return container


def engine_variables(engine: Engine, spec: LaunchSpec, container: Container) -> dict[str, str]:
    """Return the variables that the engine needs beyond the caller's, or raise why the caller cannot use it."""
    if not engine.may_run():
        remedy = f"Use sudo {os.path.realpath(sys.argv[0])} if you may, or ask the admin."  # sudo's own PATH may lack it.
        raise Failure("device_permission", f"You may not use this node's {engine.name}", remedy)
    if engine.uses_hub and not engine.image_id(container.image):
        message = f"{container.image} is gone, or is out of your reach on this host"
        raise Failure("hub_unshared", message, "Tell the admin.")
    path = {} if engine.uses_hub else {"PATH": process.search_path(*spec["path"])}
    return {**path, **engine.run_env(container, {**os.environ, **path})}
