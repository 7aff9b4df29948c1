"""The steps that take a new image to the nodes: the run lock, canaries, approval and the lock file."""

from __future__ import annotations

from ...module_utils._node.lock_host import Visit
from ...module_utils._problems import Failure
from ...module_utils._types import Lock
from .._fleet import environment_locks, lock_host, orders, record, results
from .._fleet.lock_host import News
from .._fleet.modules import Outcome
from .._fleet.outcomes import failed_if, nothing_to_do
from .._fleet.play import Play
from .._planning import removal, rollout
from .._settings import tags
from .._state import lock_file
from .._state.lock_file import Entries
from .._state.run import Pins, Run
from .._state.version import Version


def claim(play: Play, run: Run) -> Outcome:
    """Take the cluster's run lock on the lock host, and refuse a lock file that is older than the record there."""
    run.agenda.claim = False
    # The first release recorded no owners in the registry, so all that this cluster knows of is claimed.
    news: News = {"images": removal.known_images(run)} if run.pinning.keeps_lock_file and not run.registry.is_sites else {}
    answer = lock_host.visit(play, run, news) if run.claim.host else None
    if answer:
        lock_host.require_current(run, answer)
    # A new cluster keeps its identity before anything is made in its name. Its pins follow once they are approved.
    is_new = run.pinning.starts_afresh and not run.lock["revisions"]
    if run.pinning.keeps_lock_file and (is_new or not run.pinning.starts_afresh):
        return {"changed": lock_file.write(run.state.lock_file, run.lock, run.check_mode)}
    return {}


def choose_canaries(play: Play, run: Run) -> Outcome:
    """Choose one node of each kind to try a new image, and have the others wait."""
    for version in rollout.choose_canaries(run.ready_versions()):
        version.canary = True
    for version in run.ready_versions():
        if not version.canary:
            version.to_pull = version.to_probe = False
    orders.arrange_pulls(play, run)
    return {}


def _hold_back(versions: list[Version], pins: Pins) -> None:
    """Stop the nodes of one version whose canary did not approve."""
    objections = {version: rollout.objection(version) for version in versions if version.canary}
    pins.canary_objected = any(objections.values())
    for version, why in rollout.held_back(versions, pins.moved).items():
        if objections.get(version) == rollout.FAILED:  # It has problems of its own.
            version.stop()
        else:
            version.stop(why)


def judge_canaries(play: Play, run: Run) -> Outcome:
    """Hold back the nodes whose canary did not approve the new image, and let the others go on."""
    results.take_probes(run)
    for name, versions in run.by_version().items():
        _hold_back(versions, run.pins_of(name))
    followers = [version for version in run.ready_versions() if not version.canary]
    orders.order_pulls(run, followers)
    orders.order_probes(run, followers)
    orders.arrange_pulls(play, run)
    return {}


def take_pulls(play: Play, run: Run) -> Outcome:
    """Stop the nodes of one wave whose pulls have failed, so that they are neither tested nor switched."""
    results.take_pulls(run, run.nodes[play.host].wave)
    return {}


def _require_earlier_steps(run: Run) -> None:
    """Ansible may fail a step's task before it reaches us. The nodes would then pass for ones that need no test."""
    agenda = run.agenda
    if agenda.claim or agenda.mirror or ((agenda.convert or agenda.environments) and tags.PULL in agenda.tags):
        raise Failure("step_failed", "An earlier step could not start, so nothing was tested", "Ansible has printed why, at that task.")


def approve(play: Play, run: Run) -> Outcome:
    """Decide which nodes may switch to their new image, and which pins the lock file gets."""
    _require_earlier_steps(run)
    for name, versions in run.by_version().items():
        approved = [version for version in versions if version.ready and version.image.digest and rollout.may_switch(version)]
        pins, locked = run.pins_of(name), lock_file.pins_of(run.lock, name)
        pins.entries = {**rollout.pins_to_keep(pins, approved), **rollout.superseded(locked, approved)}
        orders.order_switches(run, approved)
    for version in run.versions():
        version.add_problems(*rollout.left_behind(version))
    orders.order_retirements(run)
    return {}


