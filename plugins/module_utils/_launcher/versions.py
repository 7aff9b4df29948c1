"""Which version of PyTorch one start of pytorch-run is for.

It is the one that is named, else the one that made the user's venv, else the loaded module's, else the default.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from .._node import state as node_state
from .._node.state import NodeState
from .._problems import Failure
from . import venvs
from .arguments import Options, is_sif
from .chosen import Chosen

DEFAULT, PREVIOUS = "default", "previous"  # for --use
DIGEST = re.compile(r"(?:sha256:)?([0-9a-f]{4,64})", re.IGNORECASE)  # or its start


def _warn_of_retirement(name: str) -> None:
    sys.stderr.write(f"pytorch-run: {name} is retired, and will be removed. pytorch-run --list shows the other versions.\n")


def own_state() -> NodeState:
    """Return the node's state. The hub's releases work without it, even if it cannot be read."""
    try:
        return node_state.load()
    except Failure:
        return node_state.empty()


def loaded_release(release_folder: str | None, environ: Mapping[str, str]) -> Path | None:
    """Return the folder of the module that is loaded. A login script may have put the node's own pytorch-run before its."""
    if release_folder:
        return Path(release_folder)
    hub, name = environ.get("PYTORCH_HUB"), environ.get("PYTORCH_RELEASE")
    return Path(hub, "releases", name) if hub and name else None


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
        _warn_of_retirement(f"{lookup.names(hub)['module']}/{found['version'] if found.get('retired') else found['name']}")
    elif found["version"] and own_state()["versions"].get(found["version"], node_state.no_version()).get("retired"):
        _warn_of_retirement(found["version"])  # It is retired on this node alone.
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


def _named(use: str, release_folder: str | None, loaded: Path | None) -> Chosen | None:
    """Return what --use names. A version's or a release's name comes before the other meanings of a word."""
    state, name = own_state(), use.rpartition("/")[2] or DEFAULT
    hub = hub_of(loaded, state)
    chosen = None
    if not is_sif(use):
        chosen = _from_hub(hub, name) if hub and release_folder else None
        chosen = chosen or _from_node(state, name) or (_from_hub(hub, name) if hub else None)
    if chosen:
        return chosen
    from . import other_builds  # only here, since every import delays every start

    if is_sif(use):
        return other_builds.from_file(use, state, hub)
    if name == PREVIOUS:
        return other_builds.previous(state, hub, loaded)
    digest = DIGEST.fullmatch(name)
    return other_builds.with_digest(digest[1].lower(), state, hub) if digest else None


def choose(release_folder: str | None, use: str | None, environ: Mapping[str, str]) -> Chosen:
    """Return the version to run. release_folder is set if this pytorch-run is one of the hub's, which then comes first."""
    loaded = loaded_release(release_folder, environ)
    if use is not None:
        chosen = _named(use, release_folder, loaded)
    elif loaded:
        chosen = _from_hub(loaded.parents[1], loaded.name, is_release=True)
    else:
        chosen = _from_node(node_state.load(), DEFAULT)
    if chosen:
        return chosen
    if use is None and not own_state()["versions"]:
        raise Failure("not_deployed", "This node has no active image")
    message = f"This host has no version named {use}" if use else "This node has no default version"
    raise Failure("not_deployed", message, "Give --use one of the names or digests that pytorch-run --list shows.")


def for_command(release_folder: str | None, options: Options, environ: Mapping[str, str]) -> Chosen:
    """Return the version for a user's command."""
    maker = venvs.maker(options.command, environ) if options.use is None else None
    if not maker:
        return choose(release_folder, options.use, environ)
    try:
        return choose(maker.release_folder or release_folder, maker.use, environ)
    except Failure as failure:
        made_with = maker.use or Path(maker.release_folder or "").name
        remedy = "Make the venv again, or try it with another build: pytorch-run --use default COMMAND"
        raise Failure("not_deployed", f"The venv {maker.venv} was made with {made_with}. {failure}", remedy) from failure
