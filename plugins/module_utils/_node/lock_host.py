"""The work of a cluster's lock host, which keeps its run lock and its record: our registry's host, or else a node."""

from __future__ import annotations

from typing import TypedDict

from .._registry import ownership
from .._system import lease
from .._system.lease import Holder, Lease, Rival
from .._system.ledger import Ledger
from .._types import HostHolds, Lock, LockEntry
from . import state as node_state


class VisitParams(TypedDict):
    cluster: str
    storage: str | None
    lease: Lease
    ended: list[Holder]
    release: bool
    images: list[str]
    nodes: dict[str, list[str]] | None
    holds: dict[str, HostHolds] | None
    lock: Lock | None
    imported: dict[str, LockEntry] | None
    withdrawn: list[str]


class Visit(TypedDict):
    changed: bool  # whether the record is; a run lock is no change
    rivals: list[Rival]  # If there are any, nothing was done.
    revisions: list[str]  # of the lock file that was on record
    imported: dict[str, LockEntry]  # what bundles have offered, as it was on record
    withdrawn: list[str]


def _update(ledger: Ledger, params: VisitParams) -> bool:
    before = ledger.record(params["cluster"])
    with ledger.changing(params["cluster"]) as record:
        record["images"] += params["images"]
        record["nodes"].update(params["nodes"] or {})
        holds = record.setdefault("holds", {})
        holds.update({host: news for host, news in (params["holds"] or {}).items() if host not in holds or holds[host]["at"] < news["at"]})
        if params["lock"]:
            record["lock"], record["imported"], record["withdrawn"] = params["lock"], params["imported"] or {}, params["withdrawn"]
    return record != before


def _on_record(ledger: Ledger, cluster: str) -> Visit:
    record = ledger.record(cluster)
    revisions = record["lock"]["revisions"] if record["lock"] else []
    return {
        "changed": False,
        "rivals": [],
        "revisions": revisions,
        "imported": record["imported"],
        "withdrawn": record.get("withdrawn", []),
    }


def attend(params: VisitParams, ledger: Ledger, may_write: bool, check: bool) -> Visit:
    """Take or renew the run lock, and then store what the run has to tell."""
    result = _on_record(ledger, params["cluster"])
    if check:
        return result
    path = lease.FOLDER / f"{params['cluster']}.lease"
    result["rivals"] = lease.take(path, params["lease"], params["ended"], siblings=True)
    if result["rivals"]:
        return result
    result = _on_record(ledger, params["cluster"])  # again, since the run before ours may have only just ended
    if may_write and (params["images"] or params["nodes"] or params["holds"] or params["lock"]):
        result["changed"] = _update(ledger, params)
    if params["release"]:
        lease.release(path, params["lease"])
    return result


def visit(params: VisitParams, check: bool) -> Visit:
    """Do the work of the module _cluster_lock. Nothing is written in a storage that is not ours yet."""
    if params["storage"]:
        return attend(params, ownership.ledger_of(params["storage"]), ownership.is_ours(params["storage"]), check)
    return attend(params, Ledger(node_state.records_folder()), True, check)
