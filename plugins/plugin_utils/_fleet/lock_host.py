"""What the fleet steps ask of the cluster's lock host: its run lock, and the record that other checkouts can see."""

from __future__ import annotations

import time
from typing import TypedDict

from ...module_utils._node.lock_host import Visit
from ...module_utils._problems import Failure, problem
from ...module_utils._system.lease import Holder, Rival
from ...module_utils._system.reference import stored_as
from ...module_utils._types import HostHolds, Lock
from .._planning import identity, removal
from .._settings.groups import RegistrySettings
from .._state import lock_file, run_lock
from .._state.lock_file import Entries
from .._state.run import Run
from . import modules
from .play import Play


class News(TypedDict, total=False):
    """The options of the module _cluster_lock that differ from one visit to the next."""

    images: list[str]
    nodes: dict[str, list[str]]
    holds: dict[str, HostHolds]
    lock: Lock
    imported: Entries
    withdrawn: list[str]
    release: bool


def visit(play: Play, run: Run, news: News) -> Visit | None:
    """Take or renew the run lock, and store news. Raises if another run has the lock.

    A lock host that is down must not stop a rollback, so that is only a warning. Each node still refuses a stale change.
    """
    storage = None if run.registry.is_sites else play.settings.read(RegistrySettings).registry_storage
    answers: list[Visit] = []

    def attempt(ended: list[Holder]) -> list[Rival]:
        answers.append(
            play.require(modules.CLUSTER_LOCK, {"cluster": run.cluster, "storage": storage, "lease": run.lease, "ended": ended, **news})
        )
        return answers[-1]["rivals"]

    run.claim.on_lock_host = False
    try:
        run_lock.acquire(attempt, run.nodes_at_work)
    except Failure as failure:
        if failure.problem["code"] in ("already_running", "newer_format"):
            raise
        run.problems.append(problem("run_lock_skipped", f"On {run.claim.host}: {failure}"))
        return None
    run.claim.on_lock_host = not run.check_mode and not news.get("release")
    return answers[-1]


def require_current(run: Run, answer: Visit) -> None:
    """Refuse the run if the cluster's record has a revision that its lock file lacks."""
    latest = answer["revisions"][-1] if answer["revisions"] else None
    if run.pinning.starts_afresh and not run.pinning.has_taken_over:
        run.pinning.has_taken_over = True
        known = dict.fromkeys([*answer["revisions"], *run.lock["revisions"]])
        run.lock["revisions"] = sorted(known, key=lock_file.number_of)
    elif latest and latest not in run.lock["revisions"]:
        raise identity.stale(run.lock, str(run.state.lock_file), f"The cluster's record on {run.claim.host}", latest)


def needs_of_nodes(run: Run) -> dict[str, list[str]]:
    """Return the images that each node of the run holds, and any that it is about to switch to."""
    needs = {}
    for node in run.nodes.values():
        if node.cluster in (None, run.cluster) or any(each.to_switch or each.switched for each in node.versions):
            images = [each.image for each in node.switching if not each.is_environment]
            coming = [stored_as(image.name, image.digest) for image in images if not image.name.startswith("/")]
            needs[node.name] = sorted({*removal.held_by(node), *coming})
    return needs


def holds_of_nodes(run: Run) -> dict[str, HostHolds]:
    """Return the holds that the run has seen on its nodes, and those that they are about to get."""
    found: dict[str, HostHolds] = {}
    for node in run.nodes.values():
        if node.switching:
            staying = {name: hold for name, hold in node.holds.items() if name not in node.to_retire}
            found[node.name] = {"at": time.time(), "versions": {**staying, **{each.name: each.hold for each in node.switching}}}
        elif node.holds_at and not node.is_left_out:
            found[node.name] = {"at": node.holds_at, "versions": node.holds}
    return found
