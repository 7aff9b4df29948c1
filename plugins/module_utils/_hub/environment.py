"""Builds conda environments and venvs in the hub, from their locks if they have any.

Neither can be moved, so each is built in its final folder, which is named after its digest. It counts as built once its
record is there. The first environment of a recipe has the recipe's digest. One with other packages gets the next.
"""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from .._problems import Failure
from .._system import disks, fileio
from .._system.diagnosis import last_words
from .._system.host import platform_name
from .._vendors.known import VENDORS
from . import building, conda_tool, layout, locks, ownership, package_store, pip_tool, venv_python
from .conda_tool import Conda
from .environment_records import (
    BuiltEnvironment,
    EnvironmentLock,
    EnvironmentOptions,
    EnvironmentRecipe,
    EnvironmentRecord,
    EnvironmentResults,
    LockedPackage,
)
from .ownership import CONDA_CACHE, Claims
from .pip_tool import Pip
from .records import Examined, PackageSources
from .tool_runner import ToolRunner

LOCKED_REMEDY = "Import a bundle that has the locked packages, or solve afresh with -e pytorch_update=true."


def _path(hub: Path, recipe: EnvironmentRecipe, digest: str) -> Path:
    return hub / "envs" / locks.folder_of(recipe["folder"], digest)


def _record(path: Path) -> EnvironmentRecord | None:
    record: EnvironmentRecord | None = layout.read(path / layout.ENVIRONMENT_RECORD)
    return record


def _next(digest: str) -> str:
    return f"sha256:{fileio.fingerprint(digest)}"


def _programs(path: Path) -> list[str]:
    return sorted(file.name for file in (path / "bin").iterdir() if file.is_file() and file.stat().st_mode & 0o111)


def _planned(path: Path, digest: str, lock: EnvironmentLock | None, solved: str) -> BuiltEnvironment:
    """Describe a new environment as far as check mode knows it."""
    return {
        "new": True, "path": str(path), "digest": digest, "lock": lock, "lock_written": False, "kept_because": "",
        "solved": solved, "torch": None, "env": None, "programs": [],
    }  # fmt: skip


def _built(path: Path, record: EnvironmentRecord, lock: EnvironmentLock) -> BuiltEnvironment:
    planned = _planned(path, lock["digest"], lock, record["solved"])
    return {**planned, "torch": record["torch"], "env": record["env"], "programs": record["programs"]}


def lock_of_built(hub: Path, recipe: EnvironmentRecipe, digest: str) -> EnvironmentLock | None:
    """Return the lock of an environment in the hub, or None if it is not built. Without a sound copy, it lists what is installed."""
    path = _path(hub, recipe, digest)
    record = _record(path)
    if not record:
        return None
    try:
        copy = locks.read(path / locks.COPY)
    except Failure as failure:
        if failure.problem["code"] == "newer_format":
            raise
        copy = None
    if copy:
        return copy
    packages = conda_tool.installed(path) if recipe["tool"] == "conda" else pip_tool.installed(path, recipe["specs"])
    return locks.new(recipe, digest, record["python"], packages)


