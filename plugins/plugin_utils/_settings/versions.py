"""pytorch_versions: several versions of PyTorch side by side, each as the settings in which it differs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._engines.known import ENVIRONMENTS, IN_HUB
from ...module_utils._system.masking import quoted
from .checks import bad, known_keys
from .groups import DEFAULT, HELD, NodeSettings

Differences = dict[str, Any]  # a setting's name, without its prefix -> its value as it was typed

OF_IMAGES = ("images", "catalog", "site_image", "engine", "engine_args", "apptainer_args", "shm_size", "launch_flags", "binds")
OF_ENVIRONMENTS = ("env_tool", "env_torch", "env_python", "env_packages", "env_build", "torch_index")
OF_BOTH = ("conda_channels", "pip_index", "wheel_dir", "ignore_checks")
ENVIRONMENT_TOOLS = ENVIRONMENTS
KINDS = IN_HUB
NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._+-]{0,38}[A-Za-z0-9])?"
# Words that the module systems or our other settings take for something else, and the names of releases.
RESERVED = rf"{DEFAULT}|{HELD}|latest|loaded|.*\.lua|(.*-)?({'|'.join(KINDS)})-[0-9]+"


@dataclass(frozen=True)
class VersionSettings:
    """One entry of pytorch_versions, with all that it does not name taken from the node's settings."""

    node: NodeSettings
    engine: str | None = None  # None for the node's own
    vendors: list[str] | None = None  # those for which it names an image; None if it names none, and so is for all
    sif_files: dict[str, str] = field(default_factory=dict)  # vendor -> a file that exists already


def _name(setting: str, given: str | float) -> str:
    if isinstance(given, (bool, float)):
        raise bad(setting, f'has a name that YAML reads as {given}. Put it in quotes, as in "2.10", which would else be 2.1')
    name = str(given)
    if not re.fullmatch(NAME, name):
        raise bad(
            setting, f"has the name {quoted(name)}, but a name has up to 40 letters, digits and ._+-, with a letter or digit at each end"
        )
    if re.fullmatch(RESERVED, name):
        raise bad(setting, f"has the name {name}, which means something else to modules. Choose another")
    return name


def _differences(setting: str, given: Any) -> Differences:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise bad(setting, "must be a dictionary of what differs, such as {images: {nvidia: NAME}} or {env_torch: 2.13.0}")
    differences = {str(key).removeprefix("pytorch_"): value for key, value in given.items()}
    known_keys(setting, differences, (*OF_IMAGES, *OF_ENVIRONMENTS, *OF_BOTH))
    of_images = [key for key in differences if key in OF_IMAGES]
    if of_images and is_environment(differences):
        raise bad(setting, f"has both {of_images[0]} and the settings of an environment. Make two versions of it")
    return differences


def checked(setting: str, given: Mapping[Any, Any]) -> dict[str, Differences]:
    """Check the names, and the keys of each version. Settings.versions checks their values."""
    return {_name(setting, name): _differences(f"{setting}.{name}", differences) for name, differences in given.items()}


def is_environment(differences: Differences) -> bool:
    return any(key in OF_ENVIRONMENTS for key in differences)


def split_images(setting: str, given: Any) -> tuple[Any, dict[str, str]]:
    """Return a version's images without the SIF files that exist already, and vendor -> the path of each of those."""
    if not isinstance(given, Mapping):
        return given, {}
    files = {}
    for vendor, listed in given.items():
        names = listed if isinstance(listed, list) else [listed]
        paths = [name for name in names if str(name).startswith("/")]
        if paths and (len(names) > 1 or re.search(r"[\x00-\x1f]", paths[0])):
            raise bad(f"{setting}.{vendor}", "must be one path alone, if it names a SIF file")
        if paths:
            files[vendor] = paths[0]
    return {vendor: listed for vendor, listed in given.items() if vendor not in files}, files


def require_known(setting: str, names: list[str], versions: Mapping[str, Differences]) -> None:
    for name in names:
        if name not in versions:
            known = f"its names are {', '.join(versions)}" if versions else "that is empty"
            raise bad(setting, f"names {quoted(name)}, which is not in pytorch_versions; {known}")


def require_fitting_name(setting: str, name: str, engine: str | None) -> None:
    """Refuse a name such as conda for a version of another kind, since pytorch/conda has always been a conda environment."""
    kind = engine if engine in KINDS else "apptainer"
    if name in KINDS and name != kind:
        remedy = f"Give it env_tool: {name}, or another name" if name in ENVIRONMENT_TOOLS else "Give it another name"
        raise bad(setting, f"has the name of a kind that it is not. {remedy}")
