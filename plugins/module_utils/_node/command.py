"""The container in which a user's command runs. pytorch-run and the probe both start from it, so they cannot differ."""

from __future__ import annotations

import os

from .._engines.base import Container, Mount
from .._engines.known import engine_of
from .._system import caller, probing
from .._system.caller import Caller
from .._types import Bind, Deployment


def _mounts(binds: list[Bind], here: str, scripts_folder: str) -> list[Mount]:
    """Return the mounts of the site's folders, the working directory and our scripts."""
    mounts = {}
    for bind in binds:
        # A site's folder may be absent on some nodes. The engine would create it, as root.
        if os.path.exists(bind["source"]):
            mounts[bind["target"]] = Mount(bind["source"], bind["target"], bind["read_only"])
    # Inside a folder that the site offers read-only, the working directory stays so.
    read_only = any(mount.read_only and f"{here}/".startswith(f"{mount.source}/") for mount in mounts.values())
    workdir = caller.place_of(here)
    mounts[workdir] = Mount(here, workdir, read_only)
    mounts[probing.MOUNT] = Mount(scripts_folder, probing.MOUNT, read_only=True)
    return list(mounts.values())


def scripts_inside(deployment: Deployment, scripts_folder: str) -> str:
    """Return where the command sees our scripts."""
    return engine_of(deployment["engine"]).place(scripts_folder, probing.MOUNT)


def container_for(deployment: Deployment, command: list[str], who: Caller, here: str, scripts_folder: str) -> Container:
    """Describe the container for a command that a user gives in the folder here."""
    env: dict[str, str | None] = {"PYTHONNOUSERSITE": "1"}
    if not engine_of(deployment["engine"]).uses_hub:
        env.update(who.env)
    return Container(
        image=deployment["image"]["local_reference"],
        command=["python3", "-I", "-S", f"{scripts_inside(deployment, scripts_folder)}/init.py", *command],
        mounts=_mounts(deployment["binds"], here, scripts_folder),
        env=env,
        workdir=caller.place_of(here),
        user=who.user,
        host_network=True,
    )
