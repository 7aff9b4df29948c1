"""A user's own packages, kept outside the image in a folder that belongs to that image."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping

from .._node.state import build_of
from .._problems import Failure
from .._system import process
from .._system.caller import Caller
from .._system.diagnosis import last_words
from .._system.reference import short_digest
from .._types import DeployedImage, Deployment

ROOT_VARIABLE = "PYTORCH_RUN_PACKAGES"
FOR_PIP = re.compile(r"PIP_\w+|(https?|no)_proxy|(HTTPS?|NO)_PROXY")


def folder(image: DeployedImage, who: Caller, environ: Mapping[str, str]) -> str:
    """Return the folder of this user's packages for this image."""
    root = environ.get(ROOT_VARIABLE) or f"{who.home}/.local/share/torchyard"
    return os.path.abspath(os.path.join(root, short_digest(build_of(image))))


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


def command(path: str, arguments: list[str], scripts: str) -> list[str]:
    """Return the command that installs packages into path. scripts is install.py's folder in the container."""
    return ["python3", f"{scripts}/install.py", json.dumps({"tool": "pip", "into": path, "arguments": arguments})]
