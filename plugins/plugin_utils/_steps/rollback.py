"""The steps of a rollback."""

from __future__ import annotations

from ...module_utils._problems import problem
from .._fleet import cluster, environment_locks, gathering, mirror_host, orders, replicas, results
from .._fleet.builder import choose_builder
from .._fleet.modules import Outcome
from .._fleet.outcomes import failed_if
from .._fleet.play import Play
from .._fleet.run_wide import require_known_versions
from .._planning import holds, reasons, rollback, scope
from .._planning.plans import plan_existing
from .._planning.rollback import Return
from .._planning.selection import distinct
from .._settings.groups import DEFAULT
from .._state import lock_file
from .._state.lock_file import Entries
from .._state.run import Run
from .._state.version import Version


def _restore_defaults(run: Run) -> None:
    for host in run.nodes.values():
        former = None if host.is_left_out else rollback.former_default(host)
        if former is not None:
            gathering.give_versions(run, host, other_default=former)
            host.lead.displaces, host.lead.takes_default = host.active, True


def _chosen(run: Run, wanted: list[str]) -> list[str]:
    """Return the versions that go back, by the lock file's names. Their pins do even if none of their nodes is reached."""
    is_default = {name: wish.is_default for name, wish in run.roster.wishes.items()}
    if "lineup" in run.lock:
        lineup = run.lock["lineup"]
        is_default.update({name: name in lineup["defaults"] for name in lineup["in_use"]})
    names = [name for name in is_default if not wanted or name in wanted or (is_default[name] and DEFAULT in wanted and not run.nodes)]
    names += [version.name for version in run.versions() if not wanted or scope.is_among(version, wanted)]
    return list(dict.fromkeys(lock_file.present_name(run.lock, name) for name in names))


def _stay(version: Version, locked: Entries) -> None:
    """Plan a version that does not go back. It is tested as it is."""
    version.follow(plan_existing(version, version.active, locked, version.is_named))


def _go_back(run: Run, version: Version, back: Return, after: Entries, is_partial: bool) -> None:
    version.goes_back = True
    version.follow(rollback.plan_return(version, back, run.lock, after, is_partial))
    reasons.allow(version, run.lock)
    has_lock_returned = version.ready and version.is_environment and not is_partial and environment_locks.go_back(run, back.digest)
    if back.warning and not is_partial and not (has_lock_returned and back.warning == rollback.ENVIRONMENT_AHEAD):
        version.add_problems(back.warning)


def _has_missed_its_lock(run: Run, version: Version, is_partial: bool) -> bool:
    """Say whether a node still has the environment from before an update. Its lock then returns, and the node stays."""
    if not version.is_environment or not version.active or is_partial:
        return False
    return environment_locks.go_back(run, version.active["image"]["digest"])


def _plan_version(run: Run, name: str, versions: list[Version], is_partial: bool) -> None:
    """The lock file is the whole cluster's. So if the run covers only a part of that, it stays, and the nodes are held."""
    locked = lock_file.pins_of(run.lock, name)
    undone = {}
    for version in versions:
        back = rollback.undone_setting(version, locked)
        if not _has_missed_its_lock(run, version, is_partial) and back:
            undone[version] = back
    pins = rollback.returned_pins(locked, versions, undone, run.roster.wishes.get(name))
    after = locked if is_partial else {**locked, **pins}
    run.pins_of(name).entries = {image: entry for image, entry in after.items() if entry != locked[image]}
    for version in versions:
        back = undone.get(version) or rollback.to_its_pin(version, locked, pins)
        holds.end_if_outdated(version, run.lock, after)
        if back and (version in undone or not version.hold):
            version.hold = None
            _go_back(run, version, back, after, is_partial)
        if is_partial:
            rollback.hold(version, back if version.goes_back else None, locked)
        if not version.goes_back:
            _stay(version, after)


def _changes_cluster(run: Run) -> bool:
    return run.has_new_pins or bool(run.pinning.moved_locks) or any(version.to_switch for version in run.versions())


def _has_gone_back(run: Run, chosen: list[str]) -> bool:
    """Say whether an earlier rollback has done what this one would."""
    is_held = any(version.hold for version in run.versions() if lock_file.present_name(run.lock, version.name) in chosen)
    return is_held or any("given_up" in entry for name in chosen for entry in lock_file.pins_of(run.lock, name).values())


def _plan_pulls(play: Play, run: Run) -> None:
    """A rollback needs the registry only for the nodes that lack their image."""
    lacking = [version for version in run.ready_versions() if version.goes_back and not version.image.on_node]
    if not lacking:
        return
    mirror_host.choose_registry(play, run)
    run.registry.replicas = replicas.of_inventory(play, run)
    for version in lacking:
        mirror_host.locate(run, version.image)
        image = version.image.for_deployment(in_hub=False)
        version.plan.exactly = version.plan.exactly and {**version.plan.exactly, "image": image}
        version.hold = version.hold and {**version.hold, "stays_on": image}
    run.registry.images = distinct(version.image for version in lacking)
    run.agenda.mirror, run.agenda.replicas = True, bool(run.registry.replicas)
    run.agenda.convert = any(each.uses_hub for each in lacking)


def _say_if_idle(play: Play, run: Run, chosen: list[str]) -> None:
    has_work = _changes_cluster(run) or any(version.goes_back for version in run.versions())
    if has_work or play.batch.later:
        return
    if _has_gone_back(run, chosen):
        run.verdict.notes.append("Nothing was changed: an earlier rollback has gone back already, and there is no step before that.")
    else:
        run.problems.append(problem("no_previous", "Neither the lock file nor a node has an earlier image to return to"))


def plan(play: Play, run: Run) -> Outcome:
    """Find what the lock file and each node go back to, and which nodes must pull that first."""
    run.take_lock()
    require_known_versions(play, run)
    cluster.join(play, run)
    wanted, batch = play.settings.value("rollback_versions"), play.batch
    if not wanted or DEFAULT in wanted:
        _restore_defaults(run)
    versions, chosen, on_nodes = run.ready_versions(), _chosen(run, wanted), run.by_version()
    left_out = (set(run.roster.members) - set(batch.play)) | (set(batch.hosts) - set(run.roster.hosts))
    for name in chosen:
        _plan_version(run, name, [each for each in on_nodes.get(name, []) if each.ready], is_partial=bool(left_out))
    for version in versions:
        if lock_file.present_name(run.lock, version.name) not in chosen:
            _stay(version, lock_file.pins_of(run.lock, version.name))
        version.add_problems(*holds.warning(version))
    # They switch before the probe: the image was verified before, and busy devices must not hold up a rollback.
    for version in run.ready_versions():
        version.to_switch = version.goes_back or version.hold != version.host.holds.get(version.name)
        version.to_test_launcher = True
    orders.order_probes(run, run.ready_versions())
    _say_if_idle(play, run, chosen)
    choose_builder(play, run)
    _plan_pulls(play, run)
    run.agenda.claim = run.agenda.pin = _changes_cluster(run)
    return failed_if([*run.problems, *(each for version in versions for each in version.problems + version.plan.problems)])


def take_switches(play: Play, run: Run) -> Outcome:
    """Stop the nodes that could not go back, so that they are not tested in an image that they do not run."""
    results.take_switches(run)
    return {}
