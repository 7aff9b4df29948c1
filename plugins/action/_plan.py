# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses each node's image, resolving only those tags that the lock file lacks or that are to be updated."""

from __future__ import annotations

from ansible.utils.display import Display

from ..module_utils._problems import Failure, errors, problem
from ..plugin_utils._fleet import cluster, environment_locks, mirror_host, orders, registry_access, replicas
from ..plugin_utils._fleet.builder import choose_builder
from ..plugin_utils._fleet.mirror_host import Fetcher, MirrorPlan
from ..plugin_utils._fleet.run_wide import refuse_ignored_settings, require_known_versions
from ..plugin_utils._fleet.step import FleetStep, failed_if, nothing_to_do
from ..plugin_utils._planning import holds, rollout, room, scope, twins
from ..plugin_utils._planning.plans import plan_environment, plan_image, settle_catalog
from ..plugin_utils._planning.selection import distinct
from ..plugin_utils._report.advice import link_warning, speed_warnings
from ..plugin_utils._settings.groups import HELD, HubSettings, SourceSettings
from ..plugin_utils._settings.reading import SOURCES
from ..plugin_utils._state.node import Node, Plan
from ..plugin_utils._state.run import Run


class Planned(MirrorPlan, total=False):
    builder: str | None
    steps_before_pull: list[str]
    steps_before_report: list[str]


def _locate(run: Run, node: Node) -> None:
    if not node.image.environment and not node.image.name.startswith("/"):
        mirror_host.locate(run, node.image)
    # The builder will say where its work is. Until then, the node's own counts, so that it can sit out an outage of the registry.
    if node.uses_hub and node.active and node.active["image"]["digest"] == node.image.digest:
        node.image.local_reference = node.active["image"]["local_reference"]


def _may_change_image(node: Node) -> bool:
    """Whether a site image, an existing file or an updated environment changes is known only once the builder has looked."""
    is_unknown = node.settings.site_image is not None or bool(node.sif_files) or node.is_to_be_solved_again
    return rollout.changes_image(node) or (node.active is not None and is_unknown and not node.hold)


def _changes_cluster(run: Run) -> bool:
    """Say whether the run may change the lock file or what users get. One that does neither leaves the lock host alone."""
    nodes = run.ready_versions()
    for node in nodes:
        has_new_settings = not node.uses_hub and node.deployment != node.active
        if node.active is None or has_new_settings or _may_change_image(node) or orders.lacks_enrolment(run, node):
            return True
        if orders.changes_role(node) or node.holdings.to_retire:
            return True
    return run.has_new_pins or (bool(nodes) and cluster.is_unsettled(run))


def _pulls_from_replicas(run: Run) -> bool:
    lacking = [node for node in run.ready_versions() if not node.uses_hub and not node.has_image(node.image.local_reference)]
    return bool(run.replicas and lacking) and not run.check_mode


def _steps_before_pull(run: Run) -> list[str]:
    nodes = run.ready_versions()
    has_waves = _pulls_from_replicas(run)
    is_needed = {
        "replicas": bool(run.replicas),
        "convert": any(node.uses_hub and not node.is_environment for node in nodes),
        "environments": any(node.is_environment for node in nodes),
        "canaries": not run.check_mode and any(_may_change_image(node) and node.settings.verify_level != "none" for node in nodes),
        "waves": has_waves,
        "pull_listed": not has_waves and any(node.others for node in run.nodes.values()),
    }
    return [step for step, needed in is_needed.items() if needed]


def _steps_before_report(run: Run) -> list[str]:
    """A replica that has failed a node is mended once all have pulled."""
    is_needed = {"replicas": _pulls_from_replicas(run), "publish": bool(run.builder)}
    return [step for step, needed in is_needed.items() if needed]


class ActionModule(FleetStep):
    def _plan_version(self, run: Run, fetcher: Fetcher, version: str, nodes: list[Node]) -> None:
        """Plan one version on all of its nodes, from its own pins."""
        deployed = {node.active["image"]["name"] for node in nodes if node.active}
        resolver = fetcher.resolver(deployed, version, any(node.is_default for node in nodes))
        for node in nodes:
            settle_catalog(node, resolver)

        def plan_of(node: Node) -> Plan:
            return environment_locks.pinned(run, plan_environment(node)) if node.is_environment else plan_image(node, resolver.lookup)

        for node, plan in zip(nodes, resolver.settle(lambda: [plan_of(each) for each in nodes])):
            node.is_to_be_solved_again = node.is_environment and plan.vendor in resolver.update
            node.follow(holds.respected(node, plan, resolver.update))
            scope.keep_kind(node)
            if node.plan.image and node.image.digest and not node.image.on_node:
                _locate(run, node)
        run.pins[version] = resolver.pins

    def _plan_nodes(self, run: Run, fetcher: Fetcher) -> None:
        for version, nodes in run.by_version().items():
            self._plan_version(run, fetcher, version, nodes)
        for node in run.nodes.values():
            room.judge_together(node)
        twins.notice(run)
        run.images = distinct(node.image for node in run.ready_versions() if node.image.needs_registry)

    def _refuse_hub_in_a_home(self, run: Run) -> None:
        for node in run.ready_versions():
            if node.uses_hub and self.settings.read(HubSettings).hub.startswith("~"):
                what = "this playbook, which works as root" if node.is_environment else "Apptainer, which is set up as root"
                node.stop(Failure("bad_setting", f"pytorch_hub must be an absolute path for {what}").problem)

    def step(self, run: Run) -> Planned:
        run.is_slice = True  # until the plan shows otherwise
        run.take_lock()
        if not run.nodes:
            return {**nothing_to_do("No node could be surveyed.")}
        ready_before = run.ready_versions()
        require_known_versions(self, run)
        cluster.join(self, run, may_start_afresh=bool(set(self.settings.read(SourceSettings).update) - {HELD}))
        refuse_ignored_settings(run, run.ready_versions(), SOURCES)
        fetcher = Fetcher(self, run)
        try:
            self._refuse_hub_in_a_home(run)
            registry = mirror_host.choose_registry(self, run)
            run.replicas = replicas.of_inventory(self, run)
            registry_access.require_free_ports(self, run)
            self._plan_nodes(run, fetcher)
            choose_builder(self, run)
        except Failure as failure:  # such as a damaged imported.json
            for node in run.nodes.values():
                node.stop_host(failure.problem)
            return {**failed_if([failure.problem])}

        if run.has_new_pins or run.builder or cluster.is_unsettled(run):
            run.is_slice = False
            run.take_lock()
        damaged = [node.name for node in run.ready_nodes() if node.facts["standing"]["damaged"]]
        run.problems += [problem("state_mended", f"The state on {host} was damaged, and is written again") for host in damaged]
        run.problems += replicas.unknown_wishes(self, run)
        forks = int(self.variables.get("ansible_forks", 0))
        for warning in [*speed_warnings(list(run.nodes.values()), forks), *link_warning(run.ready_versions(), len(run.replicas))]:
            Display().warning(warning)
        stopped_now = [node for node in ready_before if not node.ready]
        return {
            **registry,
            **failed_if([each for node in stopped_now for each in errors(node.problems + node.plan.problems)]),
            "changed": fetcher.changed,
            **mirror_host.images_to_mirror(run),
            "scrub": any("blob_corrupt" in node.last_errors for node in run.nodes.values()),
            "changes_cluster": _changes_cluster(run),
            "builder": run.builder,
            "steps_before_pull": _steps_before_pull(run),
            "steps_before_report": _steps_before_report(run),
        }
