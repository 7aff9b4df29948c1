"""What the start of any of pytorch-run's containers needs: the caller's variables, and an engine that they may use."""

from __future__ import annotations

import os
from typing import NamedTuple

from .._engines.base import Container, Engine
from .._engines.known import engine_of
from .._node.state import build_of
from .._problems import Failure
from .._system import process
from .._system.caller import Caller
from .._system.reference import short_digest
from .._types import Deployment, LaunchSpec
from . import sudo, variables


class Command(NamedTuple):
    """The engine's."""

    argv: list[str]
    env: dict[str, str]


def callers_variables(active: Deployment, who: Caller, release_folder: str | None) -> dict[str, str | None]:
    """Return the caller's own variables, and those that tell their command which PyTorch it is in."""
    image = active["image"]
    release = os.path.basename(release_folder or "") or (image["name"] if image["name"].startswith("/") else short_digest(build_of(image)))
    own: dict[str, str | None] = dict.fromkeys(variables.users_own(who.environ))
    return {**own, "PYTORCH_RELEASE": release, "PYTORCH_DIGEST": build_of(image), variables.UMASK: f"{who.umask:03o}"}


def require_usable(engine: Engine, image: str) -> None:
    if not engine.may_run():
        remedy = "Use sudo /usr/local/bin/pytorch-run if you may, or ask the admin."  # sudo's own PATH may lack it.
        raise Failure("device_permission", f"You may not use this node's {engine.name}", remedy)
    if engine.uses_hub and not engine.image_id(image):
        raise Failure("hub_unshared", f"{image} is gone, or is out of your reach on this host", "Tell the admin.")


def command_for(active: Deployment, spec: LaunchSpec, container: Container, who: Caller, is_dry_run: bool) -> Command:
    """Return the engine's command. Unless that is only to be printed, the container is tied to this process from here on."""
    engine = engine_of(active["engine"])
    if engine.uses_hub:
        environ = {"PATH": process.search_path(), **who.environ}
        env = {**environ, **engine.run_env(container, environ)}
    else:
        passed = sudo.shield(container, who) if who.is_served_by_root else who.environ
        env = {**os.environ, **passed, "PATH": process.search_path(*spec["path"])}
    if not is_dry_run and not engine.uses_hub:
        from . import tether  # only here, since every import delays every start

        tether.tie(container, active, who)
    return Command(engine.run_argv(who.adapt(spec), container), env)
