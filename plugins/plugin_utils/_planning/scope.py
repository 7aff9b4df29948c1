"""Decides which versions of PyTorch a run is about on one node. All pure."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure, problem
from ...module_utils._types import Problem
from .._settings.groups import DEFAULT
from .._settings.versions import ENVIRONMENT_TOOLS, VersionSettings
from .._state.node import Node
from .._state.run import ENVIRONMENTS, HELD

Versions = dict[str, VersionSettings]
KIND_TITLES = {"conda": "a conda environment", "pip": "a venv"}


def _held(host: Node, declared: Versions, fitting: Versions) -> Versions:
    """Return what the node has and has not retired, and what it ought to have. Each is tested in the engine that holds it."""
    held = {
        name: each["active"] for name, each in host.holdings.versions.items() if name == host.holdings.default or not each.get("retired")
    }
    found = {}
    for name, active in held.items():
        settings = declared.get(name) or VersionSettings(host.settings)
        has_own_engine = name != UNNAMED and (name not in declared or settings.engine is not None)
        found[name] = replace(settings, engine=active["engine"]["name"]) if active and has_own_engine else settings
    return {**fitting, **found}


def replaces_unnamed(tool: str, named: list[str], default: str) -> bool:
    """Tell whether one of these named environments has taken the place of the unnamed one, which has this tool."""
    return tool in named or bool(default and named)


def _environments(host: Node, fitting: Versions, default: str) -> Versions:
    """Return the named environments. The unnamed one comes first, unless a name has taken its place."""
    named = {name: each for name, each in fitting.items() if each.engine in ENVIRONMENT_TOOLS}
    is_replaced = replaces_unnamed(host.settings.env_tool, list(named), default)
    return named if is_replaced else {UNNAMED: VersionSettings(host.settings), **named}


def versions_for(scope: str, host: Node, vendor: str, declared: Versions, default: str) -> tuple[Versions, str | None]:
    """Return the versions, with the one that speaks for the node first, and the name of the default if the run may set it.

    A version that names images is left out on the nodes of other vendors, unless it is the default, which every node needs.
    """
    fitting = {name: each for name, each in declared.items() if name == default or each.vendors is None or vendor in each.vendors}
    if scope == ENVIRONMENTS:
        versions = _environments(host, fitting, default)
        if not default or default not in versions:
            return versions, None
    elif scope == HELD:
        versions = _held(host, declared, fitting)
        default = host.holdings.default if host.active else default
    else:
        versions = fitting
    return {default: VersionSettings(host.settings), **versions}, default


def is_among(node: Node, names: list[str]) -> bool:
    """Say whether a setting's list of versions has this one."""
    return node.version in names or (node.is_default and DEFAULT in names)


def kind_title(engine: str) -> str:
    """Name a version's kind. An image is of one kind, whichever engine runs it."""
    return KIND_TITLES.get(engine, "an image")


def kind_conflict(name: str, engine: str, before: str | None) -> Problem | None:
    """Refuse a name that has been another kind of PyTorch, since the jobs that load it would change without a word."""
    if before is None or kind_title(before) == kind_title(engine):
        return None
    message = f"The version {name} has been {kind_title(before)}, and cannot become {kind_title(engine)}"
    return Failure("bad_setting", message, "Give the new one another name in pytorch_versions.").problem


def keep_kind(node: Node) -> None:
    """Stop a named version that the node has as another kind."""
    if node.ready and node.version and node.active:
        conflict = kind_conflict(node.version, node.engine["name"], node.active["engine"]["name"])
        if conflict:
            node.stop(conflict)


def drift(node: Node) -> list[Problem]:
    """Say where the versions that a node offers are not those of its settings."""
    wanted_default = node.holdings.declared_default
    messages = [f"It offers the version {name}, which pytorch_versions no longer has" for name in node.holdings.to_retire]
    if node.active and node.version != wanted_default:
        messages.append(f"Its default version is {node.version or 'the unnamed one'}, and the settings name {wanted_default or 'none'}")
    return [problem("drift", message) for message in messages]
