"""The groups of options that the node modules share, as they arrive. _module.py has their specs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from .._engines.base import Engine
from .._engines.known import AUTO, find_engine
from .._engines.nerdctl import PODS_NAMESPACE
from .._problems import Failure
from .._system import kubelet
from .._system.host import Host
from .state import NodeState, versions_in


class EngineParams(TypedDict):
    engine: str
    containerd_namespace: str | None
    containerd_address: str | None
    apptainer_program: str | None
    hub: str


class NodeParams(EngineParams):
    """ENGINE and HARDWARE."""

    vendor: str
    ignore_devices: list[str]
    detect_timeout: int


class LaunchParams(NodeParams):
    """ENGINE, HARDWARE and LAUNCH."""

    launch_flags: str
    shm_size: str
    engine_args: list[str]
    apptainer_args: list[str]
    require_accelerator: bool
    ignore_checks: list[str]


def is_for_pods(state: NodeState) -> bool:
    """Tell whether images belong where kubelet finds them. A node that has ours in another namespace already stays with that."""
    used = {image["engine"].get("namespace") for image in state["images"].values()}
    running = [version["active"]["engine"] for version in versions_in(state).values() if version["active"]]
    if state["active"] or any("namespace" in engine for engine in running):
        used = {engine.get("namespace") for engine in running}
    return (not used or PODS_NAMESPACE in used) and kubelet.kubeconfig(Host()) is not None


def first_engine(names: Sequence[str], params: EngineParams, for_pods: bool) -> Engine:
    """Return the first of these engines that works."""
    try:
        return find_engine(
            names,
            namespace=params["containerd_namespace"],
            address=params["containerd_address"],
            hub=params["hub"],
            apptainer_program=params["apptainer_program"],
            for_pods=for_pods,
        )
    except Failure as failure:
        if for_pods and failure.problem["code"] == "engine_missing" and "nerdctl" in names:
            remedy = "This is a node of Kubernetes. Install nerdctl alone, which then uses the containerd that is there."
            raise Failure("engine_missing", str(failure), remedy) from failure
        raise


def chosen_engine(params: EngineParams, state: NodeState) -> Engine:
    """Return the engine that is named, else the one that the node uses already, else the first that works."""
    if params["engine"] != "auto":
        return first_engine([params["engine"]], params, is_for_pods(state))
    return first_engine([state["engine"]] if state["engine"] else AUTO, params, is_for_pods(state))
