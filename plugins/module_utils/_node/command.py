"""The container in which a user's command runs. pytorch-run and the probe both start from it, so they cannot differ."""

from __future__ import annotations

import os
from dataclasses import replace

from .._engines.base import Container, Mount
from .._engines.known import engine_of
from .._system import looking, mount_table, probing
from .._system.caller import Caller
from .._system.host import Host
from .._types import Deployment
from . import image_folders, view
from .view import View, Wish

NGC_ENTRYPOINT = "/opt/nvidia/nvidia_entrypoint.sh"
# Runs the entry point in $0 with its output on stderr, and gives the command that it starts the real stdout back.
QUIET_START = """[ -x "$0" ] || exec "$@"; exec "$0" /bin/sh -c 'exec "$@" >&3 3>&-' sh "$@" 3>&1 >&2"""
WORKDIR = "TORCHYARD_WORKDIR"  # init.py changes to it, as the user. An engine would do so as root.


def as_it_is_now(deployment: Deployment) -> Deployment:
    """Return a stored deployment with the device files that it needs today. An adapter that is gone must not stop every job."""
    spec = deployment["spec"]
    if "rdma" in spec:
        spec = {**spec, "rdma": [path for path in spec["rdma"] if os.path.exists(path)]}
    if "renumbered_by" in spec:
        from .._vendors.known import VENDORS  # only here, since every import delays every start

        spec = VENDORS[spec["renumbered_by"]].as_numbered_now(Host(), spec)
    return {**deployment, "spec": spec}


def _keep_banner_off_stdout(container: Container, deployment: Deployment) -> None:
    """Let NGC's entry point run, since it sets up forward compatibility, but with its banner on stderr."""
    has_own_entrypoint = any(flag.startswith("--entrypoint") for flag in deployment["spec"].get("engine_args", []))
    if deployment["image"]["name"].startswith("nvcr.io/nvidia/") and not has_own_entrypoint:
        container.entrypoint, container.command = "/bin/sh", ["-c", QUIET_START, NGC_ENTRYPOINT, *container.command]


def scripts_inside(deployment: Deployment, scripts_folder: str) -> str:
    """Return where the command sees our scripts."""
    return engine_of(deployment["engine"]).place(scripts_folder, probing.MOUNT)


def _view(deployment: Deployment, who: Caller, wish: Wish, own: list[str]) -> tuple[View, list[str]]:
    """Return what the command sees, and the folders that gave no answer."""
    engine, spec = engine_of(deployment["engine"]), deployment["spec"]
    if engine.containing_flags & set(spec.get("engine_args", [])):
        wish = replace(wish, is_contained=True)
    with looking.looker(who) as looker:
        seen = view.plan(wish, who.home, deployment["binds"], engine.mounted_by_site(spec, who.environ), view.Walk(looker.look, own))
    table, mounts, of_site = mount_table.read(), [], [bind["source"] for bind in deployment["binds"]]
    for mount in seen.mounts:
        # The engine may have other rights than the user: a FUSE file system keeps root out. That must not stop every start.
        is_unasked = mount.source in of_site or os.path.dirname(mount.source) == "/"
        if not is_unasked or os.path.exists(mount.source):
            mounts.append(mount._replace(follows_host=mount_table.holder_of(mount.source, table).propagates and not mount.read_only))
    return replace(seen, mounts=mounts), looker.silent


def container_for(deployment: Deployment, command: list[str], who: Caller, scripts_folder: str, wish: Wish) -> tuple[Container, list[str]]:
    """Describe the container for a command. Also return the host's folders that it lacks because they gave no answer."""
    engine, spec = engine_of(deployment["engine"]), deployment["spec"]
    of_image = image_folders.of(deployment, who, scripts_folder)
    seen, silent = _view(deployment, who, wish, of_image.own) if engine.mounts_folders else (View([], "/", who.home), [])
    env: dict[str, str | None] = {"PYTHONNOUSERSITE": "1", **who.login_env, "HOME": seen.home}
    if "log_variable" in spec:
        env[spec["log_variable"]] = f"{seen.home}/.{spec['log_variable'].lower()}"
    if engine.mounts_folders:
        env[WORKDIR] = seen.workdir
    container = Container(
        image=deployment["image"]["local_reference"],
        command=["python3", "-I", "-S", f"{scripts_inside(deployment, scripts_folder)}/init.py", *command],
        mounts=[*seen.mounts, Mount(scripts_folder, probing.MOUNT, read_only=True)],
        sealed=True,
        writable=of_image.writable,
        env=env,
        workdir="/",
        user=f"{who.uid}:{who.gid}",  # for root too, since an image may name a user of its own
        host_network=True,
    )
    if not engine.uses_hub:
        _keep_banner_off_stdout(container, deployment)
    return container, silent


def container_for_test(deployment: Deployment, script: str, request: str, who: Caller, scripts_folder: str) -> Container:
    """Describe the container for one of our tests. Nobody has asked root to give the host's files to an image, so it gets none."""
    command = ["python3", f"{scripts_inside(deployment, scripts_folder)}/{script}", request]
    return container_for(deployment, command, who, scripts_folder, Wish(is_contained=who.uid == 0))[0]
