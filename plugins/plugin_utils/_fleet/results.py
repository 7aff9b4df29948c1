"""Takes the results that hosts have handed in into the controller's record of each node."""

from __future__ import annotations

from typing import Any

from ...module_utils._node.state import UNNAMED
from ...module_utils._types import Cleanup, ProbeResult, Problem
from .._state.host import Host
from .._state.run import Run
from .._state.version import Version
from . import handout, modules
from .modules import Acted, Cleaned, Module, Outcome, Probed, ProbedVersions, Pulled, Result, Switched
from .outcomes import failure_of


def all_of(run: Run, module: Module[Result], host: str, count: int) -> list[Result]:
    """Return the result of each of a host's orders. Ansible may fail a task before it reaches us, and silence must not pass."""
    none: Any = {"failed": True, "msg": f"The task that executes {module.name} left no result. Ansible has printed why, at that task"}
    return [result or none for result in handout.take_results(run.folder, host, module.name) or [None] * count]


def one_of(run: Run, module: Module[Result], host: str) -> Result:
    return all_of(run, module, host, 1)[0]


def _due(run: Run, module: Module[Result]) -> list[Host]:
    """Return the hosts that may have had an order for a module."""
    return [host for host in run.nodes.values() if not host.is_left_out] if handout.is_ordered(run, module.name) else []


def stops(version: Version, outcome: Outcome) -> bool:
    """Stop the version if the task failed, and say whether it did."""
    failure = failure_of(outcome)
    if failure:
        version.stop(failure)
    return failure is not None


def _take_pull(version: Version, outcome: Pulled, closed_port: Problem | None) -> None:
    """closed_port is the registry's warning about its firewall, which explains a pull that was refused or dropped."""
    version.to_pull, version.failed_replicas = False, outcome.get("failed_replicas", [])
    found = outcome.get("problem")
    if found and closed_port and found["code"] in ("registry_unreachable", "timed_out"):
        message = f"{closed_port['message']}. {found['message']}"
        outcome = {**outcome, "problem": {**found, "message": message, "remedy": closed_port["remedy"]}}
    if not stops(version, outcome):
        version.add_problems(*outcome["problems"])


def take_pulls(run: Run, wave: int) -> None:
    for host in _due(run, modules.IMAGE_PULL):
        pulling = host.pulling if host.wave == wave else []
        for version, outcome in zip(pulling, all_of(run, modules.IMAGE_PULL, host.name, len(pulling)) if pulling else []):
            _take_pull(version, outcome, run.registry.closed_port)


def probe_result(version: Version, outcome: Probed) -> ProbeResult | None:
    """Return what the probe found. A device that fails does not stop its node; a probe that cannot run does."""
    if not outcome.get("devices"):
        stops(version, outcome)
        return None
    result: ProbeResult = {
        "level": outcome["level"],
        "devices": outcome["devices"],
        "problems": outcome["problems"],
        "torch": outcome["torch"],
        "regressed": outcome["regressed"],
        "allreduce": outcome["allreduce"],
        "allreduce_failed": outcome["allreduce_failed"],
    }
    return {**result, "links": outcome["links"]} if "links" in outcome else result


def _take_probes(host: Host, outcome: ProbedVersions) -> None:
    for version in [each for each in host.versions if each.ready and each.to_probe]:
        version.to_probe = False
        own = None if version is host.lead else outcome.get("versions", {}).get(version.name)
        if own and not own.get("devices"):
            version.stop(*own["problems"])
        else:
            version.result = probe_result(version, own or outcome)


def take_probes(run: Run) -> None:
    for host in _due(run, modules.IMAGE_VERIFY):
        if any(each.ready and each.to_probe for each in host.versions):
            _take_probes(host, one_of(run, modules.IMAGE_VERIFY, host.name))


def _take_switch(host: Host, outcome: Switched, check_mode: bool) -> None:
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


def take_switches(run: Run) -> None:
    """Take the switches and the login scripts, as far as an earlier step has not."""
    for host in _due(run, modules.IMAGE_ACTIVATE):
        if host.switching or host.to_retire:
            _take_switch(host, one_of(run, modules.IMAGE_ACTIVATE, host.name), run.check_mode)
        if host.profile:
            host.profile = None
            stops(host.lead, one_of(run, modules.PROFILE, host.name))


def _take_action(host: Host, outcome: Acted) -> None:
    host.to_act_on = None
    if not stops(host.lead, outcome):
        host.drain_action, host.drain_reason = outcome["action"], outcome["drain_reason"]
        host.drained_in = outcome["schedulers"]
        host.findings = outcome["findings"]  # It may know of more, from its own checks or from its scheduler.
        host.add_problems(*outcome["problems"])


def take_actions(run: Run) -> None:
    for host in run.nodes.values():
        if host.to_act_on and handout.is_ordered(run, modules.ACT.name):  # A node that has been stopped acts too.
            _take_action(host, one_of(run, modules.ACT, host.name))


def cleanup_of(outcome: Cleaned) -> tuple[Cleanup | None, list[Problem]]:
    """Return what a clean-up did, or None if it could not run, and its problems."""
    if "removed" not in outcome:
        failure = failure_of(outcome)
        return None, [failure] if failure else []
    problems = outcome["problems"]
    return {"changed": outcome["changed"], "removed": outcome["removed"], "freed": outcome["freed"], "problems": problems}, problems
