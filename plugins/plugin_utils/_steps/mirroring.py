"""The steps that fill the registry and its replicas."""

from __future__ import annotations

import functools

from ...module_utils._problems import Failure
from .._fleet import closing, cluster, mirror_host, modules, orders, record, registry_access, replicas, results, succession
from .._fleet.mirror_host import Fetcher
from .._fleet.modules import Outcome
from .._fleet.outcomes import failed_if
from .._fleet.play import Play
from .._fleet.run_wide import require_known_versions
from .._planning import selection, spreading
from .._report import tables, text
from .._settings import tags
from .._settings.groups import MirrorSettings, SourceSettings
from .._state.replica import NEEDS_PROGRAM, UNSEEN, Replica
from .._state.run import Run

NO_PROGRAM = (
    "The replica has no package of Distribution, and so needs its image. Without a way to the upstream, run survey.yml and import "
    "a bundle for its request."
)


def plan(play: Play, run: Run) -> Outcome:
    """Select and resolve the images that the settings name, for a registry that is filled before any node exists."""
    run.take_lock()
    require_known_versions(play, run)
    cluster.join(play, run)
    run.lock = succession.settled(play, run, run.lock)
    record.consult(play, run, is_update=bool(play.settings.read(SourceSettings).update))
    mirror_host.choose_registry(play, run)
    run.registry.replicas = replicas.of_inventory(play, run)
    registry_access.require_free_ports(play, run)
    fetcher, settings = Fetcher(play, run), play.settings.read(MirrorSettings)
    for version, wanted in selection.by_version(settings, play.settings.versions(), play.settings.value("default_version")).items():
        resolver = fetcher.resolver(version, version == play.settings.value("default_version"))
        images, problems = resolver.settle(functools.partial(selection.from_settings, wanted, resolver))
        run.registry.images, run.pinning.pins[version] = selection.distinct([*run.registry.images, *images]), resolver.pins
        run.problems += [each for each in problems if each not in run.problems]
    for image in run.registry.images:
        if image.digest:
            mirror_host.locate(run, image)
    run.agenda.claim = run.agenda.pin = bool(run.registry.images) and (run.has_new_pins or cluster.is_unsettled(run))
    run.agenda.mirror, run.agenda.replicas = True, bool(run.registry.replicas)
    return {**failed_if(run.problems), "changed": fetcher.changed}


def mirror(play: Play, run: Run) -> Outcome:
    """Fill the registry, and tell each node whose image is there what to pull and to probe."""
    run.agenda.mirror, outcome = False, Outcome()
    if run.registry.images and tags.MIRROR in run.agenda.tags:
        outcome = mirror_host.fill(play, run, [image.for_mirror() for image in run.registry.images if image.digest])
    versions = run.ready_versions()
    orders.order_pulls(run, versions)
    orders.order_probes(run, versions)
    orders.arrange_pulls(play, run)

    # The firewall's warning is otherwise kept for nodes that then cannot pull. A rule that we cannot read may let them in after all.
    lacking = [version for version in versions if not version.has_image(version.image.local_reference)]
    if run.registry.closed_port and run.check_mode and lacking:
        run.problems.append(run.registry.closed_port)
    # In check mode a node cannot be asked to pull what is not resolved or served yet, but a real run would.
    would_pull = any(not version.to_pull and not version.is_environment and not version.sif_files for version in lacking)
    return {**outcome, "changed": outcome.get("changed", False) or would_pull}


def _supply_program(play: Play, run: Run, replica: Replica) -> bool:
    """Put Distribution's image in the first registry, for a replica that has no package of it. Return whether that changed."""
    name, changed = replica.settings.registry_image, False
    if replica.platform not in run.registry.program_digests:
        options = {**mirror_host.mirror_options(play, run), "images": [name], "platforms": [replica.platform]}
        try:
            mirrored = play.require(modules.IMAGE_MIRROR, options)
        except Failure as failure:
            replicas.give_up(run, replica, {**failure.problem, "remedy": NO_PROGRAM})
            return False
        run.registry.program_digests[replica.platform], changed = mirrored["digests"][name][replica.platform], mirrored["changed"]
    replica.state = UNSEEN
    return changed


def next_round(play: Play, run: Run) -> Outcome:
    """Take the results of the replicas' last round, and say which of them work in the next."""
    for replica in run.registry.replicas.values():
        if replica.visit:
            replicas.take_visit(run, replica, results.one_of(run, modules.REPLICA, replica.host))
    replicas.take_complaints(run)
    may_fill, changed = run.registry.answers and not run.check_mode, False
    for replica in run.registry.replicas.values():
        if replica.state == NEEDS_PROGRAM and may_fill:
            changed |= _supply_program(play, run, replica)
    visits = spreading.next_visits(run.registry.replicas.values(), may_fill) if orders.images_for_replicas(run) else {}
    for host, visit in visits.items():
        run.registry.replicas[host].visit = visit
    orders.arrange_pulls(play, run)
    return {"changed": changed}


def _summary(run: Run) -> list[str]:
    if run.verdict.notes and not run.registry.images:  # a bundle of environments alone
        return run.verdict.notes + text.problem_lines({}, run.problems)
    return tables.mirrored(run) + (["", *run.verdict.notes] if run.verdict.notes else [])


def report(play: Play, run: Run) -> Outcome:
    """Work out the table of what the registry holds, and the verdict."""
    return closing.conclude(run, lambda: _summary(run))
