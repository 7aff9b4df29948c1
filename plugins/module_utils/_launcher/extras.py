"""A user's own packages, kept outside the image in a folder that belongs to that image."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from .._node.state import build_of
from .._problems import Failure
from .._system import process
from .._system.caller import Caller
from .._system.diagnosis import last_words
from .._system.reference import short_digest
from .._types import DeployedImage, Deployment

ROOT_VARIABLE = "PYTORCH_RUN_PACKAGES"
FOR_PIP = re.compile(r"PIP_\w+|(https?|no)_proxy|(HTTPS?|NO)_PROXY")


class Package(NamedTuple):
    """One that pip has installed."""

    name: str
    is_requested: bool  # and not just needed by another
    arguments: list[str]  # for pip, to install it again
    project: str | None  # the folder of an editable one


def folder(image: DeployedImage, who: Caller, environ: Mapping[str, str]) -> str:
    """Return the folder of this user's packages for this image."""
    root = environ.get(ROOT_VARIABLE) or f"{who.home}/.local/share/torchyard"
    return os.path.abspath(os.path.join(root, short_digest(build_of(image))))


def commands_folder(path: str) -> str:
    """Return the folder of the scripts that start the packages' commands from the host. All builds share it."""
    return os.path.join(os.path.dirname(path), "commands")


def is_pip_install(words: list[str]) -> bool:
    """Tell whether a command is "pip install" or "python -m pip install"."""
    return "install" in words and (words[0] in ("pip", "pip3") or words[1:3] == ["-m", "pip"])


def _package(record: str) -> Package:
    """Read a NAME-VERSION.dist-info folder. Its direct_url.json says where a package that is not from an index came from."""
    name = os.path.basename(record).partition("-")[0].lower().replace("_", "-")
    is_requested = os.path.exists(f"{record}/REQUESTED")
    try:
        with open(f"{record}/direct_url.json", encoding="utf-8") as stream:
            origin = json.load(stream)
        url = origin["url"]
        if origin.get("dir_info", {}).get("editable"):
            project = unquote(urlsplit(url).path)
            return Package(name, True, ["-e", project], project)
        if "vcs_info" in origin:
            url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
        if "subdirectory" in origin:
            url += f"#subdirectory={origin['subdirectory']}"
    except (OSError, ValueError, LookupError, TypeError):
        return Package(name, is_requested, [name], None)
    return Package(name, is_requested, [url], None)


def installed(site: str) -> list[Package]:
    """Return the packages in a site-packages folder, which need not exist."""
    try:
        names = sorted(os.listdir(site))
    except OSError:
        return []
    return [_package(f"{site}/{name}") for name in names if name.endswith(".dist-info")]


def create(path: str, who: Caller) -> None:
    """Create the folder as the user, so that it is theirs even under sudo."""
    argv = ["mkdir", "-p", path]
    if os.geteuid() == who.uid:
        outcome = process.run(argv, 60)
    else:
        outcome = process.run(argv, 60, user=who.uid, group=who.gid, extra_groups=who.groups)
    if not outcome.ok:
        raise Failure("bad_file", last_words(outcome.output), f"Set {ROOT_VARIABLE} to a folder of your own.")


def pip_env(active: Deployment, environ: Mapping[str, str]) -> dict[str, str | None]:
    """Return pip's variables: the user's own, and the site's index and wheel folder unless the user names an index.

    The user's have the value None, which passes them on outside argv.
    """
    env: dict[str, str | None] = {}
    if "PIP_INDEX_URL" not in environ:
        env.update(active.get("pip", {}))
    for name in environ:
        if FOR_PIP.fullmatch(name):
            env[name] = None
    return env


def command(path: str, verb: str, arguments: list[str], scripts: str) -> list[str]:
    """Return the command that has pip install into path, or uninstall. scripts is install.py's folder in the container."""
    return ["python3", "-I", f"{scripts}/install.py", json.dumps({"tool": "pip", "verb": verb, "into": path, "arguments": arguments})]
