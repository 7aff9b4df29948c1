"""The work of a cluster's lock host, which keeps its run lock and its record: our registry's host, or else a node."""

from __future__ import annotations

from typing import TypedDict

from .._registry import ownership
from .._system import lease
from .._system.lease import Holder, Lease, Rival
from .._system.ledger import Ledger
from .._types import Lock, LockEntry
from . import state as node_state


class VisitParams(TypedDict):
    cluster: str
    storage: str | None
    lease: Lease
    ended: list[Holder]
    release: bool
    images: list[str]
    nodes: dict[str, list[str]] | None
    lock: Lock | None
    imported: dict[str, LockEntry] | None


class Visit(TypedDict):
    changed: bool  # whether the record is; a run lock is no change
    rivals: list[Rival]  # If there are any, nothing was done.
    revisions: list[str]  # of the lock file that was on record


def _update(ledger: Ledger, params: VisitParams) -> bool:
    before = ledger.record(params["cluster"])
    with ledger.changing(params["cluster"]) as record:
        record["images"] += params["images"]
        record["nodes"].update(params["nodes"] or {})
        if params["lock"]:
            record["lock"], record["imported"] = params["lock"], params["imported"] or {}
    return record != before


def attend(params: VisitParams, ledger: Ledger, may_write: bool, check: bool) -> Visit:
    """Take or renew the run lock, and then store what the run has to tell."""
    copy = ledger.record(params["cluster"])["lock"]
    result: Visit = {"changed": False, "rivals": [], "revisions": copy["revisions"] if copy else []}
    if check:
        return result
    path = lease.FOLDER / f"{params['cluster']}.lease"
    result["rivals"] = lease.take(path, params["lease"], params["ended"], siblings=True)
    if result["rivals"]:
        return result
    copy = ledger.record(params["cluster"])["lock"]  # again, since the run before ours may have only just ended
    result["revisions"] = copy["revisions"] if copy else []
    if may_write and (params["images"] or params["nodes"] or params["lock"]):
        result["changed"] = _update(ledger, params)
    if params["release"]:
        lease.release(path, params["lease"])
    return result


def visit(params: VisitParams, check: bool) -> Visit:
    """Do the work of the module _cluster_lock. Nothing is written in a storage that is not ours yet."""
    if params["storage"]:
        return attend(params, ownership.ledger_of(params["storage"]), ownership.is_ours(params["storage"]), check)
    return attend(params, Ledger(node_state.records_folder()), True, check)
