"""A user's own packages, kept outside the image in a folder that belongs to that image."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from .._node.state import build_of
from .._problems import Failure
from .._system.caller import Caller
from .._system.reference import short_digest
from .._types import DeployedImage, Deployment

ROOT_VARIABLE = "PYTORCH_RUN_PACKAGES"


class Package(NamedTuple):
    """One that pip has installed."""

    name: str
    is_requested: bool  # and not just needed by another
    arguments: list[str]  # for pip, to install the same version again


def folder(image: DeployedImage, who: Caller) -> str:
    """Return the folder of this user's packages for this image."""
    root = who.environ.get(ROOT_VARIABLE) or f"{who.home}/.local/share/torchyard"
    return os.path.abspath(os.path.join(root, short_digest(build_of(image))))


def commands_folder(path: str) -> str:
    """Return the folder of the scripts that start the packages' commands from the host. All builds share it."""
    return os.path.join(os.path.dirname(path), "commands")


def _package(record: str) -> Package:
    """Read a NAME-VERSION.dist-info folder. Its direct_url.json says where a package that is not from an index came from."""
    name, _dash, version = os.path.basename(record).removesuffix(".dist-info").rpartition("-")
    name = name.lower().replace("_", "-").replace(".", "-")
    is_requested = os.path.exists(f"{record}/REQUESTED")
    try:
        with open(f"{record}/direct_url.json", encoding="utf-8") as stream:
            origin = json.load(stream)
        url = origin["url"]
        if origin.get("dir_info", {}).get("editable"):
            return Package(name, True, ["-e", unquote(urlsplit(url).path)])
        if "vcs_info" in origin:
            url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
        if "subdirectory" in origin:
            url += f"#subdirectory={origin['subdirectory']}"
    except (OSError, ValueError, LookupError, TypeError):
        return Package(name, is_requested, [f"{name}=={version}"])
    return Package(name, is_requested, [url])


def installed(site: str) -> list[Package]:
    """Return the packages in a site-packages folder, which need not exist."""
    try:
        names = sorted(os.listdir(site))
    except OSError:
        return []
    return [_package(f"{site}/{name}") for name in names if name.endswith(".dist-info")]


def create(path: str, who: Caller) -> None:
    try:
        with who.acting():
            os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise Failure("bad_file", f"{error.filename}: {error.strerror}", f"Set {ROOT_VARIABLE} to a folder of your own.") from error


def pip_env(active: Deployment, environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for the site's index and wheel folder, unless the user names an index. Their own variables win."""
    if "PIP_INDEX_URL" in environ:
        return {}
    return {name: value for name, value in active.get("pip", {}).items() if name not in environ}


def command(path: str, verb: str, arguments: list[str], scripts: str) -> list[str]:
    """Return the command that has pip install into path, or uninstall. scripts is install.py's folder in the container."""
    return ["python3", "-I", f"{scripts}/install.py", json.dumps({"tool": "pip", "verb": verb, "into": path, "arguments": arguments})]
