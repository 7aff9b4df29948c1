"""The NVIDIA Container Toolkit on a node: its hook, and its CDI specs."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .._problems import problem
from .._system import fileio, os_packages
from .._system.host import Host
from .._system.numbers import Record
from .._system.process import run, which

KIND = "nvidia.com/gpu"
# Where the GPU Operator puts the toolkit, off everybody's PATH.
OPERATOR_FOLDERS = ("/usr/local/nvidia/toolkit", "/run/nvidia/driver/usr/bin")
CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")


def _find(host: Host, program: str) -> str | None:
    return which(program) or next((f"{folder}/{program}" for folder in OPERATOR_FOLDERS if host.exists(f"{folder}/{program}")), None)


def parse_cdi(text: str) -> Record:
    """The few scalar keys that matter, from YAML or JSON alike: nodes have no YAML parser."""

    def values(key: str) -> list[str]:
        return re.findall(rf"""(?<![\w-])["']?{key}["']?:[ \t]*["']?([^\s"',{{}}]+)""", text)

    on_host = values("hostPath")
    devices = [path for path in values("path") if path.startswith("/dev/") and not any(other.endswith(path) for other in on_host)]
    kinds, versions = values("kind"), values("cdiVersion")
    return {
        "kind": kinds[0] if kinds else None,
        "version": versions[0] if versions else None,
        "names": values("name"),
        "paths": sorted({*on_host, *devices}),
    }


def inspect(host: Host, engine: Record) -> Record:
    specs = []
    for folder in engine.get("cdi_folders") or CDI_FOLDERS:
        for name in host.names(folder, r".*\.(yaml|json)"):
            spec = parse_cdi(host.read(f"{folder}/{name}"))
            gone = [path for path in spec.pop("paths") if not host.exists(path)]
            specs.append({**spec, "file": f"{folder}/{name}", "gone": gone})
    return {"hook": _find(host, engine.get("gpu_hook") or "nvidia-container-cli"), "cdi": specs}


def cdi_names(support: Record) -> list[str]:
    return [name for spec in support["cdi"] if spec["kind"] == KIND for name in spec["names"]]


def describe_cdi(support: Record, engine: Record) -> str:
    specs = "; ".join(f"{spec['file']} (kind {spec['kind']}, cdiVersion {spec['version']})" for spec in support["cdi"])
    return f"{engine['name']} {engine['version']} sees these CDI specs: {specs or 'none'}"


def obstacles(support: Record, engine: Record) -> list[Record]:
    if engine["gpu_method"] == "host":  # It uses the node's own driver libraries.
        return []
    if engine["gpu_method"] == "hook":
        where = f"on PATH or in {' or '.join(OPERATOR_FOLDERS)}"
        return [] if support["hook"] else [problem("toolkit_missing", f"{engine['name']} needs {engine['gpu_hook']}, which is not {where}")]
    ours = [spec for spec in support["cdi"] if spec["kind"] == KIND]
    if not ours:
        return [problem("cdi_missing", f"There is no CDI spec of kind {KIND}. {describe_cdi(support, engine)}")]
    return [
        problem("cdi_stale", f"{spec['file']} names files that are gone: {', '.join(spec['gone'][:4])}") for spec in ours if spec["gone"]
    ]


def install(host: Host, engine: Record, found: Record) -> None:
    """Install the toolkit from the node's own repositories, and write the CDI spec if the engine uses one."""
    if engine["gpu_method"] == "hook" or not _find(host, "nvidia-ctk"):
        os_packages.install("nvidia-container-toolkit")
    if engine["gpu_method"] == "cdi":
        # In place of the old one, since two specs that define one device cancel each other.
        folder = (engine.get("cdi_folders") or CDI_FOLDERS)[0]
        file = next((spec["file"] for spec in found["cdi"] if spec["kind"] == KIND), f"{folder}/nvidia.yaml")
        generate = [_find(host, "nvidia-ctk") or "nvidia-ctk", "cdi", "generate", f"--format={os.path.splitext(file)[1][1:]}"]
        fileio.write(Path(host.path(file)), run(generate, 120).require("Generating the CDI spec", "cdi_missing"))
