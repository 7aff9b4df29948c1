"""Has micromamba, mamba or conda solve, install and download an environment, and reads what they have recorded."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from .._problems import Failure
from .._system import fileio, process
from . import building, locks, package_store
from .environment_records import EnvironmentLock, EnvironmentRecipe, LockedPackage, Target
from .tool_runner import ToolRunner

# Platform -> conda's name for it, and for its least processor.
SUBDIRS = {
    "linux/amd64": ("linux-64", "x86_64"),
    "linux/arm64": ("linux-aarch64", "aarch64"),
    "linux/ppc64le": ("linux-ppc64le", "ppc64le"),
}

# What torch.compile needs: g++, and for conda's Triton also gcc and cuda.h. They are no part of a recipe, so that a locked
# environment stays as it is.
COMPILER, CUDA_HEADERS = "gxx", "cuda-cudart-dev"
# How the three solvers say that packages are missing or do not fit together, in words and in JSON.
UNSOLVABLE = r"Could not solve|problems while solving|solver_problems|PackagesNotFound|PackageNotFound|Unsatisfiable"

Record = dict[str, Any]  # of one package, as conda writes it


def _locked(record: Record) -> LockedPackage:
    url = locks.without_credentials(record.get("url") or "")
    return {
        "name": record["name"],
        "version": record["version"],
        "build": record["build"],
        "subdir": record.get("subdir") or url.split("/")[-2],
        "file": record.get("fn") or unquote(url.rpartition("/")[2]),
        "url": url,
        "sha256": record.get("sha256") or "",
        "md5": record.get("md5") or "",
    }


def in_order(records: Iterable[Record]) -> list[LockedPackage]:
    """Return the packages, each after those that it needs, since an explicit list is installed from top to bottom."""
    waiting = {record["name"]: record for record in records}
    ordered = []

    def add(name: str) -> None:
        record = waiting.pop(name, None)
        if record:
            for needed in sorted(re.split(r"[ <>=!\[]", spec)[0] for spec in record.get("depends") or []):
                if (name, needed) != ("python", "pip"):  # which solvers add, although pip needs Python first
                    add(needed)
            ordered.append(_locked(record))

    for name in sorted(waiting):
        add(name)
    return ordered


def _read_records(files: Iterable[Path]) -> list[LockedPackage]:
    return in_order(fileio.read_json(path, limit=10**9) for path in files)  # A record lists every file of its package.


def installed(prefix: Path) -> list[LockedPackage]:
    """Return what an environment holds. These are the records that "conda list --explicit" prints."""
    return _read_records(prefix.glob("conda-meta/*.json"))


def chosen_torch(packages: list[LockedPackage]) -> str:
    """Return the version and build of PyTorch."""
    return next((f"{each['version']} {each['build']}" for each in packages if each["name"] == "pytorch"), "")


def _explicit_line(package: LockedPackage, stored: Path | None) -> str:
    """Return a package's line in an explicit list. conda does not check a file on this host, so that is done here."""
    url = stored.as_uri() if stored else package["url"]
    if not url.startswith("file:"):
        return f"{url}#{package['sha256'] or package['md5']}".rstrip("#")
    path = Path(unquote(urlsplit(url).path))
    if not stored and package["sha256"] and not package_store.is_whole(path, package):
        raise Failure("build_failed", f"{path} is missing, or does not match its checksum in the lock")
    return f"{url}#{package['md5']}".rstrip("#")


def _require_locked(found: list[LockedPackage], lock: EnvironmentLock) -> None:
    different = locks.differences(found, lock["packages"])
    if different:
        raise Failure("build_failed", f"The channels have other files than the lock for {', '.join(different)}")