@dataclass(frozen=True)
class Builder:
    check: bool
    hub: Path
    sources: PackageSources
    scripts: dict[str, str]
    options: EnvironmentOptions

    def ensure(self, recipe: EnvironmentRecipe, claims: Claims) -> BuiltEnvironment:
        """Give a recipe its environment: the locked one, else a bundle's, else a fresh solve's. An update passes over the lock."""
        current, offer = recipe.get("lock") or lock_of_built(self.hub, recipe, recipe["digest"]), recipe.get("offer")
        if not current:
            if offer:
                return self._from_lock(recipe, offer, recipe["digest"], claims)
            return self._build(recipe, None, recipe["digest"], claims)
        if not recipe.get("update"):
            return self._from_lock(recipe, current, current["digest"], claims)
        if offer and not locks.same(offer, current):
            return self._from_lock(recipe, offer, _next(current["digest"]), claims)
        try:
            fresh = self._solve_again(recipe, current, claims)
        except Failure as failure:
            if not offer:
                raise
            # Inside an air gap, the last bundle is the newest that there is.
            return {**self._from_lock(recipe, current, current["digest"], claims), "kept_because": str(failure)}
        return fresh or self._from_lock(recipe, current, current["digest"], claims)

    def _from_lock(self, recipe: EnvironmentRecipe, wanted: EnvironmentLock, digest: str, claims: Claims) -> BuiltEnvironment:
        """Find or build the environment of a lock. A folder that has other packages is passed over, since it may be in use."""
        found = lock_of_built(self.hub, recipe, digest)
        while found and not locks.same(found, wanted):
            digest = _next(digest)
            found = lock_of_built(self.hub, recipe, digest)
        lock, path = locks.new(recipe, digest, wanted["python"], wanted["packages"]), _path(self.hub, recipe, digest)
        record = _record(path)
        if not record:
            return self._build(recipe, lock, digest, claims)
        claims.claim(f"envs/{path.name}")
        written = fileio.write(path / locks.COPY, layout.text(found), check=self.check)
        return {**_built(path, record, lock), "new": False, "lock_written": written}

    def _solve_again(self, recipe: EnvironmentRecipe, current: EnvironmentLock, claims: Claims) -> BuiltEnvironment | None:
        """Build what the sources offer today. Return None if that is what the lock has."""
        digest = _next(current["digest"])
        while _record(_path(self.hub, recipe, digest)):
            digest = _next(digest)
        if recipe["tool"] == "conda" and not locks.differences(self._dry_solve(recipe), current["packages"]):
            return None
        built = self._build(recipe, None, digest, claims)
        if not built["lock"] or not locks.same(built["lock"], current):
            return built
        _remove(claims, f"envs/{Path(built['path']).name}")
        return None

    def _dry_solve(self, recipe: EnvironmentRecipe) -> list[LockedPackage]:
        with building.scratch("/tmp") as scratch:
            return Conda(ToolRunner(self.sources, Path(scratch), self.options["timeout"]), recipe, Path(scratch)).dry_run()

    def _require_fitting_host(self, recipe: EnvironmentRecipe, path: Path) -> None:
        if recipe["platform"] != platform_name():
            remedy = "Run once for each architecture, with --limit and a pytorch_builder of that architecture."
            raise Failure("wrong_platform", f"It is {platform_name()}, and cannot build for {recipe['platform']}", remedy)
        if disks.is_noexec(str(path)):
            remedy = "Set pytorch_hub to a folder that is not mounted noexec, or use apptainer.yml."
            raise Failure("bad_setting", f"{self.hub} is mounted noexec, so no environment can run from it", remedy)

    def _build(self, recipe: EnvironmentRecipe, lock: EnvironmentLock | None, digest: str, claims: Claims) -> BuiltEnvironment:
        """Build a new environment, from the lock or else by solving. In check mode, only conda is asked what it would choose."""
        path = _path(self.hub, recipe, digest)
        self._require_fitting_host(recipe, path)
        if recipe["tool"] == "pip":
            python = venv_python.for_lock(lock["python"]) if lock else venv_python.choose(recipe["python"], recipe["torch"])
            recipe = {**recipe, "python": python}
        building.require_room({str(self.hub): recipe["size"]}, f"The environment {recipe['name']}")
        if self.check and recipe["tool"] == "pip":
            return _planned(path, digest, lock, locks.version_in(lock["packages"], "torch") if lock else "")
        if self.check:
            return _planned(path, digest, lock, conda_tool.chosen_torch(lock["packages"] if lock else self._dry_solve(recipe)))

        claims.claim(f"envs/{path.name}", *([CONDA_CACHE] if recipe["tool"] == "conda" else []))
        tmp = building.choose_tmp(self.options["tmp"], path.parent, recipe["size"])  # pip runs what it compiles there.
        with building.scratch(tmp) as scratch:
            shutil.rmtree(path, ignore_errors=True)  # what an interrupted build left
            try:
                return self._create(ToolRunner(self.sources, Path(scratch), self.options["timeout"]), recipe, lock, digest)
            except (Failure, OSError):
                shutil.rmtree(path, ignore_errors=True)
                raise

    def _create(self, runner: ToolRunner, recipe: EnvironmentRecipe, lock: EnvironmentLock | None, digest: str) -> BuiltEnvironment:
        path = _path(self.hub, recipe, digest)
        packages = self._install(runner, recipe, lock, path)
        found = self._examine(runner, recipe, path)
        lock = locks.new(recipe, digest, found["python"], packages)
        solved = conda_tool.chosen_torch(packages) if recipe["tool"] == "conda" else ""
        record: EnvironmentRecord = {**found, "solved": solved or found["torch"], "programs": _programs(path)}
        fileio.write(path / locks.COPY, layout.text(lock))
        fileio.write(path / layout.ENVIRONMENT_RECORD, layout.text(record))
        return _built(path, record, lock)

    def _install(self, runner: ToolRunner, recipe: EnvironmentRecipe, lock: EnvironmentLock | None, path: Path) -> list[LockedPackage]:
        """Install the packages, and return them. conda's cache is on the hub's file system, so that environments share files."""
        conda, pip = Conda(runner, recipe, self.hub / CONDA_CACHE), Pip(runner, recipe, path)
        if recipe["tool"] == "pip":
            pip.make_venv(recipe["python"])
        if not lock:
            return pip.create() if recipe["tool"] == "pip" else conda.create(path)
        stored = package_store.find(self.hub, lock["packages"])
        try:
            if recipe["tool"] == "pip":
                pip.recreate(lock, stored)
            else:
                conda.recreate(path, lock, stored)
        except Failure as failure:
            if failure.problem != Failure("build_failed", str(failure)).problem:  # It has a better remedy.
                raise
            raise Failure("build_failed", f"Building {recipe['name']} from its lock: {failure}", LOCKED_REMEDY) from failure
        return lock["packages"]

    def _examine(self, runner: ToolRunner, recipe: EnvironmentRecipe, path: Path) -> Examined:
        """Ask the new environment's torch what it is built for, and refuse one for other hardware."""
        outcome = runner.run([f"{path}/bin/python", "-I", "-c", self.scripts["examine.py"]])
        found = building.examined(outcome)
        if not found:
            raise Failure("build_failed", f"The new environment cannot import torch: {last_words(outcome.output)}")
        vendor = VENDORS.get(recipe["vendor"])
        if vendor and vendor.toolkit and vendor.toolkit.variable not in found["env"]:
            message = f"The torch {found['torch']} that was installed is not a {vendor.toolkit.title} build"
            remedy = "Name a source that has such a build in pytorch_torch_index, pytorch_wheel_dir or pytorch_conda_channels."
            raise Failure("wrong_build", message, remedy)
        return found


