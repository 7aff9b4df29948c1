"""Decides when this node is drained in Slurm or cordoned in Kubernetes, and when it is given back."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._node.drain_reasons import reason_for
from .._problems import WARNING, Failure, problem
from .._system import kubelet
from .._system.host import Host
from .._types import DrainCount, Finding, Problem
from .schedulers import Kubernetes, Scheduler, Slurm, Standing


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


def _limit_reached(scheduler: Scheduler, limit: Limit) -> Problem | None:
    count = scheduler.count() or limit.by_controller
    if not count:
        message = "It is sick but still gets pods, since its kubelet may not count the nodes that are cordoned already"
        return problem("drain_limited", message, "Run verify.yml, or let kubelets list nodes as docs/reference/kubernetes.md shows.")
    if count["drained"] < max(1, int(limit.share * count["total"] + 1e-9)):
        return None
    how_many = f"{count['drained']} of {scheduler.title}'s {count['total']} nodes"
    return problem("drain_limited", f"It is sick but still gets jobs, since Torchyard has drained {how_many}")


def _decide(scheduler: Scheduler, standing: Standing, sick: list[Finding], limit: Limit) -> Drain:
    if standing.is_kept_by_others or not (sick or standing.our_reason):
        return Drain()
    if not sick:
        return Drain(action="resumed") if standing.may_resume else Drain(standing.our_reason)
    reason = reason_for(sick)
    if standing.our_reason:
        return Drain(reason, "updated" if reason != standing.our_reason or standing.needs_reason_again else None)
    refusal = _limit_reached(scheduler, limit)
    return Drain(problems=[refusal]) if refusal else Drain(reason, "drained")


def _warning(failure: Failure) -> Problem:
    return {**failure.problem, "severity": WARNING}


class Schedulers:
    """This node's schedulers, and what each says of it. The failure of one does not keep it from being drained in the other."""

    def __init__(self, host: Host) -> None:
        self.standings: list[tuple[Scheduler, Standing]] = []
        self.problems: list[Problem] = []
        slurm, kubeconfig = Slurm(host), kubelet.kubeconfig(host)
        try:
            if slurm.has_this_node:
                self.standings.append((slurm, slurm.standing()))
        except Failure as failure:
            self.problems.append(_warning(failure))
        try:
            if kubeconfig:
                kubernetes = Kubernetes(host, kubeconfig)
                self.standings.append((kubernetes, kubernetes.standing()))
        except Failure as failure:
            self.problems.append(_warning(failure))

    @property
    def our_reasons(self) -> list[str]:
        return [standing.our_reason for _scheduler, standing in self.standings if standing.our_reason]

    def apply(self, findings: list[Finding], limit: Limit, dry_run: bool) -> Drain:
        """Drain the node if one of its open findings says that its hardware is sick, or resume it if we drained it and none does."""
        sick, result = [each for each in findings if each["drains"]], Drain(problems=list(self.problems))
        if sick and not self.standings and not self.problems:
            result.problems.append(problem("drain_failed", "It is sick, but neither scontrol nor a kubelet here knows this node"))
        for scheduler, standing in self.standings:
            try:
                drain = _decide(scheduler, standing, sick, limit)
                if drain.action and drain.reason and not dry_run:
                    scheduler.drain(drain.reason)
                elif drain.action and not dry_run:
                    scheduler.resume()
            except Failure as failure:
                drain = Drain(standing.our_reason, problems=[_warning(failure)])
            result.reason, result.action = result.reason or drain.reason, result.action or drain.action
            result.problems += drain.problems
            result.schedulers += [scheduler.title] if drain.action or drain.reason else []
        return result
