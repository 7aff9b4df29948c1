"""Apptainer and SingularityCE."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from .._system import process
from .._system.numbers import dotted, version_of
from .._types import LaunchSpec
from .base import device_files, targets_in, values_of
from .hosted import HostedEngine
from .records import Container, EngineOptions, Mount

# The first release with --no-eval. Earlier ones give the values of variables that are passed in to a shell.
NO_EVAL = {"APPTAINER": (1, 1), "SINGULARITY": (3, 10)}


def _csv_field(text: str) -> str:
    if not set(',"\n') & set(text):
        return text
    escaped = text.replace('"', '""')
    return f'"{escaped}"'


def bind_flag(mount: Mount) -> str:
    """Return the flag that mounts a folder. The value of --mount is one row of CSV, so it can take any name.

    Apptainer mounts those last, where they would hide what the site's and the user's own --bind has put inside them.
    """
    if re.fullmatch(r"[\w./+-]+", mount.source + mount.target):
        return f"--bind={mount.source}:{mount.target}{':ro' if mount.read_only else ''}"
    fields = ["type=bind", _csv_field(f"source={mount.source}"), _csv_field(f"destination={mount.target}")]
    if mount.read_only:
        fields.append("ro")
    return f"--mount={','.join(fields)}"


class Apptainer(HostedEngine):
    name = "apptainer"
    containing_flags = frozenset(["-c", "-C", "--contain", "--containall", "--compat", "--no-home"])

    @classmethod
    def locate(cls, options: EngineOptions) -> str | None:
        if options.apptainer_program:
            return process.which(options.apptainer_program)
        return process.which("apptainer") or process.which("singularity")

    def examine(self, options: EngineOptions) -> None:
        answer = self.ask("--version")
        self.facts["version"] = dotted(version_of(answer))
        self.facts["prefix"] = "APPTAINER" if "apptainer" in answer else "SINGULARITY"
        super().examine(options)

    @property
    def _has_no_eval(self) -> bool:
        return version_of(self.facts["version"]) >= NO_EVAL[self.facts["prefix"]]

    def spec_flags(self, spec: LaunchSpec) -> list[str]:
        """Bind each device file, for sites that give containers a minimal /dev.

        AMD gets no --rocm, which can put the host's ROCm libraries over the image's.
        """
        flags = ["--nv"] if spec["gpus"] else []
        flags += [f"--bind={path}" for path in device_files(spec)]
        return flags + spec.get("engine_args", [])

    def mounted_by_site(self, spec: LaunchSpec, environ: Mapping[str, str]) -> list[str]:
        """Apptainer also takes binds from its own variables."""
        flags = spec.get("engine_args", [])
        lists = [value for name, value in environ.items() if re.fullmatch(r"(APPTAINER|SINGULARITY)_BIND(PATH)?", name)]
        return targets_in([entry for text in (*lists, *values_of(flags, "--bind", "-B")) for entry in text.split(",")], flags)

    def helpers(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Return a PATH that has the program's own folder too.

        An Apptainer from conda or from a module has mksquashfs and squashfuse beside it, and looks for them on PATH.
        """
        own_folder = os.path.dirname(os.path.realpath(self.facts["path"]))
        return {"PATH": os.pathsep.join([environ.get("PATH", os.defpath), own_folder])}

    def run_env(self, container: Container, environ: Mapping[str, str]) -> dict[str, str]:
        """Pass the caller's variables on as APPTAINERENV_NAME, which keeps their values out of argv. The caller's own of those win."""
        env = self.helpers(environ)
        for name, value in container.env.items():
            if value is None and name in environ and f"APPTAINERENV_{name}" not in environ and f"SINGULARITYENV_{name}" not in environ:
                text = environ[name] if self._has_no_eval else re.sub(r"([\\$`])", r"\\\1", environ[name])
                env[f"{self.facts['prefix']}ENV_{name}"] = text
        return env

    def run_argv(self, spec: LaunchSpec, container: Container) -> list[str]:
        flags = ["--cleanenv", "--no-privs", f"--no-mount={'cwd,home' if container.sealed else 'cwd'}", f"--pwd={container.workdir or '/'}"]
        if self._has_no_eval:
            flags.append("--no-eval")
        flags += [bind_flag(mount) for mount in container.mounts]
        flags += self.spec_flags(spec)
        command = ["env", *self.assignments(spec, container), *container.command]
        return self.argv("--quiet", "exec", *flags, container.image, *command)
