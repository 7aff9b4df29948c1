"""Hands the pins on as versions come, go and change their names, so that none of that moves an image. All pure."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._node.state import UNNAMED
from ...module_utils._types import Lineup, Lock
from .._state import lock_file
from .._state.lock_file import Entries
from .._state.run import Wish
from .catalog import is_among

Wishes = Mapping[str, Wish]  # by version


def of_one_version() -> Lineup:
    """Return the lineup of a cluster that has never named a version."""
    return {"in_use": [UNNAMED], "defaults": [UNNAMED], "renamed": {}}


def wanted(entries: Entries, wish: Wish) -> Entries:
    return {name: entry for name, entry in entries.items() if is_among(name, wish.images)}


def _new_names(lock: Lock, before: Lineup, wishes: Wishes, leaving: list[str], next_default: Mapping[str, str]) -> dict[str, str]:
    """Pair the versions that leave with those that come, and return old name -> new name.

    A default goes on as the default that its nodes get. Any other goes on as the first that comes with one of its images.
    """
    coming = [name for name, wish in wishes.items() if name not in before["in_use"] and wish.images]
    defaults = [name for name in coming if wishes[name].is_default]
    stored = lock_file.by_version(lock)
    leaving = [name for name in leaving if stored.get(name)]
    found = {old: new for old, new in next_default.items() if old in leaving and new in defaults}
    for old in sorted(leaving, key=lambda name: name not in before["defaults"]):
        may_be_default = old in before["defaults"] and old not in next_default
        others = [name for name in coming if name not in defaults and wanted(stored[old], wishes[name])]
        free = [name for name in (*(defaults if may_be_default else ()), *others) if name not in found.values()]
        if free:
            found.setdefault(old, free[0])
    return found


def _starting_pins(lock: Lock, name: str, wish: Wish, old_names: list[str], former_defaults: list[str]) -> Entries:
    """Return the pins of a version that comes into use or becomes a default. Each source below overrides those before it."""
    stored, pins = lock_file.by_version(lock), {}
    for former in reversed(former_defaults if wish.is_default else []):
        pins.update(wanted(lock_file.pins_of(lock, former), wish))
    pins.update(stored.get(name, {}))
    if wish.is_default:  # If it once went on under another name, its own are out of date.
        pins.update(lock_file.pins_of(lock, name))
    for old in reversed(old_names):
        pins.update(stored[old] if wish.is_default else wanted(stored[old], wish))
    return pins


def settled(lock: Lock, before: Lineup, wishes: Wishes, elsewhere: Wishes, next_default: Mapping[str, str]) -> Lock:
    """Return the lock with the lineup that the settings ask for, and with pins for the versions that are new to their role.

    elsewhere is what the nodes outside the run are to have; their new versions wait for a run that has them.
    next_default is a default that the run's nodes have -> the one that most of those are to get, the most common first.
    """
    leaving = [name for name in before["in_use"] if name not in wishes and name not in elsewhere]
    new_names = _new_names(lock, before, wishes, leaving, next_default)
    pins = {}
    for name, wish in wishes.items():
        displaced = [old for old, new in next_default.items() if new == name != old]
        if wish.images and (name not in before["in_use"] or displaced or (wish.is_default and name not in before["defaults"])):
            old_names = [old for old, new in new_names.items() if new == name]
            pins[name] = _starting_pins(lock, name, wish, old_names, [*displaced, *before["defaults"]])

    may_be_continued = any(name not in before["in_use"] and name not in wishes for name in elsewhere)
    waiting = [name for name in leaving if name not in new_names and may_be_continued]
    in_use = list(dict.fromkeys([*(name for name in before["in_use"] if name not in leaving or name in waiting), *wishes]))
    defaults = {name for each in (wishes, elsewhere) for name, wish in each.items() if wish.is_default}
    renamed = {old: new_names.get(new, new) for old, new in before["renamed"].items()}
    after: Lineup = {
        "in_use": in_use,
        "defaults": [name for name in in_use if name in defaults or (name in waiting and name in before["defaults"])],
        "renamed": {old: new for old, new in {**renamed, **new_names}.items() if old not in in_use},
    }
    if after != of_one_version() or "lineup" in lock or lock["versions"]:
        lock = {**lock, "lineup": after}
    for name, entries in pins.items():
        lock = lock_file.with_pins(lock, name, entries)
    return lock


def pins_of_others(lock: Lock, version: str, first: list[str]) -> Entries:
    """Return what the cluster pins under other versions' names, for the images that this one has no pin for yet.

    first are the versions whose pins count most, before those of the defaults.
    """
    lineup, found = lock.get("lineup") or of_one_version(), {}
    for other in reversed([*first, *lineup["defaults"], *lineup["in_use"]]):
        found.update({name: lock_file.without_past(entry) for name, entry in lock_file.pins_of(lock, other).items()})
    return {name: entry for name, entry in found.items() if name not in lock_file.pins_of(lock, version)}
