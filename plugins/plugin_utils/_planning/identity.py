"""Decides which cluster a run is for, and whether its lock file may change that cluster. All pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from ...module_utils._problems import Failure, problem
from ...module_utils._types import Lock, Problem
from .._state import lock_file
from .._state.host import Host
from .plans import pinned_image


def cluster_of(nodes: Iterable[Host]) -> str | None:
    """Return the cluster to which most of these nodes belong."""
    counts = Counter(node.cluster for node in nodes if node.cluster)
    return counts.most_common(1)[0][0] if counts else None


def descending_from(lock: Lock, revisions: Iterable[str | None]) -> Lock:
    """Return the lock as a successor of these revisions too."""
    known = {*lock["revisions"], *filter(None, revisions)}
    if known == set(lock["revisions"]):
        return lock_file.revised(lock)
    return lock_file.revised({**lock, "revisions": sorted(known, key=lambda each: (lock_file.number_of(each), each))})


def strangers(lock: Lock, nodes: Collection[Host], path: str) -> dict[str, Problem]:
    """Return the nodes that belong to another cluster. If none belongs to this one, it is the lock file that is foreign."""
    others = {node.name: node.cluster for node in nodes if node.cluster not in (None, lock["cluster"])}
    if others and not any(node.cluster == lock["cluster"] for node in nodes):
        host, theirs = next(iter(others.items()))
        raise Failure("lock_foreign", f"{path} is that of the cluster {lock['cluster']}, and {host} belongs to {theirs}")
    return {
        host: problem("node_foreign", f"It belongs to the cluster {theirs}, not to {lock['cluster']}") for host, theirs in others.items()
    }


def stale(lock: Lock, path: str, who: str, revision: str) -> Failure:
    own = lock_file.revision_of(lock) or "none"
    return Failure("lock_stale", f"{who} has revision {revision} of the lock file, which {path} does not know: its own is {own}")


def _may_be_ahead(node: Host, lock: Lock, was_shared: bool) -> bool:
    """Judge a node that the first release deployed, and that therefore knows no revision.

    It is ahead if it has left the pinned image behind. In a folder that two inventories shared, any other image is suspect.
    """
    active, previous = node.active, node.facts["deployments"]["previous"]
    pinned = pinned_image(lock["images"], active["image"]["name"], node.facts["platform"]) if active else None
    if not active or not pinned or pinned["digest"] == active["image"]["digest"]:
        return False
    before = lock["images"][active["image"]["name"]].get("previous")
    is_behind = before and any(image["digest"] == active["image"]["digest"] for image in before["platforms"].values())
    return was_shared or (not is_behind and previous is not None and previous["image"]["digest"] == pinned["digest"])


def require_current(lock: Lock, nodes: Collection[Host], path: str, is_format_1: bool, was_shared: bool) -> None:
    """Refuse a lock file from which the nodes have moved on."""
    own = [node for node in nodes if node.cluster == lock["cluster"]]
    for node in sorted(own, key=lambda node: -lock_file.number_of(node.revision)):
        if node.revision and node.revision not in lock["revisions"]:
            raise stale(lock, path, node.name, node.revision)
    for node in nodes:
        if is_format_1 and not node.revision and _may_be_ahead(node, lock, was_shared):
            why = "another inventory has used this folder too" if was_shared else "the node has left that one behind"
            raise Failure("lock_stale", f"{path} pins another image than {node.name} runs, and {why}")
