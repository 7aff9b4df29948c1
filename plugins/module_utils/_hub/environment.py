"""Builds conda environments and venvs in the hub.

Neither can be moved, so each is built in its final folder, which is named after its recipe. It counts once its record is there.
"""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .._problems import Failure
from .._system import fileio, process, transfer
from .._system.diagnosis import last_words
from .._system.host import platform_name
from .._system.numbers import Record
from . import building, layout

RECORD = "torchyard.json"
MARKERS = {"nvidia": ("CUDA_VERSION", "CUDA"), "amd": ("ROCM_VERSION", "ROCm")}


@dataclass(frozen=True)
class Builder:
    check: bool
    hub: Path
    sources: Record
    scripts: dict[str, str]
    options: Record

    def _run(self, argv: list[str], scratch: str, **env: str) -> process.Outcome:
        proxy = transfer.proxy_env("localhost", self.sources["proxy"], self.sources["no_proxy"])
        return process.run(argv, self.options["timeout"], {**proxy, "TMPDIR": scratch, "PYTHONNOUSERSITE": "1", "LC_ALL": "C.UTF-8", **env})

    def _conda(self, wanted: Record, path: Path, scratch: str) -> str:
        """Returns the version and build of PyTorch that the solver chose."""
        solver = building.find_solver(self.sources["conda_program"])
        if not solver:
            remedy = "Install one, name it in pytorch_conda_program, or set pytorch_env_tool=pip."
            raise Failure("build_failed", f"None of {', '.join(building.SOLVERS)} is on PATH", remedy)
        cache = Path(scratch) if self.check else self.hub / ".cache"  # on the hub's file system, so that environments share files
        flags = ["--yes", f"--prefix={path}", *["--dry-run"] * self.check, *building.channel_flags(self.sources["channels"])]
        env = {"CONDA_PKGS_DIRS": f"{cache}/pkgs", "CONDA_OVERRIDE_CUDA": wanted["cuda"], "CONDA_REGISTER_ENVS": "false"}
        env.update({"MAMBA_ROOT_PREFIX": str(cache)} if "micromamba" in solver else {})
        outcome = self._run([solver, "create", *flags, *wanted["specs"]], scratch, **env)
        building.require(outcome, f"Solving for {' '.join(wanted['specs'])}")
        if not self.check:
            fileio.write(path / "conda-meta/pinned", "".join(f"{spec}\n" for spec in wanted["specs"] if spec.startswith("pytorch=")))
        chosen = re.search(r"[ :]pytorch[- ]+([0-9][\w.]*)[- ]+(\w+)", outcome.stdout)
        return f"{chosen[1]} {chosen[2]}" if chosen else ""

    def _pip(self, wanted: Record, path: Path, scratch: str) -> str:
        building.require(self._run([wanted["python"], "-m", "venv", str(path)], scratch), f"Making a venv with {wanted['python']}")
        pip = [f"{path}/bin/python", "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"]
        for attempt in wanted["attempts"]:  # one for each build, until the index has it
            outcome = self._run([*pip, *attempt, *wanted["specs"]], scratch, **self.sources["pip"])
            if "No matching distribution found for torch==" not in outcome.stderr:
                break
        building.require(outcome, f"Installing {' '.join([attempt[-1], *wanted['specs']])}")
        return ""  # torch names its own build, once it can be asked

    def _examine(self, wanted: Record, path: Path, scratch: str) -> Record:
        outcome = self._run([f"{path}/bin/python", "-I", "-c", self.scripts["examine.py"]], scratch)
        found = building.examined(outcome)
        if not found:
            raise Failure("build_failed", f"The new environment cannot import torch: {last_words(outcome.output)}")
        variable, title = MARKERS.get(wanted["vendor"], ("", ""))
        if variable and variable not in found["env"]:
            remedy = "Name a source that has such a build in pytorch_torch_index, pytorch_wheel_dir or pytorch_conda_channels."
            raise Failure("wrong_build", f"The torch {found['torch']} that was installed is not a {title} build", remedy)
        return found

    def ensure(self, wanted: Record) -> Record:
        path = self.hub / "envs" / wanted["folder"]
        if record := layout.read(path / RECORD):
            return {**record, "new": False, "path": str(path)}
        if wanted["platform"] != platform_name():
            remedy = "Run once for each architecture, with --limit and a pytorch_builder of that architecture."
            raise Failure("wrong_platform", f"It is {platform_name()}, and cannot build for {wanted['platform']}", remedy)
        building.require_room({str(self.hub): wanted["size"]}, f"The environment {wanted['name']}")
        with building.scratch("/tmp" if self.check else self.options["tmp"]) as scratch:
            if self.check:
                solved = self._conda(wanted, Path(scratch, "env"), scratch) if wanted["tool"] == "conda" else ""
                return {"new": True, "path": str(path), "solved": solved, "env": None, "torch": None, "programs": []}
            shutil.rmtree(path, ignore_errors=True)  # what an interrupted build left
            try:
                solved = self._conda(wanted, path, scratch) if wanted["tool"] == "conda" else self._pip(wanted, path, scratch)
                record = self._examine(wanted, path, scratch)
                programs = sorted(each.name for each in (path / "bin").iterdir() if each.is_file() and each.stat().st_mode & 0o111)
                record.update(solved=solved or record["torch"], programs=programs)
                fileio.write(path / RECORD, layout.text(record))
            except (Failure, OSError):
                shutil.rmtree(path, ignore_errors=True)
                raise
        return {**record, "new": True, "path": str(path)}


def build(check: bool, hub: str, environments: Record, sources: Record, scripts: dict[str, str], options: Record) -> Record:
    builder = Builder(check, layout.root(hub), sources, scripts, options)
    return building.build_each(check, builder.hub, environments, builder.ensure)
