# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses each node's image, resolving only those tags that the lock file lacks or that are to be updated."""

from __future__ import annotations

import functools

from ansible.utils.display import Display

from ..module_utils._problems import Failure, errors, problem
from ..module_utils._types import DeployedImage, PlatformImage
from ..plugin_utils._fleet import cluster, environment_locks, following, mirror_host, orders, record, registry_access, replicas, succession
from ..plugin_utils._fleet.builder import choose_builder
from ..plugin_utils._fleet.mirror_host import Fetcher, MirrorPlan
from ..plugin_utils._fleet.run_wide import refuse_ignored_settings, require_known_versions
from ..plugin_utils._fleet.step import FleetStep, failed_if, nothing_to_do
from ..plugin_utils._planning import holds, rollout, room, twins
from ..plugin_utils._planning.choice import described
from ..plugin_utils._planning.plans import plan_environment, plan_image, settle_catalog
from ..plugin_utils._planning.selection import distinct
from ..plugin_utils._report.advice import link_warning, speed_warnings
from ..plugin_utils._report.text import names
from ..plugin_utils._settings.groups import HELD, HubSettings, SourceSettings
from ..plugin_utils._settings.reading import SOURCES
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.plan import Plan, PlannedImage
from ..plugin_utils._state.run import Run
from ..plugin_utils._state.version import Version


class Planned(MirrorPlan, total=False):
    builder: str | None
    steps_before_pull: list[str]
    steps_before_report: list[str]


def _locate(run: Run, version: Version) -> None:
    image, before = version.image, version.started_with
    if not image.environment and not image.name.startswith("/"):
        mirror_host.locate(run, image)
    # The builder will say where its work is. Until then, the node's own counts, so that it can sit out an outage of the registry.
    if version.uses_hub and before and before["image"]["digest"] == image.digest:
        image.local_reference = before["image"]["local_reference"]


def _may_change_image(version: Version) -> bool:
    """Whether a site image, an existing file or an updated environment changes is known only once the builder has looked."""
    is_unknown = version.settings.site_image is not None or bool(version.sif_files) or version.is_to_be_solved_again
    return rollout.changes_image(version) or (version.outgoing is not None and is_unknown and not version.hold)


def _changes_cluster(run: Run) -> bool:
    """Say whether the run may change the lock file or what users get. One that does neither leaves the lock host alone."""
    versions = run.ready_versions()
    for version in versions:
        has_new_settings = not version.uses_hub and version.deployment != version.active
        if version.active is None or has_new_settings or _may_change_image(version) or orders.lacks_enrolment(run, version):
            return True
        if orders.changes_role(version) or (version.host.undeclared and not holds.keeps_default(version.host.lead)):
            return True
    return run.has_new_pins or (bool(versions) and cluster.is_unsettled(run))


def _pulls_from_replicas(run: Run) -> bool:
    lacking = [each for each in run.ready_versions() if not each.uses_hub and not each.has_image(each.image.local_reference)]
    return bool(run.replicas and lacking) and not run.check_mode


def _steps_before_pull(run: Run) -> list[str]:
    versions = run.ready_versions()
    has_waves = _pulls_from_replicas(run)
    is_needed = {
        "replicas": bool(run.replicas),
        "convert": any(each.uses_hub and not each.is_environment for each in versions),
        "environments": any(each.is_environment for each in versions),
        "canaries": not run.check_mode and any(_may_change_image(each) and each.settings.verify_level != "none" for each in versions),
        "waves": has_waves,
        "pull_listed": not has_waves and any(node.others for node in run.nodes.values()),
    }
    return [step for step, needed in is_needed.items() if needed]


def _steps_before_report(run: Run) -> list[str]:
    """A replica that has failed a node is mended once all have pulled."""
    is_needed = {"replicas": _pulls_from_replicas(run), "publish": bool(run.builder)}
    return [step for step, needed in is_needed.items() if needed]


