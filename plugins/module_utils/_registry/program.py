"""Gets CNCF Distribution onto the registry host: the OS's package where there is one, else its container image."""

from __future__ import annotations

import pwd
import tempfile
from collections.abc import Callable

from .. import _command, _packages
from .._engines.base import Container, Engine
from .._engines.known import find_engine
from .._problems import Failure
from .._records import Record
from .._vendors.base import new_spec
from .skopeo import Place, Skopeo, ensure_installed, in_registry

PACKAGES = {"apt-get": "docker-registry", "dnf": "docker-distribution"}
LOADED_NAME = "localhost/torchyard-registry"

# (unit name, config file, mounts) -> the [Service] settings that run it, each a word or a command
Runner = Callable[[str, str, list[tuple[str, str, bool]]], Record]


def _binary() -> str | None:
    found = (_command.which(name) for name in ("docker-registry", "registry"))
    return next((path for path in found if path and "distribution" in _command.run([path, "--version"], 30).stdout), None)


def _native(binary: str, user: pwd.struct_passwd) -> Runner:
    def settings(_unit: str, config: str, mounts: list[tuple[str, str, bool]]) -> Record:
        return {
            "User": user.pw_name,
            "ExecStart": [binary, "serve", config],
            "Environment": "OTEL_TRACES_EXPORTER=none",  # Distribution 3 would try to send traces
            "NoNewPrivileges": "yes",
            "ProtectSystem": "strict",
            "ReadWritePaths": [source for source, _target, read_only in mounts if not read_only],
        }

    return settings


def _contained(engine: Engine, image: str, user: pwd.struct_passwd) -> Runner:
    def settings(unit: str, config: str, mounts: list[tuple[str, str, bool]]) -> Record:
        container = Container(image, ["serve", config], unit, mounts, {"OTEL_TRACES_EXPORTER": "none"},
                              user=f"{user.pw_uid}:{user.pw_gid}", entrypoint="/bin/registry", host_network=True)  # fmt: skip
        remove = engine.argv("rm", "--force", unit)
        return {
            "ExecStartPre": [f"-{remove[0]}", *remove[1:]],
            "ExecStart": engine.run_argv(new_spec("cpu"), container),
            "ExecStop": [f"-{remove[0]}", *remove[1:]],
        }

    return settings


def _install_package(package: str) -> None:
    # The package would start a registry of its own, on port 5000.
    _command.run(["systemctl", "mask", f"{package}.service"], 60)
    _packages.install(package)


def _load_image(engine: Engine, name: str, image: Record) -> None:
    ensure_installed(check=False)
    with tempfile.TemporaryDirectory(prefix="torchyard-") as scratch, in_registry(image, image["repository"]) as source:
        Skopeo(retries=2).copy(source, Place(f"docker-archive:{scratch}/registry.tar:{name}"), exact=False)
        engine.call("load", "--input", f"{scratch}/registry.tar").require("Loading the registry's image", "registry_failed")


def obtain(image: Record, user: pwd.struct_passwd, check: bool) -> tuple[Runner | None, bool]:
    """How to run the registry, and whether something had to be fetched. No runner if check mode held that back."""
    if binary := _binary():
        return _native(binary, user), False
    name = f"{LOADED_NAME}:{image['repository'].rpartition(':')[2][:64]}"
    try:
        engine, no_engine = find_engine(), ""
    except Failure as failure:
        engine, no_engine = None, str(failure)
    if engine and engine.image_id(name):
        return _contained(engine, name, user), False
    if check:
        return None, True
    package = PACKAGES.get(_packages.manager() or "")
    if package and _packages.available(package):
        _install_package(package)
        return _native(_binary() or f"/usr/bin/{package}", user), True
    if not engine:
        remedy = "Install one or the other on the registry host, or name the site's registry in pytorch_registry."
        raise Failure(
            "registry_failed", f"The registry host has no package of CNCF Distribution, and no engine to run its image: {no_engine}", remedy
        )
    _load_image(engine, name, image)
    return _contained(engine, name, user), True
