"""Gets CNCF Distribution onto the registry host: the OS's package where there is one, else its container image."""

from __future__ import annotations

import contextlib
import pwd
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .._engines.base import Container, Engine, Mount
from .._engines.known import WITH_STORE, find_engine
from .._problems import Failure
from .._system import os_packages, process
from .._system.reference import parse_reference
from .._vendors.base import new_spec
from . import packaged_unit
from .service import Mounts
from .skopeo import Place, Skopeo, ensure_installed, first_source, in_blobs
from .sources import SourceParams, sources_of

PACKAGES = {"apt-get": "docker-registry", "dnf": "docker-distribution"}
NO_TRACES = {"OTEL_TRACES_EXPORTER": "none"}  # Distribution 3 would try to send them
UnitSettings = dict[str, "str | list[str]"]  # of the section [Service]; each is a text or a list of words


class ImageParams(SourceParams):
    """Distribution's image, and where it comes from."""

    image: str
    blobs: str | None
    image_digest: str | None


@dataclass(frozen=True)
class Program:
    """A binary, or an image in an engine."""

    name: str
    engine: Engine | None = None

    def argv(self, words: list[str], container: str, mounts: Mounts, user: pwd.struct_passwd) -> list[str]:
        """Return the command that runs the program with these words. The other arguments are for an image."""
        if not self.engine:
            return [self.name, *words]
        run = Container(
            self.name,
            words,
            name=container,
            mounts=[Mount(*mount) for mount in mounts],
            env=NO_TRACES,
            user=f"{user.pw_uid}:{user.pw_gid}",
            entrypoint="/bin/registry",
            host_network=True,
        )
        return self.engine.run_argv(new_spec("cpu"), run)

    def unit_settings(self, unit: str, config: str, mounts: Mounts, user: pwd.struct_passwd) -> UnitSettings:
        start = self.argv(["serve", config], unit, mounts, user)
        if self.engine:
            path, *words = self.engine.argv("rm", "--force", unit)
            remove = [f"-{path}", *words]  # The dash lets it fail.
            return {"ExecStartPre": remove, "ExecStart": start, "ExecStop": remove}
        return {
            "User": user.pw_name,
            "ExecStart": start,
            "Environment": " ".join(f"{name}={value}" for name, value in NO_TRACES.items()),
            "NoNewPrivileges": "yes",
            "ProtectSystem": "strict",
            "ReadWritePaths": [source for source, _target, read_only in mounts if not read_only],
        }


def _loaded_name(image: str) -> str:
    """Return the name that the image has in the host's engine."""
    return f"localhost/torchyard-registry:{parse_reference(image).version.rpartition(':')[2]}"


def find(image: str) -> Program | None:
    """Return the program if the host has it already."""
    for path in map(process.which, ("docker-registry", "registry")):
        if path and "distribution" in process.run([path, "--version"], 30).stdout:
            return Program(path)
    with contextlib.suppress(Failure):
        engine = find_engine(WITH_STORE)
        if engine.image_id(_loaded_name(image)):
            return Program(_loaded_name(image), engine)
    return None


def _package(refresh: bool) -> str | None:
    """Return the name of Distribution's package, if the host's repositories have one."""
    package = PACKAGES.get(os_packages.manager() or "")
    return package if package and os_packages.available(package, refresh) else None


def needs_image(image: str, refresh: bool = False) -> bool:
    """Tell whether the host could get the program only as an image. refresh lets it update its lists of packages first."""
    return not find(image) and not _package(refresh)


def _load_image(params: ImageParams) -> Program:
    try:
        engine = find_engine(WITH_STORE)
    except Failure as failure:
        remedy = "Install one or the other on the registry host, or name the site's registry in pytorch_registry."
        lack = "The registry host has no package of CNCF Distribution, and no engine to run its image"
        raise Failure("registry_failed", f"{lack}: {failure}", remedy) from failure
    ensure_installed(check=False)
    skopeo, image, name = Skopeo(params["retries"]), parse_reference(params["image"]), _loaded_name(params["image"])
    if params["blobs"] and params["image_digest"]:
        origin = in_blobs(params["blobs"], params["image_digest"])
    else:
        origin = first_source(skopeo, sources_of(image, params), params["image_digest"] or image.version)
    with tempfile.TemporaryDirectory(prefix="torchyard-") as scratch, origin as source:
        archive = Path(scratch, "registry.tar")
        skopeo.copy(source, Place(f"docker-archive:{archive}:{name}"), exact=False)
        engine.load(archive).require("Loading the registry's image", "registry_failed")
    return Program(name, engine)


def install(params: ImageParams) -> Program:
    package = _package(refresh=True)
    if not package:
        return _load_image(params)
    packaged_unit.mask(f"{package}.service")
    os_packages.install(package)
    return find(params["image"]) or Program(f"/usr/bin/{package}")
