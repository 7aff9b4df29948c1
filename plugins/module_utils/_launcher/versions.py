"""Which version of PyTorch one start of pytorch-run is for: the one that is named, else the loaded module's, else the default."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NamedTuple

from .._node import state as node_state
from .._node.state import NodeState
from .._problems import Failure
from .._types import Deployment

DEFAULT = "default"  # for --use


class Chosen(NamedTuple):
    deployment: Deployment
    name: str | None  # in pytorch_versions
    release_folder: str | None  # <hub>/releases/<name>, if it comes from there and not from the node's own state


def _warn_of_retirement(name: str) -> None:
    sys.stderr.write(f"pytorch-run: {name} is retired, and will be removed. pytorch-run --list shows the other versions.\n")


def own_state() -> NodeState:
    """Return the node's state. The hub's releases work without it, even if it cannot be read."""
    try:
        return node_state.load()
    except Failure:
        return node_state.empty()


def loaded_release(release_folder: str | None) -> Path | None:
    """Return the folder of the module that is loaded. A login script may have put the node's own pytorch-run before its.

    Under sudo the variables do not count, since they would let the caller choose what root runs.
    """
    if release_folder:
        return Path(release_folder)
    hub, name = os.environ.get("PYTORCH_HUB"), os.environ.get("PYTORCH_RELEASE")
    is_under_sudo = os.geteuid() == 0 and os.environ.get("SUDO_UID", "0") != "0"
    return Path(hub, "releases", name) if hub and name and not is_under_sudo else None


def hub_of(loaded: Path | None, state: NodeState) -> Path | None:
    """Return the hub of the loaded module, or else the one from which the node runs a version."""
    if loaded:
        return loaded.parents[1]
    running = [version["active"] for version in node_state.versions_in(state).values() if version["active"]]
    return next((Path(each["engine"]["store"]) for each in running if each["image"]["local_reference"].startswith("/")), None)


def _from_hub(hub: Path, name: str, is_release: bool = False) -> Chosen | None:
    # Imported only here, since a node's own image does not need them.
    from .._hub import lookup
    from . import release

    if name == DEFAULT:
        name = lookup.names(hub)["default"] or ""
    found = release.read(hub / "releases" / name) if is_release else release.named(hub, name)
    if not found:
        return None
    if lookup.is_retired(hub, found):
        _warn_of_retirement(f"pytorch/{found['version'] if found.get('retired') else found['name']}")
    return Chosen(release.deployment(hub, found), found["version"], str(hub / "releases" / found["name"]))


def _from_node(state: NodeState, name: str) -> Chosen | None:
    if name == DEFAULT:
        name = state["default_version"] or node_state.UNNAMED
    version = node_state.versions_in(state).get(name)
    if not version or not version["active"]:
        return None
    if version.get("retired"):
        _warn_of_retirement(name)
    return Chosen(version["active"], name or None, None)


def choose(release_folder: str | None, use: str | None) -> Chosen:
    """Return the version to run. release_folder is set if this pytorch-run is one of the hub's, which then comes first."""
    loaded = loaded_release(release_folder)
    if use is None and loaded:
        chosen = _from_hub(loaded.parents[1], loaded.name, is_release=True)
    elif use is None:
        chosen = _from_node(node_state.load(), DEFAULT)
    else:
        state, name = own_state(), use.removeprefix("pytorch/") or DEFAULT
        hub = hub_of(loaded, state)
        chosen = _from_hub(hub, name) if hub and release_folder else None
        chosen = chosen or _from_node(state, name) or (_from_hub(hub, name) if hub else None)
    if chosen:
        return chosen
    if use is None and not own_state()["versions"]:
        raise Failure("not_deployed", "This node has no active image")
    message = f"This host has no version named {use}" if use else "This node has no default version"
    raise Failure("not_deployed", message, "Give --use one of the names that pytorch-run --list shows.")