def approve_environments(play: Play, run: Run) -> Outcome:
    """Accept the environments that proved themselves. The hub's next release gives each node its own.

    A node also records those that have a name, if the run has root there.
    """
    _require_earlier_steps(run)
    approved = [version for version in run.ready_versions() if rollout.may_switch(version)]
    recording = [version for version in approved if version.name and version.facts["standing"]["is_root"]]
    orders.order_switches(run, recording)
    orders.order_retirements(run)
    for version in run.versions():
        version.add_problems(*rollout.left_behind(version))
    if run.check_mode or not approved:
        return nothing_to_do("No node has accepted an environment.")
    for version in approved:
        if not version.to_switch:
            version.active = version.deployment
    return {"changed": environment_locks.move(run, approved)}


def _settle_offers(run: Run, answer: Visit | None) -> tuple[Entries, list[str]]:
    """Bring this checkout's offers and the record's together. Return them, and the names whose offers are out of date.

    What a bundle brought is no longer the newest once the upstream itself has answered.
    """
    on_record, withdrawn = (answer["imported"], answer["withdrawn"]) if answer else ({}, [])
    known = lock_file.with_offers(record.merged_offers(run, on_record, withdrawn), run.pinning.offered)
    outdated = {name for pins in run.pinning.pins.values() for name in pins.entries if name in pins.from_upstream and name in known}
    offers = {name: entry for name, entry in known.items() if name not in outdated}
    lock_file.save(run.state.imported_file, offers, run.check_mode)
    return offers, sorted({*withdrawn, *outdated} - offers.keys())


def _summary(run: Run, lock: Lock) -> str:
    """Return the digests that a lock has for the names which this run pins, each after the name of its version."""
    lines = []
    for version, pins in sorted(run.pinning.pins.items()):
        entries = {name: entry for name, entry in lock_file.pins_of(lock, version).items() if name in pins.entries}
        lines += [f"{version}: {line}" if version else line for line in lock_file.summary(entries).splitlines(keepends=True)]
    return "".join(lines)


def _diff(run: Run, before: Lock) -> dict[str, str]:
    return {
        "before": _summary(run, before),
        "after": _summary(run, run.lock),
        "before_header": str(run.state.lock_file),
        "after_header": str(run.state.lock_file),
    }


def _write(run: Run) -> bool:
    for version, pins in run.pinning.pins.items():
        run.lock = lock_file.with_pins(run.lock, version, pins.entries)
    run.lock = lock_file.revised(run.lock)
    return lock_file.write(run.state.lock_file, run.lock, run.check_mode)


def pin(play: Play, run: Run) -> Outcome:
    """Write the run's pins to the lock file, and give the lock host a copy.

    This comes before any node switches, so that what nodes run is always in both.
    """
    # The run lock may have run out meanwhile. Another run may then have it, or have been and gone.
    answer = lock_host.visit(play, run, {}) if run.claim.on_lock_host else None
    if answer:
        lock_host.require_current(run, answer)
    before = run.lock
    try:
        changed = environment_locks.move(run, [each for each in run.ready_versions() if each.to_switch])
        if run.pinning.starts_afresh and not run.has_new_pins:
            return {"changed": changed}
        changed |= _write(run)
        offers, withdrawn = _settle_offers(run, answer)
    except Failure as failure:
        for node in run.nodes.values():
            node.stop(failure.problem)
        run.problems.append(failure.problem)
        return failed_if([failure.problem])
    if run.claim.on_lock_host:
        of_nodes: News = {"nodes": lock_host.needs_of_nodes(run), "holds": lock_host.holds_of_nodes(run)}
        lock_host.visit(play, run, {"lock": run.lock, "imported": offers, "withdrawn": withdrawn, **of_nodes})
    return {"changed": changed, "diff": _diff(run, before)} if play.shows_diff and run.has_new_pins else {"changed": changed}
