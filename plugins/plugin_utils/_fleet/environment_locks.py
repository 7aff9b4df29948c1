"""The environments' locks in the state folder, and those that bundles have offered. Each file is named after its recipe."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ...module_utils._hub import layout, locks, package_store
from ...module_utils._hub.environment_records import BuiltEnvironment, EnvironmentLock, EnvironmentRecipe
from ...module_utils._problems import Failure, problem
from ...module_utils._system import fileio
from .._planning import environments
from .._report import text
from .._state.history import StateFolder
from .._state.plan import Plan
from .._state.run import HELD, Run
from .._state.version import Version


def _file(folder: Path, recipe_folder: str) -> Path:
    return folder / f"{recipe_folder}.json"


def all_in(folder: Path, pattern: str = "*") -> dict[Path, EnvironmentLock]:
    found = {path: locks.read(path) for path in sorted(folder.glob(f"{pattern}.json"))}
    return {path: lock for path, lock in found.items() if lock}


def _save(path: Path, lock: EnvironmentLock, check: bool) -> bool:
    """Write a lock, and return whether it changed. One that says the same in another layout is left as it is."""
    with contextlib.suppress(Failure):  # An import replaces an offer that is damaged.
        if locks.read(path) == lock:
            return False
    return fileio.write_users_file(path, layout.text(lock), check)


def stored(state: StateFolder, recipe: EnvironmentRecipe) -> EnvironmentLock | None:
    path = _file(state.environment_locks, recipe["folder"])
    lock = locks.read(path)
    if lock and (lock["key"], lock["tool"]) != (recipe["key"], recipe["tool"]):
        raise Failure("bad_file", f"{path} is the lock of an environment with other settings", "Restore it, or delete it.")
    return lock


def similar(folder: Path, recipe: EnvironmentRecipe) -> EnvironmentLock | None:
    """Return the lock in a folder that suits a recipe best, whichever sources it was made from."""
    return environments.best_lock(list(all_in(folder, f"{recipe['folder'][:-12]}*").values()), recipe)


def attach(state: StateFolder, recipe: EnvironmentRecipe) -> EnvironmentRecipe:
    """Return the recipe with its lock and with a bundle's offer, as far as there are any."""
    result = recipe.copy()
    lock, offer = stored(state, recipe), similar(state.environment_offers, recipe)
    if lock and offer and locks.same(lock, offer) and not all(each["sha256"] for each in lock["packages"]):
        # The hub finds a bundle's packages by their checksums, which a lock of what was installed may lack.
        lock = {**lock, "packages": offer["packages"]}
    if lock:
        result["lock"] = lock
    if offer:
        result["offer"] = offer
    return result


def pinned(run: Run, plan: Plan) -> Plan:
    """Give a planned environment the digest in its lock, which is no longer its recipe's after an update."""
    if plan.image and plan.image.environment:
        with contextlib.suppress(Failure):  # The build reports a damaged lock.
            lock = stored(run.state, plan.image.environment)
            plan.image.digest = lock["digest"] if lock else plan.image.digest
    return plan


def keep(run: Run, recipe: EnvironmentRecipe, built: BuiltEnvironment) -> bool:
    """Store the lock of an environment that the builder has found or made. Return whether that is a change.

    That of an update waits until a node has accepted its environment.
    """
    lock, offer = built["lock"], recipe.get("offer")
    if built["kept_because"]:
        run.verdict.notes += text.paragraph(f"{recipe['name']} stays as the last bundle has it. {built['kept_because']}", indent="")
    if not lock:
        return False
    if recipe.get("update") and offer and not locks.same(lock, offer) and not run.check_mode:
        # What a bundle brought is no longer the newest once the sources themselves have answered.
        _file(run.state.environment_offers, offer["recipe"]).unlink(missing_ok=True)
    if recipe.get("update") and "lock" in recipe and recipe["lock"]["digest"] != lock["digest"]:
        run.pinning.moved_locks.append(lock)
        return True
    return _save(_file(run.state.environment_locks, recipe["folder"]), lock, run.check_mode)


def _previous_folder(state: StateFolder) -> Path:
    return state.environment_locks / "previous"


def go_back(run: Run, digest: str) -> bool:
    """Have a lock return to the environment with this digest, if that is the one it had before. Return whether it is."""
    earlier = [lock for lock in all_in(_previous_folder(run.state)).values() if lock["digest"] == digest]
    run.pinning.moved_locks += [lock for lock in earlier if lock not in run.pinning.moved_locks]
    return bool(earlier)


def move(run: Run, accepted: list[Version]) -> bool:
    """Store the waiting locks whose environments these nodes have, and keep the ones they replace. Return whether any moved."""
    digests = {version.image.digest for version in accepted}
    is_rollback = run.scope == HELD  # It returns a lock whether or not a node follows, and leaves none to return to.
    moving, run.pinning.moved_locks = [lock for lock in run.pinning.moved_locks if is_rollback or lock["digest"] in digests], []
    for lock in moving:
        path = _file(run.state.environment_locks, lock["recipe"])
        outgoing = locks.read(path)
        previous = _file(_previous_folder(run.state), lock["recipe"])
        if outgoing and outgoing != lock and not is_rollback:
            _save(previous, outgoing, run.check_mode)
        _save(path, lock, run.check_mode)
        if is_rollback and not run.check_mode:
            previous.unlink()
    return bool(moving)


def offer(run: Run, offered: list[EnvironmentLock]) -> bool:
    """Store a bundle's locks, in place of earlier offers for the same environments. Return whether that is a change."""
    folder = run.state.environment_offers
    changes = [_save(_file(folder, lock["recipe"]), lock, run.check_mode) for lock in offered]
    renewed = {(lock["key"], environments.locked_build(lock)) for lock in offered}
    for path in sorted(set(folder.glob("*.json")) - {_file(folder, lock["recipe"]) for lock in offered}):
        old = locks.read(path)
        if old and (old["key"], environments.locked_build(old)) in renewed:
            changes.append(True)
            if not run.check_mode:
                path.unlink()
    for own in all_in(run.state.environment_locks).values():
        rivals = [lock for lock in offered if lock["key"] == own["key"]]
        if rivals and not any(locks.same(own, lock) for lock in rivals):
            run.problems.append(problem("update_waiting", f"The bundle has other packages for {own['recipe']} than its lock"))
    return any(changes)


def withdraw_offers(state: StateFolder, removed: set[str]) -> None:
    """Forget the offers of which a package has left the hub. The site's own locks stay, for a rebuild in a year."""
    for path in sorted(state.environment_offers.glob("*.json")):
        with contextlib.suppress(Failure):  # A damaged one is reported by the run that needs it.
            offered = locks.read(path)
            if offered and any(package_store.entry_of(each) in removed for each in offered["packages"]):
                path.unlink()
