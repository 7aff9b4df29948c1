"""Builds conda environments and venvs in the hub.

Neither can be moved, so each is built in its final folder, which is named after its recipe. It counts as built once its
record is there.
"""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .._problems import Failure
from .._system import disks, fileio, process, transfer
from .._system.diagnosis import last_words
from .._system.host import platform_name
from .._vendors.known import VENDORS
from . import building, layout, venv_python
from .environment_records import BuiltEnvironment, EnvironmentOptions, EnvironmentRecipe, EnvironmentRecord, EnvironmentResults
from .ownership import CONDA_CACHE, Claims
from .records import Examined, PackageSources


def _built(path: Path, record: EnvironmentRecord, new: bool) -> BuiltEnvironment:
    return {
        "new": new,
        "path": str(path),
        "solved": record["solved"],
        "torch": record["torch"],
        "env": record["env"],
        "programs": record["programs"],
    }


def _programs(path: Path) -> list[str]:
    return sorted(file.name for file in (path / "bin").iterdir() if file.is_file() and file.stat().st_mode & 0o111)


@dataclass(frozen=True)
class Builder:
    check: bool
    hub: Path
    sources: PackageSources
    scripts: dict[str, str]
    options: EnvironmentOptions

    def ensure(self, recipe: EnvironmentRecipe, claims: Claims) -> BuiltEnvironment:
        """Build an environment, unless the hub has it."""
        path = self.hub / "envs" / recipe["folder"]
        existing: EnvironmentRecord | None = layout.read(path / layout.ENVIRONMENT_RECORD)
        if existing:
            claims.claim(f"envs/{path.name}")
            return _built(path, existing, new=False)
        if recipe["platform"] != platform_name():
            remedy = "Run once for each architecture, with --limit and a pytorch_builder of that architecture."
            raise Failure("wrong_platform", f"It is {platform_name()}, and cannot build for {recipe['platform']}", remedy)
        if disks.is_noexec(str(path)):
            remedy = "Set pytorch_hub to a folder that is not mounted noexec, or use apptainer.yml."
            raise Failure("bad_setting", f"{self.hub} is mounted noexec, so no environment can run from it", remedy)
        if recipe["tool"] == "pip":
            recipe = {**recipe, "python": venv_python.choose(recipe["python"], recipe["torch"])}
        building.require_room({str(self.hub): recipe["size"]}, f"The environment {recipe['name']}")
        if self.check:
            return self._dry_run(recipe, path)
        claims.claim(f"envs/{path.name}", *([CONDA_CACHE] if recipe["tool"] == "conda" else []))
        tmp = building.choose_tmp(self.options["tmp"], path.parent, recipe["size"])  # pip runs what it compiles there.
        with building.scratch(tmp) as scratch:
            shutil.rmtree(path, ignore_errors=True)  # what an interrupted build left
            try:
                return _built(path, self._create(recipe, path, scratch), new=True)
            except (Failure, OSError):
                shutil.rmtree(path, ignore_errors=True)
                raise

    def _dry_run(self, recipe: EnvironmentRecipe, path: Path) -> BuiltEnvironment:
        """Say what would be built. Only conda is asked what it would choose."""
        solved = ""
        if recipe["tool"] == "conda":
            with building.scratch("/tmp") as scratch:
                solved = self._create_with_conda(recipe, Path(scratch, "env"), scratch)
        return {"new": True, "path": str(path), "solved": solved, "env": None, "torch": None, "programs": []}

    def _create(self, recipe: EnvironmentRecipe, path: Path, scratch: str) -> EnvironmentRecord:
        solved = ""
        if recipe["tool"] == "conda":
            solved = self._create_with_conda(recipe, path, scratch)
        else:
            self._create_with_pip(recipe, path, scratch)
        found = self._examine(recipe, path, scratch)
        record: EnvironmentRecord = {**found, "solved": solved or found["torch"], "programs": _programs(path)}
        fileio.write(path / layout.ENVIRONMENT_RECORD, layout.text(record))
        return record

    def _run(self, argv: list[str], scratch: str, extra_env: dict[str, str] | None = None) -> process.Outcome:
        env = transfer.proxy_env("localhost", self.sources["proxy"], self.sources["no_proxy"])
        env.update(TMPDIR=scratch, PYTHONNOUSERSITE="1", LC_ALL="C.UTF-8")
        env.update(extra_env or {})
        return process.run(argv, self.options["timeout"], env)

    def _create_with_conda(self, recipe: EnvironmentRecipe, path: Path, scratch: str) -> str:
        """Create the environment, or in check mode only solve it. Returns the chosen version and build of PyTorch."""
        solver = building.find_solver(self.sources["conda_program"])
        if not solver:
            remedy = "Install one, name it in pytorch_conda_program, or set pytorch_env_tool=pip."
            raise Failure("build_failed", f"None of {', '.join(building.SOLVERS)} is on PATH", remedy)
        # The cache is on the hub's file system, so that environments share files.
        cache = Path(scratch) if self.check else self.hub / CONDA_CACHE
        env = {"CONDA_PKGS_DIRS": f"{cache}/pkgs", "CONDA_OVERRIDE_CUDA": recipe["cuda"], "CONDA_REGISTER_ENVS": "false"}
        if "micromamba" in solver:
            env["MAMBA_ROOT_PREFIX"] = str(cache)
        argv = [solver, "create", "--yes", f"--prefix={path}"]
        if self.check:
            argv.append("--dry-run")
        argv += [*building.channel_flags(self.sources["channels"]), *recipe["specs"]]
        outcome = self._run(argv, scratch, env)
        building.require(outcome, f"Solving for {' '.join(recipe['specs'])}")
        if not self.check:
            pins = [f"{spec}\n" for spec in recipe["specs"] if spec.startswith("pytorch=")]
            fileio.write(path / "conda-meta/pinned", "".join(pins))
        chosen = re.search(r"[ :]pytorch[- ]+([0-9][\w.]*)[- ]+(\w+)", outcome.stdout)
        return f"{chosen[1]} {chosen[2]}" if chosen else ""

    def _create_with_pip(self, recipe: EnvironmentRecipe, path: Path, scratch: str) -> None:
        """Create a venv, with the first of the recipe's builds of torch that the index has."""
        python = recipe["python"]
        building.require(self._run([python, "-m", "venv", str(path)], scratch), f"Making a venv with {python}")
        pip = [f"{path}/bin/python", "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"]
        for attempt in recipe["attempts"]:
            if "pypi_misfit" in recipe and attempt == recipe["attempts"][-1]:
                raise Failure.of(recipe["pypi_misfit"])
            outcome = self._run([*pip, *attempt, *recipe["specs"]], scratch, self.sources["pip"])
            if "No matching distribution found for torch==" not in outcome.stderr:
                break
        building.require(outcome, f"Installing {' '.join([attempt[-1], *recipe['specs']])}")

    def _examine(self, recipe: EnvironmentRecipe, path: Path, scratch: str) -> Examined:
        """Ask the new environment's torch what it is built for, and refuse one for other hardware."""
        outcome = self._run([f"{path}/bin/python", "-I", "-c", self.scripts["examine.py"]], scratch)
        found = building.examined(outcome)
        if not found:
            raise Failure("build_failed", f"The new environment cannot import torch: {last_words(outcome.output)}")
        vendor = VENDORS.get(recipe["vendor"])
        if vendor and vendor.toolkit and vendor.toolkit.variable not in found["env"]:
            message = f"The torch {found['torch']} that was installed is not a {vendor.toolkit.title} build"
            remedy = "Name a source that has such a build in pytorch_torch_index, pytorch_wheel_dir or pytorch_conda_channels."
            raise Failure("wrong_build", message, remedy)
        return found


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
    return {"changed": any(each["new"] for each in built.values()), "built": built, "problems": problems}
