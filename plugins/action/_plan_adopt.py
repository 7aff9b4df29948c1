# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Rebuilds the lock file from the nodes and the cluster's registry, and has each node record its place in the cluster."""

from __future__ import annotations

import shutil

from ..module_utils._problems import WARNING, Failure, problem
from ..module_utils._types import ClusterRecord, Lock, PlatformImage
from ..plugin_utils._fleet import cluster, mirror_host, orders, record
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import adoption, holds, identity
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.plan import Plan, PlannedImage
from ..plugin_utils._state.run import Run
from ..plugin_utils._state.version import Version


class Planned(Outcome, total=False):
    changes_cluster: bool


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
    run.notes.append(f"The lock file that was there is now {copy}.")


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


class ActionModule(FleetStep):
    def _records(self, run: Run) -> list[ClusterRecord]:
        try:
            return record.all_records(self, run)
        except Failure as failure:
            raise Failure.of(mirror_host.on_mirror_host(run, failure.problem)) from failure

    def _describe(self, run: Run, name: str, digest: str, platform: str) -> PlatformImage:
        """Without an image's layers, the next run needs the upstream."""
        image = mirror_host.describe_stored(self, run, name, digest, platform)
        if not image:
            message = f"Nodes have {name} at {digest[:19]}, which the registry lacks. It is pinned all the same"
            run.problems.append(problem("image_not_found", message, "pytorch.yml mirrors it again, from its upstream.", WARNING))
        return image or {"digest": digest}

    def step(self, run: Run) -> Planned:
        run.take_lock()
        nodes, stored, records = list(run.nodes.values()), _stored_lock(run), self._records(run)
        cluster.identify(self, run, stored, identity.cluster_of(nodes) or adoption.cluster_by_hosts(records, nodes))
        majority = [node for node in nodes if node.cluster == identity.cluster_of(nodes)]
        identity.strangers(run.lock, majority, str(run.state.lock_file))  # It raises if the folder is another cluster's.
        for host in identity.strangers(run.lock, nodes, str(run.state.lock_file)):
            run.notes.append(f"{host} belonged to the cluster {run.nodes[host].cluster}, and now belongs to this one.")

        record.recall(run, records)
        copies = [each["lock"] for each in records if each["cluster"] == run.cluster and each["lock"]]
        base = adoption.newest([*copies, run.lock])
        inventories = sorted({*run.lock["inventories"], *(base["inventories"] if run.inventory_name else [])})
        base = identity.descending_from({**base, "inventories": inventories}, (each for lock in copies for each in lock["revisions"]))
        run.lock = adoption.rebuilt(base, nodes, lambda *image: self._describe(run, *image))
        if not any(lock_file.by_version(run.lock).values()) and not any(node.cluster or node.active for node in nodes):
            raise Failure("not_deployed", "Neither the nodes nor the registry know anything of this cluster", "Run pytorch.yml.")

        _set_aside(run, stored)
        lock_file.save(run.state.imported_file, record.offers(run), run.check_mode)
        for version in run.ready_versions():
            if not version.host.is_clone:  # It gets its image and its place from pytorch.yml.
                _enrol(run, version)
        return {"changes_cluster": True}
