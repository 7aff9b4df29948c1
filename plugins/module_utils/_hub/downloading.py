"""Downloads environments' packages into a bundle, on a machine outside the air gap."""

from __future__ import annotations

import shutil
from pathlib import Path

from .._problems import Failure
from .._system import background, fileio
from . import building, conda_tool, locks, venv_python
from .conda_tool import Conda
from .environment_records import Download, EnvironmentLock, EnvironmentRecipe, LockedPackage, Target
from .pip_tool import Pip
from .records import PackageSources
from .tool_runner import ToolRunner


def _wheels(runner: ToolRunner, recipe: EnvironmentRecipe, target: Target) -> tuple[str, list[tuple[LockedPackage, Path]]]:
    """Return the Python that the wheels are for, and the wheels. pip runs in that Python if this machine has it."""
    lock = recipe.get("lock")
    version = lock["python"] if lock else target["python"]
    if not version:
        version = venv_python.version_text(venv_python.choose(recipe["python"], recipe["torch"]))
    pip = Pip(runner, recipe, runner.scratch / "venv")
    pip.make_venv(f"python{version}" if venv_python.version_text(f"python{version}") else venv_python.ANY)
    return version, pip.download(lock, {**target, "python": version})


def download(order: Download, sources: PackageSources, blobs: Path, leave_out: list[str], timeout: int) -> EnvironmentLock:
    """Put an environment's packages in blobs, each under its checksum, and return its lock. leave_out are checksums."""
    recipe, target = order["recipe"], order["target"]
    background.doing(lambda: f"Downloading the packages of {recipe['name']}")
    fileio.make_folder(blobs)
    with building.scratch(str(blobs.parent)) as scratch:  # on the bundle's file system, so that files are only renamed
        runner = ToolRunner(sources, Path(scratch), timeout)
        if recipe["tool"] == "pip":
            python, files = _wheels(runner, recipe, target)
        else:
            conda = Conda(runner, recipe, Path(scratch, "conda"), conda_tool.overrides_for(recipe["platform"], target))
            files = conda.download(recipe.get("lock"))
            python = locks.version_in([package for package, _path in files], "python")
        for package, path in files:
            checksum = fileio.digest_of_file(path).removeprefix("sha256:")
            if package["sha256"] not in ("", checksum):
                raise Failure("build_failed", f"{package['file']} does not match the checksum in its channel's index")
            package["sha256"] = checksum
            if checksum not in leave_out:
                shutil.move(path, blobs / checksum)
                (blobs / checksum).chmod(0o644)
    return locks.new(recipe, recipe["digest"], python, [package for package, _path in files])
