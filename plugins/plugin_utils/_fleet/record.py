"""Reads the cluster's record, for what a checkout cannot know by itself: waiting bundles, and the holds of nodes that lost theirs."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from ...module_utils._problems import Failure
from ...module_utils._types import ClusterRecord
from .._settings.groups import RegistrySettings
from .._state import history, lock_file
from .._state.lock_file import Entries
from .._state.run import Run
from . import modules
from .play import Play


def all_records(play: Play, run: Run) -> list[ClusterRecord]:
    """Return those of every cluster that our registry or the run's nodes keep. The task must be on the mirror host."""
    on_nodes = [record for node in run.nodes.values() for record in node.facts["standing"]["records"]]
    if run.registry.is_sites:
        return on_nodes
    found = play.require(modules.CLUSTER_RECORDS, {"storage": play.settings.read(RegistrySettings).registry_storage})
    return [*found["records"], *on_nodes]


def recall(run: Run, records: list[ClusterRecord]) -> None:
    """Take this cluster's record into the run. A node's holds come from it, unless its history has later ones."""
    own = [record for record in records if record["cluster"] == run.cluster]
    run.pinning.record = own[0] if own else None
    for host in run.nodes.values():
        copies = [record["holds"][host.name] for record in own if host.name in record.get("holds", {})]
        newest = max(copies, key=lambda copy: copy["at"], default=None)
        lacks_some = not host.membership or not all(version.active for version in host.versions)
        if newest and lacks_some and newest["at"] > history.offered(run.state.history(host.name))["at"]:
            host.recall_holds(newest)


def consult(play: Play, run: Run, is_update: bool) -> None:
    """Read the record if the run may need it. A converged cluster is spared that, and so is a new one."""
    lacks_a_version = any(not version.active or not version.host.membership for version in run.versions())
    if run.lock["revisions"] and (is_update or lacks_a_version):
        with contextlib.suppress(Failure):  # The steps that need the host say that it is down.
            recall(run, all_records(play, run))


def merged_offers(run: Run, on_record: Entries, withdrawn: Collection[str]) -> Entries:
    """Return what bundles have offered, through whichever checkout. An import into a site's own registry leaves no record."""
    own = lock_file.load(run.state.imported_file) or {}
    if run.registry.is_sites:
        return {**on_record, **own}
    return {**{name: entry for name, entry in own.items() if name not in withdrawn}, **on_record}


def offers(run: Run) -> Entries:
    return (
        merged_offers(run, run.pinning.record["imported"], run.pinning.record.get("withdrawn", []))
        if run.pinning.record
        else merged_offers(run, {}, [])
    )
