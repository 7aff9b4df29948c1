"""Points pytorch-run at each version's image, and the usual name at the default's."""

from __future__ import annotations

from typing import TypedDict

from .._engines.base import Engine
from .._engines.known import engine_of
from .._problems import WARNING, Failure, problem
from .._types import DeployedImage, Deployment, Deployments, Enrolment, Membership, NodeVersion, Problem, VersionChanges
from . import check_memory, finding, launch, launcher, node_label, open_findings
from . import state as node_state
from .naming import give_name, lacking_names, names_for
from .options import LaunchParams
from .state import UNNAMED, NodeState
from .switching import as_default, record


class ActivateParams(LaunchParams):
    name: str | None
    binds: list[str] | None
    deployment: Deployment | None
    rollback: bool
    versions: VersionChanges | None
    enrolment: Enrolment | None
    files: dict[str, str] | None


class Summary(TypedDict):
    """One side of the diff."""

    active: str | None
    previous: str | None
    flags: list[str]
    binds: list[str]
    launcher: str
    versions: dict[str, str]


class Diff(TypedDict):
    before: Summary
    after: Summary


class Activated(TypedDict):
    changed: bool
    deployments: Deployments
    versions: dict[str, NodeVersion]
    default_version: str | None
    not_switched: dict[str, Problem]
    problems: list[Problem]
    diff: Diff


def _title(deployment: Deployment | None) -> str | None:
    if not deployment:
        return None
    image = deployment["image"]
    return f"{image['name'].partition('@')[0]}@{node_state.build_of(image)}"


def _summary(state: NodeState, launcher_is_current: bool) -> Summary:
    active = node_state.default_in(state)["active"]
    binds = active["binds"] if active else []
    versions = {}
    for name, version in state["versions"].items():
        remarks = [" (default)" if name == state["default_version"] else "", " (retired)" if version.get("retired") else ""]
        versions[name] = f"{_title(version['active'])}{''.join(remarks)}"
    return {
        "active": _title(active),
        "previous": _title(node_state.previous_default(state)),
        "flags": engine_of(active["engine"]).spec_flags(active["spec"]) if active else [],
        "binds": [f"{bind['source']}:{bind['target']}:{'ro' if bind['read_only'] else 'rw'}" for bind in binds],
        "launcher": "current" if launcher_is_current else "missing or outdated",
        "versions": versions,
    }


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


def _absent(changes: VersionChanges) -> dict[str, Problem]:
    """Return the versions whose new image is not on the node, each with that problem."""
    absent = {}
    for name, switch in changes["switches"].items():
        deployment = node_state.require_whole(switch["deployment"])
        reference = deployment["image"]["local_reference"]
        if not engine_of(deployment["engine"]).image_id(reference):
            absent[name] = problem("image_not_found", f"{reference} is not on the node", "Run pytorch.yml to pull it.")
    return absent


def _without(changes: VersionChanges, absent: dict[str, Problem]) -> VersionChanges:
    """Return the changes to the other versions. If that leaves none, fail."""
    switches = {name: switch for name, switch in changes["switches"].items() if name not in absent}
    if absent and not switches:
        raise Failure.of(next(iter(absent.values())))
    return {**changes, "switches": switches, "default": None if changes["default"] in absent else changes["default"]}


def _name_default(state: NodeState, check: bool) -> tuple[bool, list[Problem]]:
    """Give the default's image its names. Return whether it lacked any, and warnings."""
    active = node_state.default_in(state)["active"]
    if not active:
        return False, []
    image, engine = active["image"], engine_of(active["engine"])
    lacking = lacking_names(engine, image["name"], engine.image_id(image["local_reference"]))
    return bool(lacking), [] if check else _name_and_protect(engine, image, lacking, state)


def _drop_what_settings_left(before: Membership | None, after: Membership | None, check: bool) -> list[Problem]:
    """Remove the metrics and the label once their settings are gone, since nothing would keep them up to date."""
    if _has_setting(before, "metrics_dir") and not _has_setting(after, "metrics_dir"):
        check_memory.remove(check)
    if _has_setting(before, "node_label") and not _has_setting(after, "node_label"):
        return node_label.remove(check)[1]
    return []


def _result(state: NodeState, before: Summary) -> Activated:
    return {
        "changed": False,
        "deployments": node_state.deployments_in(state),
        "versions": node_state.versions_in(state),
        "default_version": state["default_version"],
        "not_switched": {},
        "problems": [],
        "diff": {"before": before, "after": _summary(state, True)},
    }


def apply(changes: VersionChanges, files: dict[str, str], enrolment: Enrolment | None, check: bool) -> Activated:
    """Make these deployments the ones that users run. files are those of pytorch-run."""
    state, absent = node_state.load(), _absent(changes)
    before, membership_before = _summary(state, True), state["membership"]
    if not check:  # An earlier task would have pulled them.
        changes = _without(changes, absent)
    record(state, changes, enrolment)
    if enrolment and enrolment["is_clone"]:
        open_findings.remove(check)
    launcher_changed = launcher.install(files, state, check)
    state_changed = node_state.save(state, check)

    is_of_default = (state["default_version"] or UNNAMED) in changes["switches"]
    lacked_names, problems = _name_default(state, check) if is_of_default else (False, [])
    problems += _drop_what_settings_left(membership_before, state["membership"], check)
    if launcher_changed and not check:
        tried = [launcher.failure_of(launcher.LAUNCHER, each["deployment"], name) for name, each in changes["switches"].items()]
        problems += [broken for broken in tried if broken]
    if launcher_changed:
        before["launcher"] = "missing or outdated"
    return {
        **_result(state, before),
        "changed": launcher_changed or state_changed or lacked_names or (check and bool(absent)),
        "not_switched": {} if check else absent,
        "problems": problems,
    }


def _not_pulled_yet(name: str, failure: Failure) -> Activated:
    """Answer in check mode for an image that an earlier task would have pulled."""
    state = node_state.load()
    before = _summary(state, True)
    return {
        **_result(state, before),
        "changed": True,
        "problems": [problem("image_not_found", str(failure), failure.problem["remedy"], WARNING)],
        "diff": {"before": before, "after": {**before, "active": name, "previous": before["active"]}},
    }


def activate(params: ActivateParams, check: bool) -> Activated:
    """Do the work of the module image_activate."""
    files, enrolment = params["files"], params["enrolment"]
    if not files:
        raise Failure("bad_setting", "The launcher's files are missing", "Run image_activate as a task, through its action.")
    if params["versions"]:
        return apply(params["versions"], files, enrolment, check)
    if params["deployment"]:
        return apply(as_default(node_state.load(), params["deployment"], params["rollback"]), files, enrolment, check)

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
    result = apply(as_default(node_state.load(), found.deployment, params["rollback"]), files, enrolment, check)
    return {**result, "problems": found.problems + result["problems"]}
