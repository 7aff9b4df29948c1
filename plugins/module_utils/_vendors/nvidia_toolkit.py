"""The NVIDIA Container Toolkit on a node: its hook, and its CDI specs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TypedDict

from .._problems import problem
from .._system import fileio, os_packages
from .._system.host import Host
from .._system.process import run, which
from .._types import CdiSpec, EngineFacts, Problem, Support
from .nvidia_driver import driver_root

KIND = "nvidia.com/gpu"
# Where the GPU Operator puts the toolkit, off everybody's PATH.
OPERATOR_FOLDERS = ("/usr/local/nvidia/toolkit", "/run/nvidia/driver/usr/bin")
CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")


class CdiContents(TypedDict):
    """The parts of a CDI spec that matter to us."""

    kind: str | None
    version: str | None
    names: list[str]  # of its devices
    paths: list[str]  # of the files that it needs on the host


def _find_program(host: Host, program: str) -> str | None:
    on_path = which(program)
    if on_path:
        return on_path
    for folder in OPERATOR_FOLDERS:
        if host.exists(f"{folder}/{program}"):
            return f"{folder}/{program}"
    return None


def _cdi_folders(engine: EngineFacts) -> Sequence[str]:
    return engine.get("cdi_folders") or CDI_FOLDERS


def _nvidia_specs(support: Support) -> list[CdiSpec]:
    return [spec for spec in support["cdi"] if spec["kind"] == KIND]


def parse_cdi(text: str) -> CdiContents:
    """Read a CDI spec in YAML or JSON. It only looks for a few scalar keys, since nodes have no YAML parser."""

    def values(key: str) -> list[str]:
        return re.findall(rf"""(?<![\w-])["']?{key}["']?:[ \t]*["']?([^\s"',{{}}]+)""", text)

    host_paths = values("hostPath")
    # A device without a hostPath has the same path on the host as in the container.
    devices = [path for path in values("path") if path.startswith("/dev/")]
    same_on_host = [path for path in devices if not any(other.endswith(path) for other in host_paths)]
    kinds, versions = values("kind"), values("cdiVersion")
    return {
        "kind": kinds[0] if kinds else None,
        "version": versions[0] if versions else None,
        "names": values("name"),
        "paths": sorted({*host_paths, *same_on_host}),
    }


def _read_spec(host: Host, file: str) -> CdiSpec:
    contents = parse_cdi(host.read(file))
    return {
        "kind": contents["kind"],
        "version": contents["version"],
        "names": contents["names"],
        "file": file,
        "gone": [path for path in contents["paths"] if not host.exists(path)],
    }


def inspect(host: Host, engine: EngineFacts) -> Support:
    """Find the hook that this engine calls, and the CDI specs that it reads."""
    specs = []
    for folder in _cdi_folders(engine):
        specs += [_read_spec(host, f"{folder}/{name}") for name in host.names(folder, r".*\.(yaml|json)")]
    support: Support = {"hook": _find_program(host, engine.get("gpu_hook") or "nvidia-container-cli"), "cdi": specs}
    root = driver_root(host)
    if root:
        support["driver_root"] = root
        support["dev_root"] = root if host.exists(f"{root}/dev") else "/"
    return support


def _deciding_specs(support: Support, name: str) -> list[CdiSpec]:
    """Return the specs that define a device in the last folder that does, since that overrides the earlier ones."""
    defining = [spec for spec in _nvidia_specs(support) if name in spec["names"]]
    return [spec for spec in defining if os.path.dirname(spec["file"]) == os.path.dirname(defining[-1]["file"])]


def cdi_names(support: Support) -> list[str]:
    """Return the names of the GPUs that the node's CDI specs define."""
    return [name for spec in _nvidia_specs(support) for name in spec["names"]]


def describe_cdi(support: Support, engine: EngineFacts) -> str:
    """Say which CDI specs the engine sees, for a message."""
    specs = [f"{spec['file']} (kind {spec['kind']}, cdiVersion {spec['version']})" for spec in support["cdi"]]
    return f"{engine['name']} {engine['version']} sees these CDI specs: {'; '.join(specs) or 'none'}"


def _generate_flags(support: Support) -> list[str]:
    if "driver_root" not in support:
        return []
    return [f"--driver-root={support['driver_root']}", f"--dev-root={support['dev_root']}"]


def _cdi_obstacles(support: Support, engine: EngineFacts, requested: list[str]) -> list[Problem]:
    command = " ".join(["nvidia-ctk cdi generate", *_generate_flags(support)])

    def remedy(file: str) -> str:
        return f"Run {command} --output={file}, or set pytorch_install_nvidia_toolkit=true."

    if not _nvidia_specs(support):
        message = f"There is no CDI spec of kind {KIND}. {describe_cdi(support, engine)}"
        return [problem("cdi_missing", message, remedy(f"{_cdi_folders(engine)[0]}/nvidia.yaml"))]
    for name in requested:
        specs = _deciding_specs(support, name) or _nvidia_specs(support)[-1:]
        if len(specs) > 1:
            files = " and ".join(spec["file"] for spec in specs)
            return [problem("cdi_stale", f"{files} each define {name}, so that neither counts", "Delete the older of them.")]
        if specs and specs[0]["gone"]:
            message = f"{specs[0]['file']} names files that are gone: {', '.join(specs[0]['gone'][:4])}"
            return [problem("cdi_stale", message, remedy(specs[0]["file"]))]
    return []


def obstacles(support: Support, engine: EngineFacts, requested: list[str]) -> list[Problem]:
    """Return what the toolkit lacks for this engine's way of passing GPUs. requested are their names for CDI."""
    # The Operator gives its driver's folder only to the hook that Docker calls. nerdctl and Apptainer look on the node itself.
    is_told_the_root = engine["gpu_method"] == "cdi" or engine.get("gpu_hook") == "nvidia-container-runtime-hook"
    if "driver_root" in support and not is_told_the_root:
        message = f"The driver's libraries are in {support['driver_root']}, where {engine['name']} {engine['version']} does not look"
        return [problem("driver_in_container", message)]
    if engine["gpu_method"] == "host":  # It uses the node's own driver libraries.
        return []
    if engine["gpu_method"] == "hook":
        if support["hook"]:
            return []
        where = f"on PATH or in {' or '.join(OPERATOR_FOLDERS)}"
        return [problem("toolkit_missing", f"{engine['name']} needs {engine['gpu_hook']}, which is not {where}")]
    return _cdi_obstacles(support, engine, requested)


def install(host: Host, engine: EngineFacts, support: Support) -> None:
    """Install the toolkit from the node's own repositories, and write the CDI spec if the engine uses one."""
    if engine["gpu_method"] == "hook" or not _find_program(host, "nvidia-ctk"):
        # The whole toolkit would bring Docker the hook, which it cannot use until it is restarted.
        only_base = engine["name"] == "docker" and engine["gpu_method"] == "cdi"
        os_packages.install("nvidia-container-toolkit-base" if only_base else "nvidia-container-toolkit")
    if engine["gpu_method"] != "cdi":
        return
    # The new spec replaces the one that counts, since two in one folder that define one device cancel each other.
    existing = _nvidia_specs(support)
    file = existing[-1]["file"] if existing else f"{_cdi_folders(engine)[0]}/nvidia.yaml"
    file_format = os.path.splitext(file)[1].removeprefix(".")
    program = _find_program(host, "nvidia-ctk") or "nvidia-ctk"
    outcome = run([program, "cdi", "generate", f"--format={file_format}", *_generate_flags(support)], 120)
    fileio.write(host.path(file), outcome.require("Generating the CDI spec", "step_failed"))
