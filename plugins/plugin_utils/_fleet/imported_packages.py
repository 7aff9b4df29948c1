"""Brings a bundle's packages to the hub, and tells when they are spent."""

from __future__ import annotations

from ...module_utils._hub import layout
from ...module_utils._hub.environment_records import EnvironmentLock, LackingPackages
from ...module_utils._hub.ownership import IMPORTED, PACKAGES
from ...module_utils._hub.records import HubContents, HubFile
from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from .._planning import environments
from .._state import bundles
from .._state.records import BundleContents
from .._state.run import Run
from . import builder, modules
from .modules import Module, Result
from .play import Play


def save(run: Run, contents: BundleContents) -> None:
    """Keep the table of contents that has been verified, for the later steps."""
    fileio.write(run.folder / bundles.CONTENTS, fileio.json_text(contents))


def load(run: Run) -> BundleContents:
    contents: BundleContents = fileio.read_json(run.folder / bundles.CONTENTS)
    return contents


def _on_builder(play: Play, run: Run, module: Module[Result], **options: object) -> Result:
    try:
        return play.require(module, {"hub": run.hub.path, "cluster": builder.owner(run, run.hub.path or ""), **options})
    except Failure as failure:
        raise Failure.of(builder.on_builder(run, failure.problem)) from failure


def ask_hub(play: Play, run: Run, contents: BundleContents) -> LackingPackages:
    """Have the builder record the bundle's packages as ours, and say which of them it does not have undamaged."""
    return _on_builder(play, run, modules.HUB_PACKAGES, packages=bundles.all_packages(contents))


def lock_in_hub(cluster: str, lock: EnvironmentLock) -> HubFile:
    """Return the hub's copy of a bundle's lock. The cluster's next bundle for the same environment and build replaces it."""
    ending = fileio.fingerprint(f"{cluster} {lock['key']} {environments.locked_build(lock)}")[:12]
    return {"path": f"{IMPORTED}/{lock['recipe'][:-12]}{ending}.json", "text": layout.text(lock)}


def leave_locks(play: Play, run: Run, contents: BundleContents) -> bool:
    """Tell the hub what its packages are waiting for. Return whether that is a change."""
    files = [lock_in_hub(builder.owner(run, run.hub.path or ""), lock) for lock in contents["environments"]]
    return _on_builder(play, run, modules.HUB_FILES, files=files, remove=[])["changed"]


def spent(hub: HubContents, cluster: str, doomed: list[str]) -> list[str]:
    """Return the bundles' locks and the packages that go in a prune of these paths. No checkout has a say in it.

    A bundle's lock goes with the last environment that was built from it, unless none was ever offered to researchers.
    A package goes with the last lock that names it.
    """
    uses = hub["package_uses"]
    going = {path for path in doomed if set(hub["owners"].get(path, [])) <= {cluster}}
    offered = {build["local_reference"].removeprefix(f"{hub['root']}/") for each in hub["releases"] for build in each["builds"].values()}
    spent_locks = [path for path, built in uses["built_from"].items() if going.issuperset(built) and offered.intersection(built)]
    needed = {package for path, packages in uses["of_locks"].items() if path not in (*going, *spent_locks) for package in packages}
    deployed = {package for path in offered for package in uses["of_locks"].get(path, [])}
    if set(uses["earlier"]) - needed - deployed:  # A bundle that left no lock is waiting, and may build on any earlier package.
        needed.update(uses["earlier"])
    return [*spent_locks, *(path for path in hub["owners"] if path.startswith(f"{PACKAGES}/") and path not in needed)]
