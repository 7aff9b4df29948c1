"""A conda environment or a venv, which runs on the node as it is."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .._problems import Failure
from .._types import LaunchSpec
from .hosted import HostedEngine
from .records import Container, EngineOptions


class Venv(HostedEngine):
    """Its "program" is env(1), which runs the command with the environment first on PATH. Nothing is mounted."""

    name = "pip"
    tried_by_auto = False  # Every node would have it.
    mounts_folders = False
    prefix_variable = "VIRTUAL_ENV"

    @classmethod
    def locate(cls, options: EngineOptions) -> str | None:
        return "/usr/bin/env"

    def require(self, reference: str) -> None:
        """Also require the Python that a venv only links to. Without it, env(1) would start the node's own python3."""
        super().require(reference)
        python = f"{reference}/bin/python"
        if os.path.islink(python) and not os.path.exists(python):
            target = os.path.realpath(python)
            remedy = f"Install {os.path.basename(target)} on the node, or name a version that all hosts have in pytorch_env_python."
            raise Failure("python_missing", f"The environment was made with {target}, which this node lacks", remedy)

    def place(self, source: str, target: str) -> str:
        return source

    def spec_flags(self, spec: LaunchSpec) -> list[str]:
        return []

    def run_env(self, container: Container, environ: Mapping[str, str]) -> dict[str, str]:
        path = os.pathsep.join([f"{container.image}/bin", environ.get("PATH", os.defpath)])
        return {"PATH": path, self.prefix_variable: container.image}

    def run_argv(self, spec: LaunchSpec, container: Container) -> list[str]:
        # Slurm sets every vendor's variable, and ROCm would apply two of them in turn.
        unset = []
        for name in ("PYTHONHOME", *spec["grant_variables"]):
            unset += ["-u", name]
        return self.argv(*unset, *self.assignments(spec, container), *container.command)


class CondaEnv(Venv):
    name = "conda"
    prefix_variable = "CONDA_PREFIX"
