"""Decides which versions of PyTorch a run is about on one node. All pure."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure, problem
from ...module_utils._types import Problem
from .._settings.groups import DEFAULT
from .._settings.versions import ENVIRONMENT_TOOLS, VersionSettings
from .._state.host import Host
from .._state.run import ENVIRONMENTS, HELD
from .._state.version import Version

Versions = dict[str, VersionSettings]
KIND_TITLES = {"conda": "a conda environment", "pip": "a venv"}


def fitting(declared: Versions, default: str, vendor: str) -> Versions:
    """A version that names images is left out on the nodes of other vendors, unless it is the default, which every node needs."""
    return {name: each for name, each in declared.items() if name == default or each.vendors is None or vendor in each.vendors}


def _as_held(host: Host, name: str) -> VersionSettings:
    """Return the settings of a version that the node has. It is tested in the engine that holds it."""
    settings, active = host.declared.get(name) or VersionSettings(host.settings), host.active_of(name)
    has_own_engine = name != UNNAMED and (name not in host.declared or settings.engine is not None)
    return replace(settings, engine=active["engine"]["name"]) if active and has_own_engine else settings


def replaces_unnamed(tool: str, named: list[str], default: str) -> bool:
    """Tell whether one of these named environments has taken the place of the unnamed one, which has this tool."""
    return tool in named or bool(default and named)


def _environments(host: Host) -> Versions:
    """Return the named environments. The unnamed one comes first, unless a name has taken its place."""
    named = {name: each for name, each in host.declared.items() if each.engine in ENVIRONMENT_TOOLS}
    is_replaced = replaces_unnamed(host.settings.env_tool, list(named), host.declared_default)
    return named if is_replaced else {UNNAMED: VersionSettings(host.settings), **named}


def versions_for(scope: str, host: Host, other_default: str | None = None) -> tuple[Versions, str | None]:
    """Return the versions, with the one that speaks for the node first, and the name of the default if the run may set it.

    other_default is one of the node's that is to be its default, whatever the settings say.
    """
    versions, default = dict(host.declared), host.declared_default
    if scope == ENVIRONMENTS:
        versions = _environments(host)
        if not default or default not in versions or other_default is not None:
            return versions, None
    elif scope == HELD:  # what the node has and has not retired, and what it ought to have
        versions.update({name: _as_held(host, name) for name in host.offered})
        default = host.default if host.active else default
    if other_default is not None:
        default, versions[other_default] = other_default, _as_held(host, other_default)
    return {default: VersionSettings(host.settings), **versions}, default


def is_among(version: Version, names: list[str]) -> bool:
    """Say whether a setting's list of versions has this one."""
    return version.name in names or (version.is_default and DEFAULT in names)


def kind_title(engine: str) -> str:
    """Name a version's kind. An image is of one kind, whichever engine runs it."""
    return KIND_TITLES.get(engine, "an image")


def kind_conflict(name: str, engine: str, before: str | None) -> Problem | None:
    """Refuse a name that has been another kind of PyTorch, since the jobs that load it would change without a word."""
    if before is None or kind_title(before) == kind_title(engine):
        return None
    message = f"The version {name} has been {kind_title(before)}, and cannot become {kind_title(engine)}"
    return Failure("bad_setting", message, "Give the new one another name in pytorch_versions.").problem


def keep_kind(version: Version) -> None:
    """Stop a named version that the node has as another kind."""
    if version.ready and version.name and version.active:
        conflict = kind_conflict(version.name, version.engine["name"], version.active["engine"]["name"])
        if conflict:
            version.stop(conflict)


def drift(host: Host) -> list[Problem]:
    """Say where the versions that a node offers are not those of its settings."""
    if "instead_of" in (host.lead.hold or {}):
        return []
    messages = [f"It offers the version {name}, which pytorch_versions no longer has for it" for name in host.undeclared]
    if host.active and host.default != host.declared_default:
        messages.append(
            f"Its default version is {host.default or 'the unnamed one'}, and the settings name {host.declared_default or 'none'}"
        )
    return [problem("drift", message) for message in messages]
