"""The steps that decide what each node is to have, or to test."""

from __future__ import annotations

import functools

from ansible.utils.display import Display

from ...module_utils._problems import Failure, problem
from ...module_utils._types import DeployedImage
from .._fleet import (
    cluster,
    environment_locks,
    following,
    mirror_host,
    orders,
    record,
    registry_access,
    replicas,
    succession,
)
from .._fleet.builder import choose_builder
from .._fleet.mirror_host import Fetcher
from .._fleet.modules import Outcome
from .._fleet.outcomes import failed_if, nothing_to_do
from .._fleet.play import Play
from .._fleet.run_wide import refuse_ignored_settings, require_known_versions
from .._planning import holds, rollout, room, scope, twins
from .._planning.choice import described
from .._planning.holds import Describe
from .._planning.plans import plan_environment, plan_existing, plan_image, settle_catalog
from .._planning.selection import distinct
from .._report.advice import link_warning, speed_warnings
from .._report.text import names
from .._settings.groups import HELD, HubSettings, SourceSettings
from .._settings.reading import SOURCES
from .._state import lock_file
from .._state.plan import Plan, PlannedImage
from .._state.run import Run
from .._state.version import Version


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
    return bool(run.registry.replicas and lacking) and not run.check_mode


def _draw_up_agenda(run: Run) -> None:
    agenda, versions = run.agenda, run.ready_versions()
    agenda.claim = agenda.pin = _changes_cluster(run)
    agenda.mirror = True
    agenda.replicas = bool(run.registry.replicas)
    agenda.convert = any(each.uses_hub and not each.is_environment for each in versions)
    agenda.environments = any(each.is_environment for each in versions)
    agenda.canaries = not run.check_mode and any(_may_change_image(each) and each.settings.verify_level != "none" for each in versions)
    agenda.mend_replicas = _pulls_from_replicas(run)  # One that has failed a node is mended once all have pulled.


def _describer(play: Play, run: Run) -> Describe:
    """The registry is asked only for a held image that neither the lock file nor the node has, and once for all nodes."""
    stored = functools.cache(functools.partial(mirror_host.describe_stored, play, run))

    def describe(version: Version, image: DeployedImage) -> PlannedImage | None:
        found = lock_file.description_of(run.lock, image["name"], image["digest"])
        if not found and not version.has_image(image["local_reference"]):
            found = stored(image["name"], image["digest"], version.facts["platform"])
        return described(image["name"], found, version.facts["platform"]) if found else None

    return describe


def _plan_version(run: Run, fetcher: Fetcher, describe: Describe, name: str, versions: list[Version]) -> None:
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
        following.follow(run, version, plan, resolver.update, describe)
        if version.plan.image and version.image.digest and not version.image.on_node:
            _locate(run, version)
    run.pinning.pins[name] = resolver.pins


def _plan_nodes(play: Play, run: Run, fetcher: Fetcher) -> None:
    describe = _describer(play, run)
    for name, versions in run.by_version().items():
        _plan_version(run, fetcher, describe, name, versions)
    for node in run.nodes.values():
        room.judge_together(node)
    twins.notice(run)
    run.registry.images = distinct(version.image for version in run.ready_versions() if version.image.needs_registry)


def _refuse_hub_in_a_home(play: Play, run: Run) -> None:
    for version in run.ready_versions():
        if version.uses_hub and play.settings.read(HubSettings).hub.startswith("~"):
            what = "this playbook, which works as root" if version.is_environment else "Apptainer, which is set up as root"
            version.stop(Failure("bad_setting", f"pytorch_hub must be an absolute path for {what}").problem)


