"""Decides when this node is drained in Slurm or cordoned in Kubernetes, and when it is given back."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from .._problems import WARNING, Failure, problem
from .._system import kubelet
from .._system.host import Host
from .._types import Check, DrainCount, Finding, Problem
from .findings import TESTS, is_cleared, is_sick
from .schedulers import PREFIX, Kubernetes, Scheduler, Slurm

MOST_CAUSES = 3  # in a reason


@dataclass(frozen=True)
class Limit:
    """How much of the cluster we may keep drained, so that neither many runs nor many nodes' own checks can empty it."""

    share: float
    by_controller: DrainCount | None = None  # what a playbook has counted, for a node that may not ask its scheduler


@dataclass
class Drain:
    """What was done, or would be in check mode."""

    reason: str | None = None  # ours, if the node is drained by us afterwards
    action: str | None = None  # drained, resumed or updated
    problems: list[Problem] = field(default_factory=list)
    schedulers: list[str] = field(default_factory=list)  # those to which the reason or the action applies


def reason_for(findings: list[Finding], also_needed: list[str]) -> str:
    """Say briefly what is wrong with which card, and which tests must pass before the node is resumed."""
    causes = []
    for each in findings:
        address = re.search(r"\b[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", each["problem"]["message"])
        causes.append(f"{each['problem']['code']} {address[0]}" if address else each["problem"]["code"])
    needed = {*also_needed, *(test for each in findings for test in each["cleared_by"])}
    named = ", ".join(list(dict.fromkeys(causes))[:MOST_CAUSES])
    return f"{PREFIX}{named}; until these pass: {', '.join(test for test in (*TESTS, 'admin') if test in needed)}"


def tests_in(reason: str) -> list[str]:
    """Return the tests that our reason names. If somebody has cut them from it, no check resumes the node."""
    found = re.search(r"; until these pass: ([a-z, -]+)$", reason)
    return found[1].split(", ") if found else ["admin"]


def _limit_reached(scheduler: Scheduler, limit: Limit) -> Problem | None:
    count = scheduler.count() or limit.by_controller
    if not count:
        message = "It is sick but still gets pods, since its kubelet may not count the nodes that are cordoned already"
        return problem("drain_limited", message, "Run verify.yml, or let kubelets list nodes as docs/kubernetes.md shows.")
    if count["drained"] < max(1, int(limit.share * count["total"] + 1e-9)):
        return None
    how_many = f"{count['drained']} of {scheduler.title}'s {count['total']} nodes"
    return problem("drain_limited", f"It is sick but still gets jobs, since Torchyard has drained {how_many}")


def _decide(scheduler: Scheduler, check: Check, limit: Limit) -> Drain:
    standing, sick = scheduler.standing(), [each for each in check["findings"] if each["drains"]]
    if standing.is_kept_by_others or not (sick or standing.our_reason):
        return Drain()
    if not standing.our_reason:
        refusal = _limit_reached(scheduler, limit)
        return Drain(problems=[refusal]) if refusal else Drain(reason_for(sick, []), "drained")

    needed = tests_in(standing.our_reason)
    is_over = is_cleared(needed, check)
    if not sick and is_over and standing.may_resume:
        return Drain(action="resumed")
    is_covered = not is_over and all(set(each["cleared_by"]) <= set(needed) for each in sick)
    reason = reason_for(sick, [] if is_over else needed)
    if not sick or is_covered or reason == standing.our_reason:
        return Drain(standing.our_reason)
    return Drain(reason, "updated")


def _apply_in(scheduler: Scheduler, check: Check, limit: Limit, dry_run: bool) -> Drain:
    drain = _decide(scheduler, check, limit)
    if drain.action and not dry_run:
        if drain.reason:
            scheduler.drain(drain.reason)
        else:
            scheduler.resume()
    if drain.action or drain.reason:
        drain.schedulers = [scheduler.title]
    return drain


def apply(host: Host, check: Check, limit: Limit, dry_run: bool) -> Drain:
    """Drain the node if the check has found its hardware sick, or resume it if we drained it and it is well.

    A node may belong to both schedulers, and the failure of one does not keep it from being drained in the other.
    """
    slurm, kubeconfig = Slurm(host), kubelet.kubeconfig(host)
    connections: list[Callable[[], Scheduler]] = []
    if slurm.has_this_node or (is_sick(check) and not kubeconfig):  # A sick node that has neither must say so.
        connections.append(lambda: slurm)
    if kubeconfig:
        connections.append(lambda: Kubernetes(host, kubeconfig))

    result = Drain()
    for connect in connections:
        try:
            drain = _apply_in(connect(), check, limit, dry_run)
        except Failure as failure:
            drain = Drain(problems=[{**failure.problem, "severity": WARNING}])
        result.reason, result.action = result.reason or drain.reason, result.action or drain.action
        result.problems += drain.problems
        result.schedulers += drain.schedulers
    return result
