"""How a switch changes a node's state. All pure."""

from __future__ import annotations

from .._problems import Failure
from .._types import Deployment, Enrolment, NodeVersion, Switch, VersionChanges
from . import state as node_state
from .state import UNNAMED, NodeState


def _switched(version: NodeVersion, switch: Switch) -> NodeVersion:
    """Return a version with its new deployment. The one that this replaces becomes the previous one if its image differs."""
    outgoing, previous, image = version["active"], version["previous"], switch["deployment"]["image"]
    if switch["rollback"]:  # The image that is given up is no place to return to, so a second rollback changes nothing.
        previous = None
    elif outgoing and node_state.build_of(outgoing["image"]) != node_state.build_of(image):
        is_overwritten = outgoing["image"]["local_reference"] == image["local_reference"] and image["name"].startswith("/")
        previous = None if is_overwritten else outgoing
    return {"active": switch["deployment"], "previous": previous, "hold": switch["hold"]}


def _running(state: NodeState) -> tuple[dict[str, Deployment | None], str | None]:
    return {name: version["active"] for name, version in node_state.versions_in(state).items()}, state["default_version"]


def _note_former_default(state: NodeState, name: str, deployment: Deployment | None, changes: VersionChanges) -> None:
    """Keep the way back to the default that the node had before these changes, unless that is the new default's own previous."""
    new_name, now = state["default_version"] or UNNAMED, node_state.default_in(state)["active"]
    if not deployment or not now or node_state.build_of(deployment["image"]) == node_state.build_of(now["image"]):
        return
    switch = changes["switches"].get(new_name)
    if new_name == name or (switch and (switch["rollback"] or switch["continues"] == name)):
        state.pop("former_default", None)
    else:
        state["former_default"] = {"version": name, "build": node_state.build_of(deployment["image"])}


def record(state: NodeState, changes: VersionChanges, enrolment: Enrolment | None) -> None:
    """Write the changes into the state. They are refused if they would overwrite what another run has done since the survey."""
    mark_before, before = node_state.mark_of(state), _running(state)
    versions, default = node_state.versions_in(state), state["default_version"] or UNNAMED
    for name, switch in changes["switches"].items():
        origin = name if switch["continues"] is None else switch["continues"]
        node_state.set_version(state, name, _switched(versions.get(origin) or node_state.no_version(), switch))
        if not switch["has_own_engine"]:
            state["engine"] = switch["deployment"]["engine"]["name"]
    if changes["default"] in node_state.versions_in(state):
        state["default_version"] = changes["default"] or None
    _note_former_default(state, default, versions[default]["active"] if default in versions else None, changes)
    if changes["declared"] is not None:
        for name, version in state["versions"].items():
            node_state.set_version(state, name, {**version, "retired": name not in changes["declared"]})

    if enrolment and _running(state) != before and enrolment["expected_mark"] != mark_before:
        raise Failure("node_changed", "What the node runs was changed after this run had surveyed it")
    if enrolment:
        state["membership"] = enrolment["membership"]


def as_default(state: NodeState, deployment: Deployment, rollback: bool) -> VersionChanges:
    """Return the changes that make a deployment the unnamed version, and that the default."""
    hold = state["hold"] if deployment == state["active"] else None
    switch: Switch = {"deployment": deployment, "continues": None, "rollback": rollback, "hold": hold, "has_own_engine": False}
    return {"switches": {UNNAMED: switch}, "default": UNNAMED, "declared": None}
