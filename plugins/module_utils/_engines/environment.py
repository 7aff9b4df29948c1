"""A conda environment or a venv, which runs on the node as it is."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .._system.numbers import Record
from .base import Container
from .hosted import HostedEngine


class Venv(HostedEngine):
    name = "pip"
    prefix_variable = "VIRTUAL_ENV"

    @classmethod
    def locate(cls, options: Record) -> str | None:
        return "/usr/bin/env"

    def examine(self, options: Record) -> None:
        self.facts.update(version="")
        self.describe_hub(options)

    def place(self, source: str, target: str) -> str:
        return source

    def spec_flags(self, spec: Record) -> list[str]:
        return []

    def run_env(self, container: Container, environ: Mapping[str, str]) -> dict[str, str]:
        return {"PATH": os.pathsep.join([f"{container.image}/bin", environ.get("PATH", os.defpath)]), self.prefix_variable: container.image}

    def run_argv(self, spec: Record, container: Container) -> list[str]:
        # Slurm sets every vendor's variable, and ROCm would apply two of them in turn.
        unset = [word for name in ("PYTHONHOME", *spec["grant_variables"]) for word in ("-u", name)]
        return self.argv(*unset, *self.assignments(spec, container), *container.command)


class CondaEnv(Venv):
    name = "conda"
    prefix_variable = "CONDA_PREFIX"
