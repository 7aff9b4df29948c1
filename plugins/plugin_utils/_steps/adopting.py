"""The steps that rebuild a lost state folder from the nodes and the cluster's registry."""

from __future__ import annotations

import shutil

from ...module_utils._hub import layout
from ...module_utils._problems import WARNING, Failure, problem
from ...module_utils._system import fileio
from ...module_utils._types import ClusterRecord, Lock, PlatformImage
from .._fleet import closing, cluster, mirror_host, orders, record, results
from .._fleet.modules import Outcome
from .._fleet.play import Play
from .._fleet.remembering import remember
from .._planning import adoption, holds, identity
from .._report import tables
from .._settings import inventory
from .._settings.groups import HubSettings
from .._state import lock_file
from .._state.plan import Plan, PlannedImage
from .._state.run import Run
from .._state.version import Version


def _stored_lock(run: Run) -> Lock | None:
    """A damaged lock file counts as a lost one."""
    try:
        return lock_file.read(run.state.lock_file)
    except Failure as failure:
        if failure.problem["code"] == "newer_format":
            raise
        return None


def _set_aside(run: Run, stored: Lock | None) -> None:
    """Keep a copy of a lock file that is about to be replaced."""
    path = run.state.lock_file
    if not path.exists() or (stored and lock_file.by_version(stored) == lock_file.by_version(run.lock)) or run.check_mode:
        return
    copy = shutil.copyfile(path, path.with_name("lock.before-adopt.json"))
    run.verdict.notes.append(f"The lock file that was there is now {copy}.")


def _enrol(run: Run, version: Version) -> None:
    """Have a node record its cluster, if it has not. Its deployment stays exactly as it is."""
    active = version.active
    if not active:
        return
    if not version.has_image(active["image"]["local_reference"]):
        version.add_problems(problem("not_deployed", f"The active image {active['image']['name']} is gone from it", severity=WARNING))
        return
    version.follow(Plan(active["vendor"], PlannedImage.from_node(active["image"]), active["spec"], ready=True, exactly=active))
    holds.end_if_outdated(version, run.lock, lock_file.pins_of(run.lock, version.name))
    version.add_problems(*holds.warning(version))
    version.to_switch = orders.lacks_enrolment(run, version)


def _records(play: Play, run: Run) -> list[ClusterRecord]:
    try:
        return record.all_records(play, run)
    except Failure as failure:
        raise Failure.of(mirror_host.on_mirror_host(run, failure.problem)) from failure


def _describe(play: Play, run: Run, name: str, digest: str, platform: str) -> PlatformImage:
    """Without an image's layers, the next run needs the upstream."""
    image = mirror_host.describe_stored(play, run, name, digest, platform)
    if not image:
        message = f"Nodes have {name} at {digest[:19]}, which the registry lacks. It is pinned all the same"
        run.problems.append(problem("image_not_found", message, "pytorch.yml mirrors it again, from its upstream.", WARNING))
    return image or {"digest": digest}


def plan(play: Play, run: Run) -> Outcome:
    """Rebuild the lock file from the nodes and the cluster's registry, and have each node record its place in the cluster."""
    run.take_lock()
    nodes, stored, records = list(run.nodes.values()), _stored_lock(run), _records(play, run)
    cluster.identify(play, run, stored, identity.cluster_of(nodes) or adoption.cluster_by_hosts(records, nodes))
    majority = [node for node in nodes if node.cluster == identity.cluster_of(nodes)]
    identity.strangers(run.lock, majority, str(run.state.lock_file))  # It raises if the folder is another cluster's.
    for host in identity.strangers(run.lock, nodes, str(run.state.lock_file)):
        run.verdict.notes.append(f"{host} belonged to the cluster {run.nodes[host].cluster}, and now belongs to this one.")

    record.recall(run, records)
    copies = [each["lock"] for each in records if each["cluster"] == run.cluster and each["lock"]]
    base = adoption.newest([*copies, run.lock])
    inventories = sorted({*run.lock["inventories"], *(base["inventories"] if run.roster.inventory_name else [])})
    base = identity.descending_from({**base, "inventories": inventories}, (each for lock in copies for each in lock["revisions"]))
    run.lock = adoption.rebuilt(base, nodes, lambda *image: _describe(play, run, *image))
    if not any(lock_file.by_version(run.lock).values()) and not any(node.cluster or node.active for node in nodes):
        raise Failure("not_deployed", "Neither the nodes nor the registry know anything of this cluster", "Run pytorch.yml.")

    _set_aside(run, stored)
    lock_file.save(run.state.imported_file, record.offers(run), run.check_mode)
    for version in run.ready_versions():
        if not version.host.is_clone:  # It gets its image and its place from pytorch.yml.
            _enrol(run, version)
    run.agenda.claim = run.agenda.pin = True
    return {}


def _remember_hub(play: Play, run: Run) -> None:
    users = [node.name for node in run.nodes.values() if layout.PROFILE in node.facts["files"] or (node.active and node.lead.uses_hub)]
    if users:
        settings = play.settings.read(HubSettings)
        builder = inventory.builder(play.groups, settings.builder, users)
        fileio.write_users_file(run.state.hub_file, layout.text({"hub": settings.hub, "builder": builder}))


def _write_and_list(play: Play, run: Run) -> list[str]:
    if run.check_mode:
        return [*tables.adopted(run), "", "Check mode: nothing was changed or written."]
    for host, node in run.nodes.items():
        if node.active or node.cluster:
            remember(run, host, None)
    _remember_hub(play, run)
    closing = f"{run.state.lock_file} is that of the cluster {run.cluster}, at revision {lock_file.revision_of(run.lock)}."
    return [*tables.adopted(run), "", *run.verdict.notes, closing]


def report(play: Play, run: Run) -> Outcome:
    """Complete the state folder with each node's history and the hub's place, and list what was adopted."""
    results.take_switches(run)
    return closing.conclude(run, lambda: _write_and_list(play, run))
