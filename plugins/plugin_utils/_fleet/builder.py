"""What the fleet steps need to work in the hub, through the builder."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._engines.known import engine_of
from ...module_utils._hub import layout
from ...module_utils._hub.ownership import HOME
from ...module_utils._hub.records import HubContents, PackageSources
from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._types import Problem
from .._hub import names
from .._planning import scope
from .._settings import inventory
from .._settings.groups import HubSettings, NodeSettings, SourceSettings
from .._settings.reading import HUB, Settings
from .._settings.specs import SPECS
from .._state.host import Host
from .._state.records import KnownHub
from .._state.run import HELD, Run
from .._state.version import Version
from . import modules
from .play import Play
from .run_wide import refuse_ignored_settings


def _retires_from_hub(node: Host) -> bool:
    leaving = [node.active_of(name) for name in node.undeclared]
    return not node.is_left_out and any(active and engine_of(active["engine"]).uses_hub for active in leaving)


def choose_builder(play: Play, run: Run) -> None:
    """Record the host that writes the hub, if any node needs one."""
    refuse_ignored_settings(run, [version for version in run.ready_versions() if version.uses_hub], HUB)
    working = [version.host.name for version in run.ready_versions() if version.uses_hub]
    working += [node.name for node in run.nodes.values() if run.scope != HELD and _retires_from_hub(node)]
    if working:
        run.hub.builder = inventory.builder(play.groups, play.settings.read(HubSettings).builder, working)


def without_nodes(play: Play, run: Run) -> KnownHub:
    """Return the hub and its builder for a run that visits no node. The hub's settings may be made for the nodes alone."""
    nodes = inventory.nodes(play.groups)
    of_node = Settings(lambda name: play.host_variable(nodes[0], name)) if nodes else play.settings
    own, theirs = play.settings.read(HubSettings), of_node.read(HubSettings)
    hub = own.hub if theirs.hub == SPECS["hub"]["default"] else theirs.hub
    known: KnownHub | None = fileio.read_versioned(run.state.hub_file, layout.FORMAT)
    last = known["builder"] if known and known["hub"] == hub and known["builder"] in play.groups["all"] else None
    working = [last] if last else [*nodes, play.host]
    return {"hub": hub, "builder": inventory.builder(play.groups, theirs.builder or own.builder, working)}


def keep_kinds(play: Play, run: Run, versions: list[Version]) -> list[Problem]:
    """Stop the versions that are new to their nodes, if the hub has known their name as another kind. Return why."""
    new = [version for version in versions if version.name and not version.active]
    if not new:
        return []
    try:
        kinds = names.kinds_in(hub_contents(play, play.settings.read(HubSettings).hub))
        found = [scope.kind_conflict(version.name, version.engine["name"], kinds.get(version.name)) for version in new]
    except Failure as failure:
        found = [on_builder(run, failure.problem) for _node in new]
    for version, problem in zip(new, found):
        if problem:
            version.stop(problem)
    return [problem for problem in found if problem]


def on_builder(run: Run, problem: Problem) -> Problem:
    """Word a problem of the builder so that nobody takes it for the node's own."""
    code = "step_failed" if problem["code"] in ("unreachable", "no_answer") else problem["code"]
    return {**problem, "code": code, "message": f"On the builder {run.hub.builder}: {problem['message']}"}


def package_sources(play: Play, settings: NodeSettings) -> PackageSources:
    """Return where conda and pip look on the builder, for a version with these settings."""
    hub, sources = play.settings.read(HubSettings), play.settings.read(SourceSettings)
    return {
        "channels": settings.conda_channels,
        "conda_program": hub.conda_program,
        "pip": settings.pip_variables,
        "proxy": sources.proxy or None,
        "no_proxy": ",".join(sources.no_proxy),
    }


def by_sources(versions: list[Version]) -> list[list[Version]]:
    """Group the versions that one visit to the builder can serve. Most sites have one group."""
    groups: dict[str, list[Version]] = {}
    for version in versions:
        groups.setdefault(repr((version.settings.conda_channels, version.settings.pip_variables)), []).append(version)
    return list(groups.values())


def owner(run: Run, hub: str) -> str:
    """Return whose the hub's files are. One in a home is its user's, whose nodes cannot keep an identity without root."""
    return HOME if hub.startswith("~") else run.cluster


def hub_contents(play: Play, hub: str) -> HubContents:
    return play.require(modules.HUB_INFO, {"hub": hub})


def stop_unbuilt(run: Run, waiting: Mapping[str, list[Version]], problems: Mapping[str, Problem]) -> list[Problem]:
    """Stop the nodes whose build failed, and return why. Both mappings have the key of a build."""
    worded = {key: on_builder(run, problem) for key, problem in problems.items()}
    for key, problem in worded.items():
        for version in waiting[key]:
            version.stop(problem)
    return list(worded.values())
