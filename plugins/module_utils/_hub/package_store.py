"""The conda packages and wheels that bundles have brought to the hub. Each is in a folder that is named after its checksum."""

from __future__ import annotations

import contextlib
from pathlib import Path

from .._problems import Failure
from .._system import fileio
from . import layout, locks, ownership
from .environment_records import EnvironmentLock, LackingPackages, LockedPackage
from .records import PackageUses

EARLIER = f"{ownership.IMPORTED}/earlier.json"  # lists the packages that release 1.1.0 imported, which left no lock in the hub


def entry_of(package: LockedPackage) -> str:
    """Return the path under which the hub's list has a package."""
    return f"{ownership.PACKAGES}/{package['sha256']}"


def path_of(hub: Path, package: LockedPackage) -> Path:
    """Return where a package belongs. conda reads its platform from the name of the folder that it lies in."""
    return hub / entry_of(package) / package["subdir"] / package["file"]


def is_whole(path: Path, package: LockedPackage) -> bool:
    return path.is_file() and fileio.digest_of_file(path) == f"sha256:{package['sha256']}"


def find(hub: Path, packages: list[LockedPackage]) -> dict[str, Path]:
    """Return name -> file, for those of the packages that the hub has. Refuses a damaged file."""
    found = {each["name"]: path_of(hub, each) for each in packages if each["sha256"] and path_of(hub, each).is_file()}
    for each in packages:
        if each["name"] in found and not is_whole(found[each["name"]], each):
            raise Failure("build_failed", f"{found[each['name']]} does not match its checksum in the lock", "Import its bundle again.")
    return found


def whole_ones(hub: Path) -> list[str]:
    """Return the checksums of the packages that the hub has undamaged."""
    found = []
    for entry in ownership.owners(hub):
        folder, _slash, checksum = entry.partition("/")
        files = [path for path in (hub / entry).rglob("*") if path.is_file()] if folder == ownership.PACKAGES else []
        if any(fileio.digest_of_file(path) == f"sha256:{checksum}" for path in files):
            found.append(checksum)
    return sorted(found)


def _present(hub: Path) -> list[str]:
    return [entry for entry in ownership.owners(hub) if entry.startswith(f"{ownership.PACKAGES}/") and (hub / entry).exists()]


def _lock_files(hub: Path) -> dict[str, Path]:
    """Return the files of the environments' and the bundles' locks, by their paths in the hub's list."""
    listed = ownership.owners(hub)
    of_bundles = {entry: hub / entry for entry in listed if entry.startswith(f"{ownership.IMPORTED}/") and entry != EARLIER}
    return {**of_bundles, **{entry: hub / entry / locks.COPY for entry in listed if entry.startswith("envs/")}}


def uses(hub: Path) -> PackageUses:
    """Return what the hub itself knows of its packages. A damaged lock might name any of them."""
    present = _present(hub)
    found: PackageUses = {"of_locks": {}, "built_from": {}, "earlier": []}
    if not present:
        return found
    sound: dict[str, EnvironmentLock] = {}
    for entry, path in _lock_files(hub).items():
        try:
            lock = locks.read(path)
        except Failure:
            found["of_locks"][entry] = present
            continue
        if lock:
            sound[entry], found["of_locks"][entry] = lock, [entry_of(each) for each in lock["packages"]]
    built = [entry for entry in sound if entry.startswith("envs/")]
    found["built_from"] = {entry: [each for each in built if locks.same(sound[each], sound[entry])] for entry in sound.keys() - built}
    found["earlier"] = present
    with contextlib.suppress(Failure, KeyError, TypeError):  # Without a sound list, any of them may be.
        found["earlier"] = sorted(set(present).intersection(layout.read(hub / EARLIER)["packages"]))
    return found


def expect(check: bool, hub: str, cluster: str, packages: list[LockedPackage]) -> LackingPackages:
    """Record these packages as the cluster's, make their folders, and return those that are still to be copied there."""
    root = layout.root(hub)
    with ownership.changing(root, cluster, check) as claims:
        is_new = any(cluster not in claims.owners.get(entry_of(each), []) for each in packages)
        claims.claim(EARLIER)
        if not (root / EARLIER).exists():
            fileio.write(root / EARLIER, layout.text({"packages": _present(root)}), check=check)
        claims.claim(*map(entry_of, packages))
        lacking = {each["sha256"]: path_of(root, each) for each in packages if not is_whole(path_of(root, each), each)}
        if not check:
            for path in lacking.values():
                fileio.make_folder(path.parent)
    return {"changed": is_new, "lacking": {checksum: str(path) for checksum, path in lacking.items()}}
