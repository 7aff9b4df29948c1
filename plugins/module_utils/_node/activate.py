"""Points the image's usual name, and pytorch-run, at an image."""

from __future__ import annotations

from typing import TypedDict

from .._engines.base import Engine
from .._engines.known import engine_of
from .._problems import WARNING, Failure, problem
from .._types import DeployedImage, Deployment, Deployments, Enrolment, Membership, Problem
from . import check_memory, finding, launch, launcher, node_label
from . import state as node_state
from .naming import give_name, lacking_names, names_for
from .options import LaunchParams
from .state import NodeState


class ActivateParams(LaunchParams):
    name: str | None
    binds: list[str] | None
    deployment: Deployment | None
    rollback: bool
    enrolment: Enrolment | None
    files: dict[str, str] | None


class Summary(TypedDict):
    """One side of the diff."""

    active: str | None
    previous: str | None
    flags: list[str]
    binds: list[str]
    launcher: str


class Diff(TypedDict):
    before: Summary
    after: Summary


class Activated(TypedDict):
    changed: bool
    deployments: Deployments
    problems: list[Problem]
    diff: Diff


def _title(deployment: Deployment | None) -> str | None:
    if not deployment:
        return None
    image = deployment["image"]
    return f"{image['name'].partition('@')[0]}@{node_state.build_of(image)}"


def _summary(deployments: Deployments, launcher_is_current: bool) -> Summary:
    active = deployments["active"]
    binds = active["binds"] if active else []
    return {
        "active": _title(active),
        "previous": _title(deployments["previous"]),
        "flags": engine_of(active["engine"]).spec_flags(active["spec"]) if active else [],
        "binds": [f"{bind['source']}:{bind['target']}:{'ro' if bind['read_only'] else 'rw'}" for bind in binds],
        "launcher": "current" if launcher_is_current else "missing or outdated",
    }


def record(state: NodeState, deployment: Deployment, rollback: bool, enrolment: Enrolment | None) -> None:
    """Make a deployment the active one. The one that it replaces becomes the previous one if its image differs."""
    outgoing = state["active"]
    if enrolment and outgoing != deployment and enrolment["expected_mark"] != node_state.mark_of(state):
        raise Failure("node_changed", "What the node runs was changed after this run had surveyed it")
    if rollback:  # The image that is given up is no place to return to, so a second rollback changes nothing.
        state["previous"] = None
    elif outgoing and node_state.build_of(outgoing["image"]) != node_state.build_of(deployment["image"]):
        state["previous"] = outgoing
    state["active"] = deployment
    state["engine"] = deployment["engine"]["name"]
    if enrolment:
        state["membership"], state["hold"] = enrolment["membership"], enrolment["hold"]
    elif outgoing != deployment:
        state["hold"] = None


def _name_and_protect(engine: Engine, image: DeployedImage, lacking: list[str], state: NodeState) -> list[Problem]:
    """Give the image the names that it lacks, and keep kubelet from collecting any. Return at most one warning."""
    for name in lacking:
        give_name(engine, image["local_reference"], name, state)
    warnings = []
    for name in (image["local_reference"], *names_for(engine, image["name"])):
        warnings += engine.protect(name)
    return warnings[:1]


def _has_setting(membership: Membership | None, name: str) -> bool:
    return membership is not None and name in membership.get("settings", {})


def switch_to(deployment: Deployment, files: dict[str, str], params: ActivateParams, check: bool) -> Activated:
    """Make a deployment the one that users run. files are those of pytorch-run."""
    image, engine = deployment["image"], engine_of(deployment["engine"])
    state = node_state.load()
    before, membership_before = node_state.deployments_in(state), state["membership"]
    image_id = engine.image_id(image["local_reference"])
    lacking = lacking_names(engine, image["name"], image_id)
    if not image_id and not check:
        raise Failure("image_not_found", f"{image['local_reference']} is not on the node", "Run pytorch.yml to pull it.")

    record(state, deployment, params["rollback"], params["enrolment"])
    launcher_changed = launcher.install(files, state, check)
    state_changed = node_state.save(state, check)
    if _has_setting(membership_before, "metrics_dir") and not _has_setting(state["membership"], "metrics_dir"):
        check_memory.remove(check)  # Nothing would keep them up to date.
    problems = [] if check else _name_and_protect(engine, image, lacking, state)
    if _has_setting(membership_before, "node_label") and not _has_setting(state["membership"], "node_label"):
        _removed, warnings = node_label.remove(check)
        problems += warnings
    if launcher_changed and not check:
        broken = launcher.failure_of(launcher.LAUNCHER, image["local_reference"])
        problems += [broken] if broken else []
    after = node_state.deployments_in(state)
    return {
        "changed": launcher_changed or state_changed or bool(lacking) or not image_id,
        "deployments": after,
        "problems": problems,
        "diff": {"before": _summary(before, not launcher_changed), "after": _summary(after, True)},
    }


def _not_pulled_yet(name: str, failure: Failure) -> Activated:
    """Answer in check mode for an image that an earlier task would have pulled."""
    deployments = node_state.deployments_in(node_state.load())
    before = _summary(deployments, True)
    return {
        "changed": True,
        "deployments": deployments,
        "problems": [problem("image_not_found", str(failure), failure.problem["remedy"], WARNING)],
        "diff": {"before": before, "after": {**before, "active": name, "previous": before["active"]}},
    }


def activate(params: ActivateParams, check: bool) -> Activated:
    """Do the work of the module image_activate."""
    files = params["files"]
    if not files:
        raise Failure("bad_setting", "The launcher's files are missing", "Run image_activate as a task, through its action.")
    if params["deployment"]:
        return switch_to(node_state.require_whole(params["deployment"]), files, params, check)

    name = params["name"] or ""
    binds = [launch.parse_bind(text, "binds") for text in params["binds"] or []]
    try:
        found = finding.deployment_for(name, params)
    except Failure as failure:
        if check and failure.problem["code"] == "image_not_found":
            return _not_pulled_yet(name, failure)
        raise
    if params["binds"] is not None:
        found.deployment["binds"] = binds
    result = switch_to(found.deployment, files, params, check)
    return {**result, "problems": found.problems + result["problems"]}
