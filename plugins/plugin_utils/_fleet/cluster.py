"""Settles which cluster a run is for, from its lock file and its nodes."""

from __future__ import annotations

import contextlib
import secrets

from ...module_utils._problems import WARNING, Failure
from ...module_utils._system.fileio import fingerprint
from ...module_utils._types import Lock
from .._planning import adoption, identity
from .._state import lock_file
from .._state.run import Run
from . import record
from .play import Play


def _new_identity(play: Play, run: Run, stored: Lock | None) -> str:
    """Two checkouts of the first release's lock file must arrive at the same one, so theirs comes from the inventory."""
    if not stored:
        return secrets.token_hex(6)
    addresses = sorted(str(play.host_variable(host, "ansible_host") or host) for host in run.roster.members)
    return fingerprint(repr((addresses, lock_file.summary(stored["images"]))))[:12]


def identify(play: Play, run: Run, stored: Lock | None, cluster: str | None = None) -> None:
    """Give the run its lock file, with the identity that this has, else the one given, else the nodes', else a new one."""
    run.lock = lock_file.revised(stored or lock_file.empty())
    cluster = run.lock["cluster"] or cluster or identity.cluster_of(run.nodes.values())
    run.lock["cluster"] = cluster or _new_identity(play, run, stored)
    if run.roster.inventory_name and run.roster.members:
        run.lock["inventories"] = sorted({*run.lock["inventories"], run.roster.inventory_name})


def leave_out_strangers(run: Run) -> None:
    for host, problem in identity.strangers(run.lock, list(run.nodes.values()), str(run.state.lock_file)).items():
        run.nodes[host].stop(problem)


def join(play: Play, run: Run, may_start_afresh: bool = False) -> None:
    """Read the lock file, and raise unless it is this cluster's current one. With may_start_afresh, there need be none."""
    path, nodes = str(run.state.lock_file), list(run.nodes.values())
    stored = lock_file.read(run.state.lock_file)
    identify(play, run, stored)
    leave_out_strangers(run)
    deployed = [node for node in nodes if node.cluster == run.cluster and node.revision]
    if stored:
        is_format_1 = stored["cluster"] is None
        was_shared = is_format_1 and not set(run.state.known_hosts()) <= set(play.groups["all"])
        identity.require_current(run.lock, nodes, path, is_format_1, was_shared)
    elif deployed and not may_start_afresh:
        raise Failure("lock_missing", f"{deployed[0].name} was deployed from a lock file, but {path} is missing")
    else:
        run.pinning.starts_afresh = True
        if deployed:
            run.lock["rebuilt"] = True
        run.lock["revisions"] = sorted({node.revision or "" for node in deployed}, key=lock_file.number_of)


def restore_lock_file(play: Play, run: Run) -> None:
    """Let an update that has no lock file start from the record's copy, so that the pins which it does not touch are not lost."""
    with contextlib.suppress(Failure):  # The steps that need the host say that it is down.
        copies = [each["lock"] for each in record.all_records(play, run) if each["cluster"] == run.cluster and each["lock"]]
        newest = adoption.newest(copies)
        if set(run.lock["revisions"]) <= set(newest["revisions"]):
            identify(play, run, newest)
            run.pinning.starts_afresh = False
            run.verdict.notes.append(f"{run.state.lock_file} was missing, so the run has started from the copy in the cluster's record.")


def look(play: Play, run: Run) -> None:
    """Like join, for a run that changes nothing, and so only warns."""
    ready = run.ready_versions()
    try:
        join(play, run)
    except Failure as failure:
        is_damaged = failure.problem["code"] in ("bad_file", "newer_format")
        run.problems.append(failure.problem if is_damaged else {**failure.problem, "severity": WARNING})
    for version in ready:
        version.ready, version.host.is_left_out = True, False
        version.problems = [{**each, "severity": WARNING} for each in version.problems]


def is_unsettled(run: Run) -> bool:
    """Tell whether the lock file lacks something that the run has settled: its identity, its format or a revision."""
    with contextlib.suppress(Failure):
        return run.lock != lock_file.read(run.state.lock_file)
    return True
