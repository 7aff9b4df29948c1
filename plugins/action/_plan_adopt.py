# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Rebuilds the lock file from the nodes and the cluster's registry, and has each node record its place in the cluster."""

from __future__ import annotations

import shutil

from ..module_utils._problems import WARNING, Failure, problem
from ..module_utils._registry.refusals import means_absent
from ..module_utils._registry.service import writer_endpoint
from ..module_utils._registry.sources import as_upstream
from ..module_utils._system.reference import parse_reference
from ..module_utils._types import ClusterRecord, Lock, PlatformImage
from ..plugin_utils._fleet import cluster, mirror_host, orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import adoption, holds, identity
from ..plugin_utils._settings.groups import RegistrySettings, SourceSettings
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.node import Node, Plan, PlannedImage
from ..plugin_utils._state.run import Run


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


def _enrol(run: Run, node: Node) -> None:
    """Have a node record its cluster, if it has not. Its deployment stays exactly as it is."""
    active = node.active
    if not active:
        return
    if not node.has_image(active["image"]["local_reference"]):
        node.add_problems(problem("not_deployed", f"The active image {active['image']['name']} is gone from it", severity=WARNING))
        return
    node.follow(Plan(active["vendor"], PlannedImage.from_node(active["image"]), active["spec"], ready=True, exactly=active))
    if node.hold and not holds.is_in_force(node.hold, lock_file.pins_of(run.lock, node.version), node.facts["platform"]):
        node.hold = None
    node.add_problems(*holds.warning(node))
    node.to_switch = orders.lacks_enrolment(run, node)


class ActionModule(FleetStep):
    def _records(self, run: Run) -> list[ClusterRecord]:
        on_nodes = [record for node in run.nodes.values() for record in node.facts["standing"]["records"]]
        if run.has_site_registry:
            return on_nodes
        try:
            found = self.require("_cluster_records", {"storage": self.settings.read(RegistrySettings).registry_storage})
        except Failure as failure:
            raise Failure.of(mirror_host.on_mirror_host(run, failure.problem)) from failure
        return [*found["records"], *on_nodes]

    def _describe(self, run: Run, name: str, digest: str, platform: str) -> PlatformImage:
        """Read an image's layers from the cluster's registry. Without them, the next run needs the upstream."""
        site, reference = self.settings.read(SourceSettings).registry, parse_reference(name)
        endpoint = site.endpoint if site else writer_endpoint(self.settings.read(RegistrySettings).registry_push_port)
        arguments = {
            "name": f"{reference.host}/{reference.repository}@{digest}",
            "platforms": [platform],
            "upstreams": [as_upstream(endpoint, name, reference.host)],
        }
        try:
            image: PlatformImage = self.require("image_info", arguments, long=True)["platforms"].get(platform, {"digest": digest})
        except Failure as failure:
            if not means_absent(failure.problem):
                raise Failure.of(mirror_host.on_mirror_host(run, failure.problem)) from failure
            message = f"Nodes have {name} at {digest[:19]}, which the registry lacks. It is pinned all the same"
            run.problems.append(problem("image_not_found", message, "pytorch.yml mirrors it again, from its upstream.", WARNING))
            return {"digest": digest}
        return image

    def step(self, run: Run) -> Planned:
        run.take_lock()
        nodes, stored, records = list(run.nodes.values()), _stored_lock(run), self._records(run)
        cluster.identify(self, run, stored, identity.cluster_of(nodes) or adoption.cluster_by_hosts(records, nodes))
        majority = [node for node in nodes if node.cluster == identity.cluster_of(nodes)]
        identity.strangers(run.lock, majority, str(run.state.lock_file))  # It raises if the folder is another cluster's.
        for host in identity.strangers(run.lock, nodes, str(run.state.lock_file)):
            run.notes.append(f"{host} belonged to the cluster {run.nodes[host].cluster}, and now belongs to this one.")

        own = [record for record in records if record["cluster"] == run.cluster]
        copies = [record["lock"] for record in own if record["lock"]]
        base = adoption.newest([*copies, run.lock])
        inventories = sorted({*run.lock["inventories"], *(base["inventories"] if run.inventory_name else [])})
        base = identity.descending_from({**base, "inventories": inventories}, (each for lock in copies for each in lock["revisions"]))
        run.lock = adoption.rebuilt(base, nodes, lambda *image: self._describe(run, *image))
        if not run.lock["images"] and not any(node.cluster or node.active for node in nodes):
            raise Failure("not_deployed", "Neither the nodes nor the registry know anything of this cluster", "Run pytorch.yml.")

        _set_aside(run, stored)
        offers = next((record["imported"] for record in own if record["imported"]), {})
        if not run.state.imported_file.exists():
            lock_file.save(run.state.imported_file, offers, run.check_mode)
        for node in run.ready_versions():
            _enrol(run, node)
        return {"changes_cluster": True}
