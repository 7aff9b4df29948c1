"""What the Docker-like command lines have in common."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .._problems import Failure
from .._system import process, transfer
from .._system.diagnosis import last_words
from .._system.numbers import Record, dotted, version_of
from .._system.reference import Address

TIMEOUT = 120
E = TypeVar("E", bound="Engine")


@dataclass
class Container:
    """One run of an image. What the hardware needs is in the launch spec instead."""

    image: str
    command: Sequence[str]
    name: str | None = None
    mounts: Sequence[tuple[str, str, bool]] = ()  # source, target, read-only
    env: Mapping[str, str | None] = field(default_factory=dict)  # None passes the caller's value on, outside argv
    workdir: str | None = None
    user: str | None = None
    entrypoint: str | None = None
    host_network: bool = False
    stdin: bool = False
    terminal: bool = False


def mount_flag(source: str, target: str, read_only: bool) -> str:
    """--volume cannot take a colon, and --mount neither a comma nor a quote."""
    if ":" not in source + target:
        return f"--volume={source}:{target}{':ro' if read_only else ''}"
    if not set(',"') & set(source + target):
        return f"--mount=type=bind,source={source},target={target}{',readonly' if read_only else ''}"
    raise Failure("bad_setting", f"No engine can mount {source!r}: its name has a colon and a comma or quote", "Rename the folder.")


class Engine:
    """An engine is wholly described by its facts, so that a later stage or the launcher can make it again."""

    name = ""
    service = ""
    oldest: tuple[int, ...] = ()
    run_flags: tuple[str, ...] = ()
    uses_hub = False  # whether it runs images straight from the shared folder, as the calling user
    unpacks_with_pigz = False

    def __init__(self, facts: Record) -> None:
        self.facts = facts

    @classmethod
    def locate(cls, options: Record) -> str | None:
        return process.which(cls.name)

    @classmethod
    def discover(cls: type[E], **options: str | None) -> E:
        """options are the admin's settings for any engine: namespace, address, hub and apptainer_program."""
        path = cls.locate(options)
        if not path:
            raise Failure("engine_missing", f"{cls.name} is not installed")
        engine = cls({"name": cls.name, "path": path})
        engine.examine(options)
        version = version_of(engine.facts["version"])
        if version and version < cls.oldest:
            raise Failure("engine_too_old", f"{cls.name} {engine.facts['version']} is older than {dotted(cls.oldest)}")
        return engine

    def examine(self, options: Record) -> None:
        """Add version, store, gpu_method and whatever else this engine needs to the facts."""
        raise NotImplementedError

    def trust_files(self, registry: Address, ca: str | None) -> dict[str, str]:
        """Path -> text of the files that make the engine trust this one registry."""
        raise NotImplementedError

    def may_run(self) -> bool:
        """Whether the calling user can reach the engine that holds the images."""
        raise NotImplementedError

    def argv(self, *words: str) -> list[str]:
        return [self.facts["path"], *words]

    def call(self, *words: str) -> process.Outcome:
        return process.run(self.argv(*words), TIMEOUT)

    def ask(self, *words: str) -> str:
        """The answer to a question that only a running engine can answer."""
        outcome = process.run(self.argv(*words), 30)
        if not outcome.ok:
            why = "no answer within 30 s" if outcome.rc is None else last_words(outcome.stderr)
            remedy = f"Start it: systemctl start {self.service}" if self.service else f"Run '{self.name} info' as root to see why."
            raise Failure("engine_stopped", f"{self.name} is installed but does not work: {why}", remedy)
        return outcome.stdout.strip()

    def image_id(self, name: str) -> str | None:
        outcome = self.call("image", "inspect", "--format={{.Id}}", name)
        if outcome.rc and any(words in outcome.stderr.lower() for words in ("no such image", "image not known")):
            return None
        return outcome.require(f"Looking for {name}", "engine_failed").strip()

    def pull_flags(self, registry: Address) -> list[str]:
        return []

    def pull(self, reference: str, registry: Address, auth: str | None, timeout: float) -> None:
        with tempfile.TemporaryDirectory() as folder:
            env = transfer.proxy_env(registry.host)
            if auth:
                env.update(DOCKER_CONFIG=folder, REGISTRY_AUTH_FILE=str(transfer.write_auth_file(Path(folder), registry.host, auth)))
            argv = self.argv("pull", "--quiet", *self.pull_flags(registry), reference)
            process.run(argv, timeout, env).require(f"Pulling {reference}", "engine_failed")

    def tag(self, reference: str, name: str) -> None:
        self.call("tag", reference, name).require(f"Naming the image {name}", "engine_failed")

    @property
    def needs_protection(self) -> bool:
        """Whether other software, such as kubelet, collects unused images here."""
        return False

    def protect(self, name: str) -> list[Record]:
        """Keep that software from collecting an image. Returns warnings."""
        return []

    def remove_image(self, name: str) -> None:
        self.call("rmi", name).require(f"Removing {name}", "engine_failed")

    def remove_container(self, name: str) -> None:
        self.call("rm", "--force", name)

    def adapt(self, spec: Record) -> Record:
        """A vendor's launch spec, with what this engine needs besides."""
        return spec

    def place(self, source: str, target: str) -> str:
        """Where a folder that is mounted at target appears to the command."""
        return target

    def run_env(self, container: Container, environ: Mapping[str, str]) -> dict[str, str]:
        """What run_argv needs in its environment beyond environ."""
        return {}

    def runtime_flag(self, runtime: Record) -> str:
        return f"--runtime={runtime['path']}"

    def gpu_flags(self, gpus: Record, ids: list[str]) -> list[str]:
        if gpus["method"] == "cdi":
            return [f"--device={gpus['kind']}={name}" for name in (["all"] if gpus["all"] else ids)]
        return ["--gpus=all" if gpus["all"] else f'--gpus="device={",".join(ids)}"']  # the value is itself CSV

    def spec_flags(self, spec: Record) -> list[str]:
        ids, env = [unit["id"] for unit in spec["units"]], dict(spec["env"])
        flags = self.gpu_flags(spec["gpus"], ids) if spec["gpus"] else []
        if spec["runtime"]:
            flags.append(self.runtime_flag(spec["runtime"]))
            env[spec["runtime"]["variable"]] = ",".join(ids)
        flags += [f"--device={path}" for path in spec["devices"] + [path for unit in spec["units"] for path in unit["files"]]]
        flags += [f"--group-add={gid}" for gid in spec["groups"]]
        flags += [f"--cap-add={name}" for name in spec["capabilities"]]
        flags += [f"--security-opt={option}" for option in spec["security_options"]]
        flags.append("--privileged" if spec["privileged"] else "--security-opt=no-new-privileges")
        if spec["host_ipc"] or spec.get("shm_size"):
            flags.append("--ipc=host" if spec["host_ipc"] else f"--shm-size={spec['shm_size']}")
        return flags + [f"--env={name}={value}" for name, value in sorted(env.items())] + spec.get("engine_args", [])

    def run_argv(self, spec: Record, container: Container) -> list[str]:
        """Never the engine's bridge: it needs CNI plugins, and its subnet may be the cluster's."""
        flags = [
            "--rm",
            "--pull=never",
            f"--network={'host' if container.host_network or spec['host_network'] else 'none'}",
            *self.run_flags,
        ]
        flags += [flag for flag, wanted in (("--interactive", container.stdin), ("--tty", container.terminal)) if wanted]
        flags += [f"--{key}={value}" for key in ("name", "workdir", "user", "entrypoint") if (value := getattr(container, key))]
        flags += self.spec_flags(spec)
        flags += [mount_flag(*mount) for mount in container.mounts]
        flags += [f"--env={name}" if value is None else f"--env={name}={value}" for name, value in container.env.items()]
        return self.argv("run", *flags, container.image, *container.command)