def plan_images(play: Play, run: Run) -> Outcome:
    """Choose each node's image, resolving only those tags that the lock file lacks or that are to be updated."""
    run.claim.is_slice = True  # until the plan shows otherwise
    run.take_lock()
    if not run.nodes:
        return nothing_to_do("No node could be surveyed.")
    require_known_versions(play, run)
    update = play.settings.read(SourceSettings).update
    stopped_before = [version for version in run.versions() if not version.ready]
    cluster.join(play, run, may_start_afresh=bool(set(update) - {HELD}))
    if run.pinning.starts_afresh and run.lock["revisions"]:
        cluster.restore_lock_file(play, run)
    run.lock = succession.settled(play, run, run.lock)
    record.consult(play, run, is_update=bool(update))
    following.prepare(run, update)
    refuse_ignored_settings(run, run.ready_versions(), SOURCES)
    fetcher = Fetcher(play, run)
    try:
        _refuse_hub_in_a_home(play, run)
        mirror_host.choose_registry(play, run)
        run.registry.replicas = replicas.of_inventory(play, run)
        registry_access.require_free_ports(play, run)
        _plan_nodes(play, run, fetcher)
        choose_builder(play, run)
    except Failure as failure:  # such as a damaged imported.json
        for node in run.nodes.values():
            node.stop(failure.problem)
        return failed_if([failure.problem])

    if run.has_new_pins or run.hub.builder or cluster.is_unsettled(run):
        run.claim.is_slice = False
        run.take_lock()
    damaged = [node.name for node in run.ready_nodes() if node.facts["standing"]["damaged"]]
    run.problems += [problem("state_mended", f"The state on {host} was damaged or lost, and is written again") for host in damaged]
    clones = [node.name for node in run.ready_nodes() if node.is_clone]
    run.verdict.notes += [f"Enrolled as new, since the state on its disk is another node's: {names(clones)}"] if clones else []
    run.problems += replicas.unknown_wishes(play, run)
    for warning in [*speed_warnings(list(run.nodes.values()), play.forks), *link_warning(run.ready_versions(), len(run.registry.replicas))]:
        Display().warning(warning)
    stopped_now = [version for version in run.versions() if not version.ready and version not in stopped_before]
    _draw_up_agenda(run)
    stopping = [each for version in stopped_now for each in version.problems + version.plan.problems]
    return {**failed_if(stopping), "changed": fetcher.changed}


def _identify(play: Play, run: Run) -> None:
    """Environments have locks of their own, so any revision of the lock file will do. It only keeps a new cluster's identity."""
    stored = lock_file.read(run.state.lock_file)
    cluster.identify(play, run, stored)
    if play.settings.read(HubSettings).hub.startswith("~"):  # It is its user's, whichever cluster the nodes belong to.
        return
    cluster.leave_out_strangers(run)
    if not stored and run.nodes and not any(node.held_images or node.revision for node in run.nodes.values()):
        lock_file.write(run.state.lock_file, run.lock, run.check_mode)


def plan_environments(play: Play, run: Run) -> Outcome:
    """Choose the build of PyTorch that each node's conda environment or venv needs."""
    run.take_lock()
    require_known_versions(play, run)
    _identify(play, run)
    update = play.settings.read(SourceSettings).update
    following.prepare(run, update)
    for version in run.versions():
        if not version.name:  # What the node has without a name is an image. The hub knows its environment.
            version.started_with = version.active = version.continues = version.hold = None
        plan = environment_locks.pinned(run, plan_environment(version))
        following.follow(run, version, plan, update, lambda _version, _image: None)
    twins.notice(run)
    choose_builder(play, run)
    run.agenda.environments = run.hub.builder is not None
    return failed_if([each for version in run.versions() if not version.ready for each in version.problems + version.plan.problems])


def plan_verify(play: Play, run: Run) -> Outcome:
    """Plan a test of whatever each node runs now, and compare that with the lock file."""
    cluster.look(play, run)  # Whatever is wrong with the lock file, the devices can be tested.
    for version in run.versions():
        locked = lock_file.pins_of(run.lock, version.name)
        holds.end_if_outdated(version, run.lock, locked)
        version.follow(plan_existing(version, version.active, locked, version.is_named))
        version.add_problems(*holds.warning(version))
        version.to_test_launcher = True
    for node in run.nodes.values():
        node.add_problems(*scope.drift(node))
    twins.notice(run)
    orders.order_probes(run, run.ready_versions())
    stopping = [each for version in run.versions() if not version.ready for each in version.plan.problems]
    return failed_if([*run.problems, *stopping])
