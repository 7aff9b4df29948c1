# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes the run's pins to the lock file, and gives the lock host a copy.

This comes before any node switches, so that what nodes run is always in both.
"""

from __future__ import annotations

from ..module_utils._node.lock_host import Visit
from ..module_utils._problems import Failure
from ..module_utils._types import Lock
from ..plugin_utils._fleet import environment_locks, lock_host, record
from ..plugin_utils._fleet.lock_host import News
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.lock_file import Entries
from ..plugin_utils._state.run import Run


class Pinned(Outcome, total=False):
    diff: dict[str, str]


def _settle_offers(run: Run, answer: Visit | None) -> tuple[Entries, list[str]]:
    """Bring this checkout's offers and the record's together. Return them, and the names whose offers are out of date.

    What a bundle brought is no longer the newest once the upstream itself has answered.
    """
    on_record, withdrawn = (answer["imported"], answer["withdrawn"]) if answer else ({}, [])
    known = lock_file.with_offers(record.merged_offers(run, on_record, withdrawn), run.offered)
    outdated = {name for pins in run.pins.values() for name in pins.entries if name in pins.from_upstream and name in known}
    offers = {name: entry for name, entry in known.items() if name not in outdated}
    lock_file.save(run.state.imported_file, offers, run.check_mode)
    return offers, sorted({*withdrawn, *outdated} - offers.keys())


def _summary(run: Run, lock: Lock) -> str:
    """Return the digests that a lock has for the names which this run pins, each after the name of its version."""
    lines = []
    for version, pins in sorted(run.pins.items()):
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


class ActionModule(FleetStep):
    def _write(self, run: Run) -> bool:
        for version, pins in run.pins.items():
            run.lock = lock_file.with_pins(run.lock, version, pins.entries)
        run.lock = lock_file.revised(run.lock)
        return lock_file.write(run.state.lock_file, run.lock, run.check_mode)

    def step(self, run: Run) -> Pinned:
        # The run lock may have run out meanwhile. Another run may then have it, or have been and gone.
        answer = lock_host.visit(self, run, {}) if run.has_cluster_lock else None
        if answer:
            lock_host.require_current(run, answer)
        before = run.lock
        try:
            changed = environment_locks.move(run, [each for each in run.ready_versions() if each.to_switch])
            if run.starts_afresh and not run.has_new_pins:
                return {"changed": changed}
            changed |= self._write(run)
            offers, withdrawn = _settle_offers(run, answer)
        except Failure as failure:
            for node in run.nodes.values():
                node.stop(failure.problem)
            run.problems.append(failure.problem)
            return {**failed_if([failure.problem])}
        if run.has_cluster_lock:
            of_nodes: News = {"nodes": lock_host.needs_of_nodes(run), "holds": lock_host.holds_of_nodes(run)}
            lock_host.visit(self, run, {"lock": run.lock, "imported": offers, "withdrawn": withdrawn, **of_nodes})
        return {"changed": changed, "diff": _diff(run, before)} if self._task.diff and run.has_new_pins else {"changed": changed}