def _remove(claims: Claims, entry: str) -> bool:
    """Remove one of our folders, unless another cluster uses it. Return whether it goes."""
    if not claims.give_up(entry):
        claims.save()
        return False
    if not claims.check:
        (claims.hub / entry / layout.ENVIRONMENT_RECORD).unlink(missing_ok=True)  # first, so that half of it does not count as built
        shutil.rmtree(claims.hub / entry, ignore_errors=True)
    del claims.owners[entry]
    claims.save()
    return True


def build(
    check: bool,
    hub: str,
    environments: dict[str, EnvironmentRecipe],
    sources: PackageSources,
    scripts: dict[str, str],
    options: EnvironmentOptions,
) -> EnvironmentResults:
    """Make the hub hold these environments. scripts is name -> text, and must have examine.py."""
    builder = Builder(check, layout.root(hub), sources, scripts, options)
    built, problems = building.build_each(check, builder.hub, options["cluster"], environments, builder.ensure)
    changed = any(each["new"] or each["lock_written"] for each in built.values())
    if options["cluster"] == ownership.HOME:  # A home has a quota of files, and conda's cache has tens of thousands.
        with ownership.changing(builder.hub, ownership.HOME, check) as claims:
            had_cache = (builder.hub / CONDA_CACHE).exists()
            changed |= _remove(claims, CONDA_CACHE) and had_cache and bool(built)
    return {"changed": changed, "built": built, "problems": problems}
