"""Finds what the lock file and each node go back to, and which nodes must pull that first."""

from __future__ import annotations

from ..module_utils._problems import problem
from ..plugin_utils._fleet import cluster, environment_locks, gathering, mirror_host, orders, replicas
from ..plugin_utils._fleet.batch import batch_of
from ..plugin_utils._fleet.builder import choose_builder
from ..plugin_utils._fleet.mirror_host import MirrorPlan
from ..plugin_utils._fleet.run_wide import require_known_versions
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import holds, reasons, rollback, scope
from ..plugin_utils._planning.plans import plan_existing
from ..plugin_utils._planning.rollback import Return
from ..plugin_utils._planning.selection import distinct
from ..plugin_utils._settings.groups import DEFAULT
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.lock_file import Entries
from ..plugin_utils._state.run import Run
from ..plugin_utils._state.version import Version


class Planned(MirrorPlan, total=False):
    returning: list[str]
    builder: str | None
    steps_before_switch: list[str]
    steps_before_report: list[str]


def _restore_defaults(run: Run) -> None:
    for host in run.nodes.values():
        former = None if host.is_left_out else rollback.former_default(host)
        if former is not None:
            gathering.give_versions(run, host, other_default=former)
            host.lead.displaces, host.lead.takes_default = host.active, True


def _chosen(run: Run, wanted: list[str]) -> list[str]:
    """Return the versions that go back, by the lock file's names. Their pins do even if none of their nodes is reached."""
    is_default = {name: wish.is_default for name, wish in run.wishes.items()}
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
    pins = rollback.returned_pins(locked, versions, undone, run.wishes.get(name))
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
    return run.has_new_pins or bool(run.moved_locks) or any(version.to_switch for version in run.versions())


def _has_gone_back(run: Run, chosen: list[str]) -> bool:
    """Say whether an earlier rollback has done what this one would."""
    is_held = any(version.hold for version in run.versions() if lock_file.present_name(run.lock, version.name) in chosen)
    return is_held or any("given_up" in entry for name in chosen for entry in lock_file.pins_of(run.lock, name).values())


class ActionModule(FleetStep):
    def _plan_pulls(self, run: Run) -> Planned:
        """A rollback needs the registry only for the nodes that lack their image."""
        lacking = [version for version in run.ready_versions() if version.goes_back and not version.image.on_node]
        if not lacking:
            return {}
        registry = mirror_host.choose_registry(self, run)
        run.replicas = replicas.of_inventory(self, run)
        for version in lacking:
            mirror_host.locate(run, version.image)
            image = version.image.for_deployment(in_hub=False)
            version.plan.exactly = version.plan.exactly and {**version.plan.exactly, "image": image}
            version.hold = version.hold and {**version.hold, "stays_on": image}
        run.images = distinct(version.image for version in lacking)
        is_needed = {"replicas": bool(run.replicas), "convert": any(each.uses_hub for each in lacking), "waves": not run.check_mode}
        return {**registry, **mirror_host.images_to_mirror(run), "steps_before_switch": [step for step in is_needed if is_needed[step]]}

    def _say_if_idle(self, run: Run, chosen: list[str]) -> None:
        has_work = _changes_cluster(run) or any(version.goes_back for version in run.versions())
        if has_work or batch_of(self).later:
            return
        if _has_gone_back(run, chosen):
            run.notes.append("Nothing was changed: an earlier rollback has gone back already, and there is no step before that.")
        else:
            run.problems.append(problem("no_previous", "Neither the lock file nor a node has an earlier image to return to"))

    def step(self, run: Run) -> Planned:
        run.take_lock()
        require_known_versions(self, run)
        cluster.join(self, run)
        wanted, batch = self.settings.value("rollback_versions"), batch_of(self)
        if not wanted or DEFAULT in wanted:
            _restore_defaults(run)
        versions, chosen, on_nodes = run.ready_versions(), _chosen(run, wanted), run.by_version()
        left_out = (set(run.members) - set(batch.play)) | (set(batch.hosts) - set(run.hosts))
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
        self._say_if_idle(run, chosen)
        choose_builder(self, run)
        return {
            **self._plan_pulls(run),
            **failed_if([*run.problems, *(each for version in versions for each in version.problems + version.plan.problems)]),
            "returning": list(dict.fromkeys(version.host.name for version in versions if version.goes_back)),
            "changes_cluster": _changes_cluster(run),
            "builder": run.builder,
            "steps_before_report": ["publish"] if run.builder else [],
        }
