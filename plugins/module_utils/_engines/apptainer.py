"""Apptainer and SingularityCE."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .._system import process
from .._system.numbers import Record, dotted, version_of
from .base import Container
from .hosted import HostedEngine

# The first release with --no-eval. Earlier ones give the values of variables that are passed in to a shell.
NO_EVAL = {"APPTAINER": (1, 1), "SINGULARITY": (3, 10)}


def bind_flag(source: str, target: str, read_only: bool) -> str:
    """--mount is one row of CSV, so it can take any name."""
    fields = [f"source={source}", f"destination={target}"]
    quoted = ['"{}"'.format(field.replace('"', '""')) if set(',"\n') & set(field) else field for field in fields]
    return f"--mount={','.join(['type=bind', *quoted, *['ro'] * read_only])}"


class Apptainer(HostedEngine):
    name = "apptainer"

    @classmethod
    def locate(cls, options: Record) -> str | None:
        names = [options["apptainer_program"]] if options.get("apptainer_program") else ["apptainer", "singularity"]
        return next(filter(None, map(process.which, names)), None)

    def examine(self, options: Record) -> None:
        answer = self.ask("--version")
        self.facts.update(version=dotted(version_of(answer)), prefix="APPTAINER" if "apptainer" in answer else "SINGULARITY")
        self.describe_hub(options)

    def spec_flags(self, spec: Record) -> list[str]:
        """Not --rocm, which can put the host's ROCm libraries over the image's. The binds are for sites with a minimal /dev."""
        files = spec["devices"] + [path for unit in spec["units"] for path in unit["files"]]
        return [*["--nv"] * bool(spec["gpus"]), *(f"--bind={path}" for path in files), *spec.get("engine_args", [])]

    def helpers(self, environ: Mapping[str, str]) -> dict[str, str]:
        """One from conda or from a module has mksquashfs and squashfuse beside it, and looks for them on PATH."""
        return {"PATH": os.pathsep.join([environ.get("PATH", os.defpath), os.path.dirname(os.path.realpath(self.facts["path"]))])}

    def run_env(self, container: Container, environ: Mapping[str, str]) -> dict[str, str]:
        passed = [name for name, value in container.env.items() if value is None and name in environ]
        return {**self.helpers(environ), **{f"{self.facts['prefix']}ENV_{name}": environ[name] for name in passed}}

    def run_argv(self, spec: Record, container: Container) -> list[str]:
        flags = ["--cleanenv", "--no-privs", "--no-mount=cwd", f"--pwd={container.workdir or '/'}"]
        flags += ["--no-eval"] * (version_of(self.facts["version"]) >= NO_EVAL[self.facts["prefix"]])
        flags += [*self.spec_flags(spec), *(bind_flag(*mount) for mount in container.mounts)]
        return self.argv("--quiet", "exec", *flags, container.image, "env", *self.assignments(spec, container), *container.command)
