"""The groups of options that the node modules share, as they arrive. _module.py has their specs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from .._engines.base import Engine
from .._engines.known import AUTO, find_engine
from .state import NodeState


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


def first_engine(names: Sequence[str], params: EngineParams) -> Engine:
    """Return the first of these engines that works."""
    return find_engine(
        names,
        namespace=params["containerd_namespace"],
        address=params["containerd_address"],
        hub=params["hub"],
        apptainer_program=params["apptainer_program"],
    )


def chosen_engine(params: EngineParams, state: NodeState) -> Engine:
    """Return the engine that is named, else the one that the node uses already, else the first that works."""
    if params["engine"] != "auto":
        return first_engine([params["engine"]], params)
    return first_engine([state["engine"]] if state["engine"] else AUTO, params)