class ActionModule(FleetStep):
    def _describe_held(self, run: Run, version: Version, image: DeployedImage) -> PlannedImage | None:
        """The registry is asked only for an image that neither the lock file nor the node has, and once for all nodes."""
        key = image["name"], image["digest"], version.facts["platform"]
        found = lock_file.description_of(run.lock, image["name"], image["digest"])
        if not found and not version.has_image(image["local_reference"]):
            if key not in self._stored:
                self._stored[key] = mirror_host.describe_stored(self, run, *key)
            found = self._stored[key]
        return described(image["name"], found, version.facts["platform"]) if found else None

    def _plan_version(self, run: Run, fetcher: Fetcher, name: str, versions: list[Version]) -> None:
        """Plan one version on all of its nodes, from its own pins."""
        resolver = fetcher.resolver(name, any(version.is_default for version in versions), versions)
        for version in versions:
            settle_catalog(version, resolver)

        def plan_of(version: Version) -> Plan:
            if holds.keeps_default(version):
                return Plan()
            if version.is_environment:
                return environment_locks.pinned(run, plan_environment(version))
            return plan_image(version, resolver.lookup)

        for version, plan in zip(versions, resolver.settle(lambda: [plan_of(each) for each in versions])):
            version.is_to_be_solved_again = version.is_environment and plan.vendor in resolver.update
            following.follow(run, version, plan, resolver.update, functools.partial(self._describe_held, run))
            if version.plan.image and version.image.digest and not version.image.on_node:
                _locate(run, version)
        run.pins[name] = resolver.pins

    def _plan_nodes(self, run: Run, fetcher: Fetcher) -> None:
        self._stored: dict[tuple[str, str, str], PlatformImage | None] = {}
        for name, versions in run.by_version().items():
            self._plan_version(run, fetcher, name, versions)
        for node in run.nodes.values():
            room.judge_together(node)
        twins.notice(run)
        run.images = distinct(version.image for version in run.ready_versions() if version.image.needs_registry)

    def _refuse_hub_in_a_home(self, run: Run) -> None:
        for version in run.ready_versions():
            if version.uses_hub and self.settings.read(HubSettings).hub.startswith("~"):
                what = "this playbook, which works as root" if version.is_environment else "Apptainer, which is set up as root"
                version.stop(Failure("bad_setting", f"pytorch_hub must be an absolute path for {what}").problem)

    def step(self, run: Run) -> Planned:
        run.is_slice = True  # until the plan shows otherwise
        run.take_lock()
        if not run.nodes:
            return {**nothing_to_do("No node could be surveyed.")}
        require_known_versions(self, run)
        update = self.settings.read(SourceSettings).update
        stopped_before = [version for version in run.versions() if not version.ready]
        cluster.join(self, run, may_start_afresh=bool(set(update) - {HELD}))
        if run.starts_afresh and run.lock["revisions"]:
            cluster.restore_lock_file(self, run)
        run.lock = succession.settled(self, run, run.lock)
        record.consult(self, run, is_update=bool(update))
        following.prepare(run, update)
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
                node.stop(failure.problem)
            return {**failed_if([failure.problem])}

        if run.has_new_pins or run.builder or cluster.is_unsettled(run):
            run.is_slice = False
            run.take_lock()
        damaged = [node.name for node in run.ready_nodes() if node.facts["standing"]["damaged"]]
        run.problems += [problem("state_mended", f"The state on {host} was damaged or lost, and is written again") for host in damaged]
        clones = [node.name for node in run.ready_nodes() if node.is_clone]
        run.notes += [f"Enrolled as new, since the state on its disk is another node's: {names(clones)}"] if clones else []
        run.problems += replicas.unknown_wishes(self, run)
        forks = int(self.variables.get("ansible_forks", 0))
        for warning in [*speed_warnings(list(run.nodes.values()), forks), *link_warning(run.ready_versions(), len(run.replicas))]:
            Display().warning(warning)
        stopped_now = [version for version in run.versions() if not version.ready and version not in stopped_before]
        return {
            **registry,
            **failed_if([each for version in stopped_now for each in errors(version.problems + version.plan.problems)]),
            "changed": fetcher.changed,
            **mirror_host.images_to_mirror(run),
            "scrub": any("blob_corrupt" in node.last_errors for node in run.nodes.values()),
            "changes_cluster": _changes_cluster(run),
            "builder": run.builder,
            "steps_before_pull": _steps_before_pull(run),
            "steps_before_report": _steps_before_report(run),
        }
