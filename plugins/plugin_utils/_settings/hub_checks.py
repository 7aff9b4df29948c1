"""Checks the settings of the hub.

Their values end up in scripts, module files and definitions, where they must stay plain text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._system import exposure
from ...module_utils._system.masking import quoted
from ...module_utils._vendors.known import PACKAGING
from . import job, site_image
from .checks import Value, bad, known_keys, like, public_arguments
from .groups import SiteImage

# What each tool calls PyTorch.
TORCH_PACKAGES = {"conda": "pytorch(-[cg]pu)?", "pip": "torch"}
BUILDS = "|".join(packaging.pattern for packaging in PACKAGING.values())

_folder = like(r"(~/|/)[\w@+=./-]+", "a path that starts with / or ~/ and has only letters, digits and @+=._-")


def _hub(name: str, value: str) -> str:
    return _folder(name, value).rstrip("/")


def _require_no_login(name: str, value: object) -> None:
    """Every user can read the hub's records, what pip and conda note in an environment, and their command lines."""
    for item in value if isinstance(value, list) else [value]:
        exposure.refuse(f"pytorch_{name}", exposure.in_text(str(item)), exposure.FOR_SOURCES)


def _packages(name: str, value: list[str]) -> list[str]:
    _require_no_login(name, value)
    return like(r"[A-Za-z0-9_][^\x00-\x1f]*", "a package such as matplotlib or scipy==1.13.1")(name, value)


def _public_source(name: str, value: Value) -> Value:
    """Check one or more package sources."""
    _require_no_login(name, value)
    return like(r"[^\s,\x00-\x1f]*", "a name, URL or folder without spaces or commas")(name, value)


def _channels(name: str, value: list[str]) -> list[str]:
    """Check conda's channels, and turn each folder among them into a URL."""
    if not value:
        raise bad(name, "is an empty list")
    return [f"file://{channel}" if channel.startswith("/") else channel for channel in _public_source(name, value)]


def _package_list(name: str, value: str | list[str] | None) -> tuple[str, ...]:
    """Check a list of packages, or a single one."""
    if not value:
        return ()
    specs = value if isinstance(value, list) else [value]
    return tuple(str(spec) for spec in _packages(name, specs))


def _require_torch_version(name: str, tool: str, specs: tuple[str, ...]) -> None:
    """Refuse a request for PyTorch that names no version."""
    torch = TORCH_PACKAGES[tool]
    for spec in specs:
        if re.match(rf"{torch}(?![\w-])", spec) and not re.match(rf"{torch}==?[0-9]", spec):
            package = re.split("[^a-z-]", spec)[0]
            raise bad(f"{name}.{tool}", f"holds {quoted(spec)}, which must name its version, as in {package}==2.13.0")


def _site_image(name: str, value: Mapping[str, str | list[str] | None]) -> SiteImage | None:
    """Check pytorch_site_image. Returns None if it asks for nothing."""
    known_keys(name, value, ("definition", "conda", "pip"))
    if value.get("definition"):
        if value.get("conda") or value.get("pip"):
            raise bad(name, "takes either a definition or packages. Install the packages in the definition's %post")
        return site_image.read_definition(Path(str(value["definition"])).expanduser().absolute())

    conda = _package_list(f"{name}.conda", value.get("conda"))
    pip = _package_list(f"{name}.pip", value.get("pip"))
    _require_torch_version(name, "conda", conda)
    _require_torch_version(name, "pip", pip)
    return SiteImage(conda=conda, pip=pip) if conda or pip else None


# Setting -> its check. Each gets a value that has the type of the setting's argument spec.
REFINE: dict[str, Callable[[str, Any], Any]] = {
    "hub": _hub,
    "build_tmp": _folder,
    "wheel_dir": like(r"(/[\w@+=./-]+)?", "an absolute path that has only letters, digits and @+=._-"),
    "apptainer_build_args": public_arguments(exposure.FOR_BUILDS),
    "site_image": _site_image,
    "env_torch": like(r"[0-9]+\.[0-9]+\.[0-9]+", "a whole version such as 2.13.0"),
    "env_python": like(r"(3\.([89]|[1-9][0-9])(\.[0-9]+)?)?", 'a version in quotes, such as "3.10"'),
    "env_packages": _packages,
    "env_build": like(f"auto|{BUILDS}", "auto, cpu, or a build such as cu126 or rocm7.2"),
    "conda_channels": _channels,
    "pip_index": _public_source,
    "torch_index": _public_source,
    "job": job.checked,
    "module_name": like(r"(?!.*\.lua$)[A-Za-z0-9][A-Za-z0-9._+-]{0,63}", "one word of letters, digits and ._+-, such as pytorch-hub"),
    "site_modules": like(r"\w[\w./@+-]*", "another module's name, such as apptainer/1.4"),
}
