"""Finds what would stop a user's pytorch-run before any container starts: the engine's permissions, and the launcher itself."""

from __future__ import annotations

import re
from pathlib import Path

from .._engines.base import Engine
from .._engines.known import engine_of
from .._hub import lookup, privileges
from .._problems import problem
from .._system import process
from .._system.caller import Caller
from .._types import Deployment, Problem
from . import launcher
from . import state as node_state


def _may_use(engine: Engine, who: Caller) -> bool:
    """Tell whether the user can reach the engine: directly, or with sudo for pytorch-run."""
    if engine.uses_hub or who.uid == 0:
        return True
    if engine.users_socket and process.run_as(who, ["test", "-w", engine.users_socket], 30).ok:
        return True
    rules = process.run(["sudo", "--non-interactive", "--list", f"--other-user={who.name}"], 30).stdout
    return bool(re.search(rf"^\s+\(.*\).*\s(ALL\b|{re.escape(launcher.LAUNCHER)}|{re.escape(launcher.LINK)})", rules, re.MULTILINE))


def _launchers(deployment: Deployment, version: str) -> list[str]:
    """Return the commands through which users get an active deployment. A diskless node may have only the hub's."""
    paths, engine = [], deployment["engine"]
    if engine_of(engine).uses_hub:
        hub = Path(engine["store"])
        release = lookup.newest(lookup.releases(hub)).get(version or engine["name"])
        offered = lookup.deployment(hub, release) if release else None
        if release and offered and offered["image"]["local_reference"] == deployment["image"]["local_reference"]:
            paths.append(f"{hub}/releases/{release['name']}/bin/pytorch-run")
    if version in node_state.versions_in(node_state.load()) or not paths:
        paths.append(launcher.LAUNCHER)
    return paths


def _broken_launchers(deployment: Deployment, version: str, named: Caller | None) -> list[Problem]:
    asking, found = named or Caller.current({}), []
    with privileges.tester(asking, deployment, is_named=bool(named)) as who:
        for path in _launchers(deployment, version):
            if path != launcher.LAUNCHER:
                privileges.require_fit_for(who, deployment, path)
            found.append(launcher.failure_of(path, deployment, version, named if who == asking else who))
    return [broken for broken in found if broken]


def obstacles(deployment: Deployment, user: str | None, with_launcher: bool, version: str = node_state.UNNAMED) -> list[Problem]:
    engine, who = engine_of(deployment["engine"]), Caller.named(user) if user else None
    problems = []
    if who and not _may_use(engine, who):
        problems.append(problem("user_denied", f"{who.name} may not use {engine.name}, and may not run pytorch-run with sudo"))
    if with_launcher:
        problems += _broken_launchers(deployment, version, who)
    return problems
