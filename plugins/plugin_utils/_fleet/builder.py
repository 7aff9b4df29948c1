"""What the fleet steps need to work in the hub, through the builder."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._hub.records import HubContents, PackageSources
from ...module_utils._types import Problem
from .._settings import inventory
from .._settings.groups import HubSettings, PipSettings, SourceSettings
from .._settings.reading import HUB
from .._state.node import Node
from .._state.run import Run
from .run_wide import refuse_ignored_settings
from .step import FleetAction


def choose_builder(action: FleetAction, run: Run) -> None:
    """Record the host that writes the hub, if any node needs one."""
    refuse_ignored_settings(run, [node for node in run.ready_nodes() if node.uses_hub], HUB)
    working = [node.name for node in run.ready_nodes() if node.uses_hub]
    if working:
        run.builder = inventory.builder(action.groups, action.settings.read(HubSettings).builder, working)


def on_builder(run: Run, problem: Problem) -> Problem:
    """Word a problem of the builder so that nobody takes it for the node's own."""
    code = "step_failed" if problem["code"] in ("unreachable", "no_answer") else problem["code"]
    return {**problem, "code": code, "message": f"On the builder {run.builder}: {problem['message']}"}


def package_sources(action: FleetAction) -> PackageSources:
    """Return where conda and pip look on the builder."""
    hub, sources = action.settings.read(HubSettings), action.settings.read(SourceSettings)
    return {
        "channels": hub.conda_channels,
        "conda_program": hub.conda_program,
        "pip": action.settings.read(PipSettings).pip_variables,
        "proxy": sources.proxy or None,
        "no_proxy": ",".join(sources.no_proxy),
    }


def owner(run: Run, hub: str) -> str:
    """Return whose the hub's files are. One in a home is its user's, whose nodes cannot keep an identity without root."""
    return "home" if hub.startswith("~") else run.cluster


def hub_contents(action: FleetAction, hub: str) -> HubContents:
    contents: HubContents = action.require("_hub_info", {"hub": hub})
    return contents


def stop_unbuilt(run: Run, waiting: Mapping[str, list[Node]], problems: Mapping[str, Problem]) -> list[Problem]:
    """Stop the nodes whose build failed, and return why. Both mappings have the key of a build."""
    worded = {key: on_builder(run, problem) for key, problem in problems.items()}
    for key, problem in worded.items():
        for node in waiting[key]:
            node.stop(problem)
    return list(worded.values())
