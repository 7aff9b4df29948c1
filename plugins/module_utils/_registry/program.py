"""Gets CNCF Distribution onto the registry host: the OS's package where there is one, else its container image."""

from __future__ import annotations

import contextlib
import pwd
import tempfile
from dataclasses import dataclass

from .._engines.base import Container, Engine
from .._engines.known import WITH_STORE, find_engine
from .._problems import Failure
from .._system import os_packages, process
from .._system.numbers import Record
from .._system.reference import parse_reference
from .._vendors.base import new_spec
from .skopeo import Place, Skopeo, ensure_installed, first_source

PACKAGES = {"apt-get": "docker-registry", "dnf": "docker-distribution"}
NO_TRACES = ("OTEL_TRACES_EXPORTER", "none")  # Distribution 3 would try to send them
Mounts = list[tuple[str, str, bool]]


@dataclass(frozen=True)
class Program:
    """A binary, or an image in an engine."""

    name: str
    engine: Engine | None = None

    def argv(self, words: list[str], container: str, mounts: Mounts, user: pwd.struct_passwd) -> list[str]:
        if not self.engine:
            return [self.name, *words]
        who = f"{user.pw_uid}:{user.pw_gid}"
        run = Container(self.name, words, container, mounts, dict([NO_TRACES]), user=who, entrypoint="/bin/registry", host_network=True)
        return self.engine.run_argv(new_spec("cpu"), run)

    def service(self, unit: str, config: str, mounts: Mounts, user: pwd.struct_passwd) -> Record:
        """The unit's [Service] settings, each a text or a list of words."""
        start = self.argv(["serve", config], unit, mounts, user)
        if self.engine:
            path, *words = self.engine.argv("rm", "--force", unit)
            return {"ExecStartPre": [f"-{path}", *words], "ExecStart": start, "ExecStop": [f"-{path}", *words]}
        return {
            "User": user.pw_name,
            "ExecStart": start,
            "Environment": "=".join(NO_TRACES),
            "NoNewPrivileges": "yes",
            "ProtectSystem": "strict",
            "ReadWritePaths": [source for source, _target, read_only in mounts if not read_only],
        }


def _loaded_name(image: str) -> str:
    return f"localhost/torchyard-registry:{parse_reference(image).version.rpartition(':')[2]}"


def find(image: str) -> Program | None:
    for path in map(process.which, ("docker-registry", "registry")):
        if path and "distribution" in process.run([path, "--version"], 30).stdout:
            return Program(path)
    with contextlib.suppress(Failure):
        if (engine := find_engine(WITH_STORE)).image_id(_loaded_name(image)):
            return Program(_loaded_name(image), engine)
    return None


def _package(refresh: bool) -> str | None:
    package = PACKAGES.get(os_packages.manager() or "")
    return package if package and os_packages.available(package, refresh) else None


def needs_image(image: str) -> bool:
    return not find(image) and not _package(refresh=False)


def install(image: str, sources: list[Record]) -> Program:
    if package := _package(refresh=True):
        process.run(["systemctl", "mask", f"{package}.service"], 60)  # The package would start a registry of its own.
        os_packages.install(package)
        return find(image) or Program(f"/usr/bin/{package}")
    try:
        engine = find_engine(WITH_STORE)
    except Failure as failure:
        remedy = "Install one or the other on the registry host, or name the site's registry in pytorch_registry."
        lack = "The registry host has no package of CNCF Distribution, and no engine to run its image"
        raise Failure("registry_failed", f"{lack}: {failure}", remedy) from failure
    ensure_installed(check=False)
    skopeo, name = Skopeo(retries=2), _loaded_name(image)
    with (
        tempfile.TemporaryDirectory(prefix="torchyard-") as scratch,
        first_source(skopeo, sources, parse_reference(image).version) as source,
    ):
        skopeo.copy(source, Place(f"docker-archive:{scratch}/registry.tar:{name}"), exact=False)
        engine.call("load", "--input", f"{scratch}/registry.tar").require("Loading the registry's image", "registry_failed")
    return Program(name, engine)
