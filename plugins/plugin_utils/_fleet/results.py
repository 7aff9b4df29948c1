"""Takes the results that node tasks have registered into the controller's record of each node."""

from __future__ import annotations

import re
from typing import TypedDict

from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import ERROR, problem
from ...module_utils._system.diagnosis import last_words
from ...module_utils._types import Cleanup, FailedReplica, Finding, NodeVersion, ProbeResult, Problem
from .._state.host import Host
from .._state.version import Version

# How Python 3.6, Python 3.8 and Ansible itself refuse our modules.
OLD_PYTHON = r"future feature annotations is not defined|'type' object is not subscriptable|requires a minimum of Python"


class Outcome(TypedDict, total=False):
    """What Ansible, or any of our modules, may put in a task's result."""

    changed: bool
    failed: bool
    skipped: bool
    unreachable: bool
    msg: str
    module_stdout: str
    module_stderr: str
    problem: Problem


class WithWarnings(Outcome, total=False):
    problems: list[Problem]


class ProbeOutcome(Outcome, ProbeResult):
    """The keys of ProbeResult are there if the probe ran."""


class ProbesOutcome(ProbeOutcome, total=False):
    versions: dict[str, ProbeOutcome]


class PullOutcome(WithWarnings, total=False):
    failed_replicas: list[FailedReplica]


class PullsOutcome(PullOutcome, total=False):
    results: list[PullOutcome]  # one for each order, unless the loop broke off


class SwitchOutcome(WithWarnings):
    versions: dict[str, NodeVersion]
    default_version: str | None
    not_switched: dict[str, Problem]


class ActOutcome(WithWarnings):
    findings: list[Finding]
    action: str | None
    drain_reason: str | None
    schedulers: list[str]


class CleanupOutcome(Outcome, total=False):
    """A clean-up that ran has all these keys, even if it failed."""

    removed: list[str]
    freed: int
    problems: list[Problem]


def failure_of(outcome: Outcome) -> Problem | None:
    """Return why a task failed, or None if it did not."""
    if outcome.get("unreachable"):
        return outcome.get("problem") or problem("unreachable", last_words(str(outcome.get("msg", ""))))
    if not outcome.get("failed"):
        return None
    if outcome.get("problem"):
        return {**outcome["problem"], "severity": ERROR}
    # ansible-core 2.16 ends its own errors with an excerpt of the task, which would push out the cause.
    message = str(outcome.get("msg") or "").partition("The error appears to be in")[0]
    printed = message, outcome.get("module_stdout"), outcome.get("module_stderr")
    output = "\n".join(str(text or "") for text in printed)
    if re.search(OLD_PYTHON, output):  # Under Mitogen, or behind a command such as env, no other could be tried.
        return problem(
            "python_missing", f"Its Python is too old: {last_words(output)}", "Name Python 3.9 or later in ansible_python_interpreter."
        )
    return problem("step_failed", last_words(output))


def stops(version: Version, outcome: Outcome) -> bool:
    """Stop the version if the task failed, and say whether it did."""
    failure = failure_of(outcome)
    if failure:
        version.stop(failure)
    return failure is not None


def take_pull(version: Version, outcome: PullOutcome, closed_port: Problem | None = None) -> None:
    """closed_port is the registry's warning about its firewall, which explains a pull that was refused or dropped."""
    version.to_pull, version.failed_replicas = False, outcome.get("failed_replicas", [])
    found = outcome.get("problem")
    if found and closed_port and found["code"] in ("registry_unreachable", "timed_out"):
        message = f"{closed_port['message']}. {found['message']}"
        outcome = {**outcome, "problem": {**found, "message": message, "remedy": closed_port["remedy"]}}
    if not stops(version, outcome):
        version.add_problems(*outcome["problems"])


def take_listed_pulls(host: Host, outcome: PullsOutcome, closed_port: Problem | None) -> None:
    results = iter(outcome.get("results", []))
    for version in host.listed_pulls:
        take_pull(version, next(results, outcome), closed_port)


def probe_result(version: Version, outcome: ProbeOutcome) -> ProbeResult | None:
    """Return what the probe found. A device that fails does not stop its node; a probe that cannot run does."""
    if not outcome.get("devices"):
        stops(version, outcome)
        return None
    return {
        "level": outcome["level"],
        "devices": outcome["devices"],
        "problems": outcome["problems"],
        "torch": outcome["torch"],
        "regressed": outcome["regressed"],
        "allreduce": outcome["allreduce"],
        "allreduce_failed": outcome["allreduce_failed"],
    }


def take_probes(host: Host, outcome: ProbesOutcome) -> None:
    for version in [each for each in host.versions if each.ready and each.to_probe]:
        version.to_probe = False
        own = None if version is host.lead else outcome.get("versions", {}).get(version.name)
        if own and not own.get("devices"):
            version.stop(*own["problems"])
        else:
            version.result = probe_result(version, own or outcome)


def take_switch(host: Host, outcome: SwitchOutcome, check_mode: bool) -> None:
    switching, retired, host.to_retire = host.switching, host.to_retire, []
    for version in switching or [host.lead]:
        version.to_switch = False
        stops(version, outcome)
    if failure_of(outcome):
        return
    host.retired = retired
    (switching or [host.lead])[0].add_problems(*outcome["problems"])
    if not check_mode:
        host.held, host.default = outcome["versions"], outcome["default_version"] or UNNAMED
        host.see_holds()
    for version in switching:
        if version.name in outcome["not_switched"]:
            version.stop(outcome["not_switched"][version.name])
        else:
            version.switched, version.active = True, host.active_of(version.name)


def take_profile(host: Host, outcome: Outcome) -> None:
    host.profile = None
    stops(host.lead, outcome)


def take_action(host: Host, outcome: ActOutcome) -> None:
    host.to_act_on = None
    if not stops(host.lead, outcome):
        host.drain_action, host.drain_reason = outcome["action"], outcome["drain_reason"]
        host.drained_in = outcome["schedulers"]
        host.findings = outcome["findings"]  # It may know of more, from its own checks or from its scheduler.
        host.add_problems(*outcome["problems"])


def cleanup_of(outcome: CleanupOutcome) -> tuple[Cleanup | None, list[Problem]]:
    """Return what a clean-up did, or None if it could not run, and its problems."""
    if "removed" not in outcome:
        failure = failure_of(outcome)
        return None, [failure] if failure else []
    problems = outcome["problems"]
    return {"changed": outcome["changed"], "removed": outcome["removed"], "freed": outcome["freed"], "problems": problems}, problems
