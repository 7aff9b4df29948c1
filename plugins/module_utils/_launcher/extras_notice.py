"""Tells users once that packages which they added to another build are missing in this one, and how to get them back."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys

from .._problems import Failure
from .._system.caller import Caller
from . import extras


def _changed_at(folder: str) -> float:
    """Return when a build's packages last changed, or 0 if it has none."""
    try:
        return os.stat(f"{folder}/site").st_mtime
    except OSError:
        return 0


def _last_used(root: str) -> str | None:
    """Return the folder into which the user installed last."""
    try:
        folders = [f"{root}/{name}" for name in os.listdir(root)]
    except OSError:
        return None
    return max(filter(_changed_at, folders), key=_changed_at, default=None)


def tell(folder: str, who: Caller, use: str | None) -> None:
    """Print the notice for the build whose packages are in folder, unless it was given before. use is the value of --use."""
    other = _last_used(os.path.dirname(folder))
    if not other or other == folder:
        return
    mark = f"{folder}/told/{os.path.basename(other)}"
    if os.path.exists(mark):
        return
    present = {package.name for package in extras.installed(f"{folder}/site")}
    missing = [package for package in extras.installed(f"{other}/site") if package.is_requested and package.name not in present]
    if missing:
        words = [word for package in missing for word in package.arguments]
        command = shlex.join(["pytorch-run", *(["--use", use] if use else []), "--install", *words])
        names = ", ".join(package.name for package in missing)
        sys.stderr.write(f"pytorch-run: this build lacks what you added to another one: {names}. To get that here: {command}\n")
    with contextlib.suppress(Failure):  # The folder may be a colleague's.
        extras.create(mark, who)
