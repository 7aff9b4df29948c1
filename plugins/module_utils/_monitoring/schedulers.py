"""How Slurm and Kubernetes take a node out of service and give it back. Each keeps the record that a drain is ours."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from .._node import drain_reasons, slurm
from .._problems import Failure
from .._system import kube_api
from .._system.host import Host
from .._system.process import Outcome, why_no_answer
from .._types import DrainCount

REASON_ANNOTATION = "torchyard.cluster/cordon-reason"


@dataclass(frozen=True)
class Standing:
    """What a scheduler says of this node."""

    our_reason: str | None = None  # set if we have drained it
    is_kept_by_others: bool = False  # An admin, or the scheduler itself, has taken it out of service.
    may_resume: bool = True
    needs_reason_again: bool = False  # The scheduler has changed our reason, and would otherwise come to lose it.


class Scheduler(Protocol):
    """Every method may raise drain_failed."""

    title: str

    def standing(self) -> Standing: ...

    def count(self) -> DrainCount | None:
        """Count our drains in the whole cluster. None if this node may not know."""

    def drain(self, reason: str) -> None: ...

    def resume(self) -> None: ...


def _require(answer: Outcome | None, doing: str) -> str:
    if not answer or not answer.ok:
        raise Failure("drain_failed", f"{doing}: {why_no_answer(answer)}", "Check that root can run scontrol and sinfo there.")
    return answer.stdout


class Slurm:
    title = "Slurm"

    def __init__(self, host: Host) -> None:
        self.host, self.answer = host, slurm.show_node(host)

    @property
    def has_this_node(self) -> bool:
        """Whether it may have, since an answer that is an error does not tell."""
        return self.answer is not None and "not found" not in self.answer.output

    @property
    def node(self) -> slurm.SlurmNode:
        return slurm.parse_node(_require(self.answer, "scontrol cannot describe this node"))

    def standing(self) -> Standing:
        node = self.node
        if node.our_reason:
            return Standing(node.our_reason, may_resume=node.may_resume, needs_reason_again=node.may_lose_reason)
        return Standing(is_kept_by_others=bool({"DRAIN", "DOWN", "FAIL"} & set(node.states)))

    def count(self) -> DrainCount:
        answer = slurm.tool(self.host, "sinfo", "--all", "--noheader", "--Node", "--format=%N %E")
        lines = _require(answer, "sinfo cannot list the nodes").splitlines()
        reasons = {name: reason for name, _space, reason in (line.partition(" ") for line in lines)}
        return {"drained": sum(reason.startswith(drain_reasons.PREFIX) for reason in reasons.values()), "total": len(reasons)}

    def _update(self, *settings: str) -> None:
        _require(slurm.tool(self.host, "scontrol", "update", f"NodeName={self.node.name}", *settings), "scontrol cannot update this node")

    def drain(self, reason: str) -> None:
        self._update("State=DRAIN", f"Reason={reason}")

    def resume(self) -> None:
        self._update("State=RESUME")


def cordon_reason(node: kube_api.Node) -> str | None:
    """Return our reason, if the node's cordon is ours. Our annotation outlasts an admin's uncordon, so who set the field counts too."""
    ours = [each for each in node["metadata"].get("managedFields", []) if each.get("manager") == kube_api.MANAGER]
    if not node["spec"].get("unschedulable") or not any("f:unschedulable" in each.get("fieldsV1", {}).get("f:spec", {}) for each in ours):
        return None
    return node["metadata"].get("annotations", {}).get(REASON_ANNOTATION)


@contextlib.contextmanager
def _asking_kubernetes() -> Iterator[None]:
    try:
        yield
    except kube_api.ApiError as error:
        raise Failure("drain_failed", f"Kubernetes: {error}", "Check that this node's kubelet reaches the API server.") from error


class Kubernetes:
    title = "Kubernetes"

    def __init__(self, host: Host, kubeconfig: str) -> None:
        with _asking_kubernetes():
            self.api = kube_api.Api(host, kubeconfig)

    def standing(self) -> Standing:
        with _asking_kubernetes():
            node = self.api.node()
        reason = cordon_reason(node)
        reason = reason if reason and drain_reasons.is_ours(reason) else None
        return Standing(reason, is_kept_by_others=not reason and node["spec"].get("unschedulable", False))

    def count(self) -> DrainCount | None:
        with _asking_kubernetes():
            nodes = self.api.all_nodes()
        return {"drained": sum(bool(cordon_reason(node)) for node in nodes), "total": len(nodes)} if nodes else None

    def drain(self, reason: str) -> None:
        with _asking_kubernetes():
            self.api.change_node({"metadata": {"annotations": {REASON_ANNOTATION: reason}}, "spec": {"unschedulable": True}})

    def resume(self) -> None:
        with _asking_kubernetes():
            self.api.change_node({"metadata": {"annotations": {REASON_ANNOTATION: None}}, "spec": {"unschedulable": None}})
