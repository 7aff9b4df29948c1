"""The node's label in Kubernetes, and label.json, which records that it is ours and why it is there or not."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from .._problems import problem
from .._system import fileio, kubelet
from .._system.host import Host
from .._system.kube_api import Api, ApiError
from .._system.shapes import Shape
from .._types import Problem
from . import state as node_state

FORMAT = 2


class LabelRecord(TypedDict):
    format: int
    key: str
    passed: str | None  # the digest of the image in which every device last computed correctly


def path() -> Path:
    return node_state.PATH.with_name("label.json")


def load() -> LabelRecord | None:
    """Return None if there is no record or a damaged one. The next probe makes it again."""
    stored: LabelRecord | None = fileio.read_replaceable(path(), FORMAT)
    return stored if Shape(LabelRecord).fits(stored) else None


def set_labels(host: Host, wanted: dict[str, str | None], check: bool) -> bool:
    """Give the node these labels, where None removes one. Return whether any differed. Raises ApiError."""
    kubeconfig = kubelet.kubeconfig(host)
    if not kubeconfig:
        return False
    api = Api(host, kubeconfig)
    present = api.node()["metadata"].get("labels", {})
    changes = {key: value for key, value in wanted.items() if present.get(key) != value}
    if changes and not check:
        api.change_node({"metadata": {"labels": changes}})
    return bool(changes)


def remove(check: bool) -> tuple[list[str], list[Problem]]:
    """Remove our label, if we have recorded one. Return what was removed, and a warning if that failed."""
    record = load()
    if not record:
        return [], []
    try:
        set_labels(Host(), {record["key"]: None}, check)
    except ApiError as error:
        if error.status != 404:  # The node has left the cluster, and its labels with it.
            remedy = f"Remove it by hand: kubectl label node NAME {record['key']}-"
            return [], [problem("label_failed", f"The label {record['key']} stays: {error}", remedy)]
    if not check:
        path().unlink()
    return [f"the label {record['key']}"], []