@dataclass(frozen=True)
class Conda:
    runner: ToolRunner
    recipe: EnvironmentRecipe
    cache: Path
    overrides: dict[str, str] = field(default_factory=dict)  # variables that describe another machine to the solver

    def _create(self, prefix: Path, arguments: list[str]) -> process.Outcome:
        solver = building.find_solver(self.runner.sources["conda_program"])
        if not solver:
            remedy = "Install one, name it in pytorch_conda_program, or set pytorch_env_tool=pip."
            raise Failure("build_failed", f"None of {', '.join(building.SOLVERS)} is on PATH", remedy)
        env = {"CONDA_PKGS_DIRS": f"{self.cache}/pkgs", "CONDA_OVERRIDE_CUDA": self.recipe["cuda"], "CONDA_REGISTER_ENVS": "false"}
        env.update(self.overrides)
        if "micromamba" in solver:
            env["MAMBA_ROOT_PREFIX"] = str(self.cache)
        channels = building.channel_flags(self.runner.sources["channels"])
        return self.runner.run([solver, "create", "--yes", f"--prefix={prefix}", *channels, *arguments], env)

    def _create_afresh(self, prefix: Path, *flags: str) -> process.Outcome:
        """Ask for the recipe, and for as much of what torch.compile needs as the channels can add. The probe warns of the rest."""
        extras = [COMPILER, CUDA_HEADERS] if self.recipe["cuda"] else [COMPILER]
        while True:
            outcome = self._create(prefix, [*flags, *self.recipe["specs"], *extras])
            blamed = [name for name in extras if name in outcome.output]
            if outcome.ok or not blamed or not re.search(UNSOLVABLE, outcome.output):
                return outcome
            extras.remove(blamed[-1])
            shutil.rmtree(prefix, ignore_errors=True)

    def _solve(self, prefix: Path, *flags: str) -> process.Outcome:
        outcome = self._create_afresh(prefix, *flags)
        building.require(outcome, f"Solving for {' '.join(self.recipe['specs'])}")
        return outcome

    def _from_list(self, prefix: Path, lock: EnvironmentLock, stored: dict[str, Path], *flags: str) -> None:
        """Take the lock's own files, whatever a channel's index now says."""
        nowhere = [each["file"] for each in lock["packages"] if not each["url"] and each["name"] not in stored]
        if nowhere:
            raise Failure("build_failed", f"The lock has no address for {nowhere[0]}")
        lines = ["@EXPLICIT", *(_explicit_line(each, stored.get(each["name"])) for each in lock["packages"])]
        listing = self.runner.scratch / "explicit.txt"
        fileio.write(listing, "\n".join(lines) + "\n")
        building.require(self._create(prefix, [*flags, f"--file={listing}"]), "Taking the locked files")

    def _from_channels(self, prefix: Path, lock: EnvironmentLock, *flags: str) -> None:
        """Take the lock's builds from wherever the channels are now. The caller compares the checksums."""
        specs = [f"{each['name']}=={each['version']}={each['build']}" for each in lock["packages"]]
        building.require(self._create(prefix, [*flags, *specs]), "Looking for the locked builds in the channels")

    def _pin_torch(self, prefix: Path) -> None:
        pins = [f"{spec}\n" for spec in self.recipe["specs"] if spec.startswith("pytorch=")]
        fileio.write(prefix / "conda-meta/pinned", "".join(pins))

    def dry_run(self) -> list[LockedPackage]:
        """Return what a fresh solve would install. The cache must be empty, since only what is to be fetched is described."""
        prefix = self.runner.scratch / "env"
        outcome = self._create_afresh(prefix, "--dry-run", "--json")
        if not outcome.ok:
            self._solve(prefix, "--dry-run")  # which gives the reason in words
        try:
            actions = json.loads(outcome.stdout)["actions"]
            described = [record for record in actions["LINK"] if "url" in record] or actions["FETCH"]
            return in_order(described)
        except (ValueError, KeyError) as error:
            raise Failure("build_failed", f"The solver's answer cannot be read: {error}") from error

    def create(self, prefix: Path) -> list[LockedPackage]:
        """Solve and install, and return what was installed."""
        self._solve(prefix)
        self._pin_torch(prefix)
        return installed(prefix)

    def recreate(self, prefix: Path, lock: EnvironmentLock, stored: dict[str, Path]) -> None:
        """Install exactly what a lock lists. stored is name -> file, for the packages that the hub has."""
        try:
            self._from_list(prefix, lock, stored)
        except Failure as first:
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                self._from_channels(prefix, lock)
            except Failure as second:
                raise Failure.of({**first.problem, "message": f"{first}. {second}"}) from second
        _require_locked(installed(prefix), lock)
        self._pin_torch(prefix)

    def _downloaded(self) -> list[LockedPackage]:
        return _read_records(self.cache.glob("pkgs/**/info/repodata_record.json"))

    def download(self, lock: EnvironmentLock | None) -> list[tuple[LockedPackage, Path]]:
        """Fill the cache, which must be empty, with a lock's packages or else a fresh solve's. Return each with its file."""
        prefix = self.runner.scratch / "env"
        if not lock:
            self._solve(prefix, "--download-only")
        else:
            try:
                self._from_channels(prefix, lock, "--download-only")
            except Failure:
                if not all(each["url"] for each in lock["packages"]):
                    raise
                shutil.rmtree(prefix, ignore_errors=True)
                self._from_list(prefix, lock, {}, "--download-only")
            _require_locked(self._downloaded(), lock)
        files = {path.name: path for pattern in ("*.conda", "*.tar.bz2") for path in self.cache.glob(f"pkgs/**/{pattern}")}
        return [(each, files[each["file"]]) for each in self._downloaded()]


def overrides_for(platform: str, target: Target) -> dict[str, str]:
    """Return the variables that make a solver choose for the site's builder, and not for this machine."""
    if platform not in SUBDIRS:
        raise Failure("wrong_platform", f"conda has no packages for {platform}", "Check pytorch_mirror_platforms.")
    subdir, processor = SUBDIRS[platform]
    return {"CONDA_SUBDIR": subdir, "CONDA_OVERRIDE_GLIBC": target["glibc"], "CONDA_OVERRIDE_ARCHSPEC": processor}
