"""Tells users that packages which they added to another build are missing in this one, until they are there."""

from __future__ import annotations

import os
import shlex

from . import extras


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0


def _last_other(folder: str) -> str | None:
    """Return the other build's folder into which the user installed last."""
    root = os.path.dirname(folder)
    try:
        others = {f"{root}/{name}": _changed_at(f"{root}/{name}/site") for name in os.listdir(root) if f"{root}/{name}" != folder}
    except OSError:
        return None
    return max((path for path in others if others[path]), key=others.__getitem__, default=None)


def text(folder: str, launcher: list[str]) -> str:
    """Return the notice for the build whose packages are in folder, or "". launcher is the command that starts that build.

    install.py leaves a mark once the build has all that the other has, so that what the user removes later stays removed.
    """
    other = _last_other(folder)
    if not other:
        return ""
    mark = f"{os.path.dirname(folder)}/settled-{os.path.basename(other)}-{os.path.basename(folder)}"
    if _changed_at(mark) >= _changed_at(f"{other}/site"):
        return ""
    present = {package.name for package in extras.installed(f"{folder}/site")}
    missing = [package for package in extras.installed(f"{other}/site") if package.name not in present]
    names = ", ".join(package.name for package in missing if package.is_requested)
    if not names:
        return ""
    command = shlex.join([*launcher, "--install", *(word for package in missing for word in package.arguments)])
    return (
        f"pytorch-run: this build lacks what you added to another one: {names}. To do without: touch {shlex.quote(mark)}\n"
        f"pytorch-run: To get that here: {command}\n"
    )
