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
from .._system.numbers import Record

ROOT_VARIABLE = "PYTORCH_RUN_PACKAGES"
FOR_PIP = re.compile(r"PIP_\w+|(https?|no)_proxy|(HTTPS?|NO)_PROXY")


def folder(image: Record, who: Caller, environ: Mapping[str, str]) -> str:
    return os.path.abspath(os.path.join(environ.get(ROOT_VARIABLE) or f"{who.home}/.local/share/torchyard", build_of(image)[7:19]))


def create(path: str, who: Caller) -> None:
    """As the user, who may have called sudo."""
    identity = {"user": who.uid, "group": who.gid, "extra_groups": who.groups} if os.geteuid() != who.uid else {}
    outcome = process.run(["mkdir", "-p", path], 60, None, **identity)
    if not outcome.ok:
        raise Failure("bad_file", last_words(outcome.output), f"Set {ROOT_VARIABLE} to a folder of your own.")


def pip_env(active: Record, environ: Mapping[str, str]) -> dict[str, str | None]:
    """The site's index and wheel folder, unless the user has named an index."""
    own = dict.fromkeys(name for name in environ if FOR_PIP.fullmatch(name))
    return {**({} if "PIP_INDEX_URL" in own else active.get("pip", {})), **own}


def command(path: str, arguments: list[str], scripts: str) -> list[str]:
    return ["python3", f"{scripts}/install.py", json.dumps({"tool": "pip", "into": path, "arguments": arguments})]
