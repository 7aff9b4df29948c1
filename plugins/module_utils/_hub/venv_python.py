"""Chooses the builder's Python for a venv. pip would only say that it finds no torch, and not that Python is why."""

from __future__ import annotations

import os

from .._problems import Failure
from .._system import process
from .._system.numbers import dotted, version_of
from .._vendors.pytorch_builds import Version, python_range

ANY = "python3"  # in a recipe, if the admin names no version
NEWEST_TRIED = 20  # of the minor versions, for a PyTorch whose newest Python is not known
# What a remedy suggests, unless PyTorch needs a later one: RHEL 8 and 9 and Debian 12 have a package of this name.
COMMON = (3, 11)


def _version(name: str) -> Version:
    """Return the major and minor version of the Python of this name. Empty if there is none that runs."""
    path = process.which(name)
    answer = process.run([path, "--version"], 30) if path else None
    return version_of(answer.stdout)[:2] if answer and answer.ok else ()


def _with_version(name: str) -> str:
    """Return a Python's name with its version, such as python3.11, if it has such a name too.

    A venv links to the name that made it, and a node's python3 may be another version than the builder's.
    """
    longer = f"python{dotted(_version(name))}"
    path, other = process.which(name), process.which(longer)
    return longer if path and other and os.path.samefile(path, other) else name


def _refusal(torch: str, situation: str, is_named: bool) -> Failure:
    oldest, newest = python_range(torch)
    wanted = f"{dotted(oldest)} to {dotted(newest)}" if newest else f"{dotted(oldest)} or later"
    suggested = dotted(max(oldest, COMMON))
    install = f"Install the package python{suggested} on the builder and the nodes (with apt, python{suggested}-venv)"
    if is_named:
        remedy = f'{install} and set pytorch_env_python to "{suggested}", or name another version that they have.'
    else:
        remedy = f"{install}. pytorch_env_python chooses among several."
    return Failure("build_failed", f"PyTorch {torch} needs Python {wanted}, and {situation}", remedy)


def _require_named(name: str, torch: str) -> None:
    """Refuse the admin's Python if it is too old or absent. One that is too new may have wheels of the site's own."""
    if version_of(name) < python_range(torch)[0]:
        raise _refusal(torch, f"pytorch_env_python names {dotted(version_of(name))}", is_named=True)
    if not _version(name):
        remedy = f"Install the package {name} on the builder and the nodes (with apt, {name}-venv), or change pytorch_env_python."
        raise Failure("build_failed", f"pytorch_env_python asks for {name}, which this host lacks", remedy)


def choose(name: str, torch: str) -> str:
    """Return the Python to make a venv with, for a recipe that asks for name and for this version of PyTorch.

    python3 comes first if it fits, since the nodes are likeliest to have that. Then comes the newest that fits.
    """
    if name != ANY:
        _require_named(name, torch)
        return name
    oldest, newest = python_range(torch)
    last = newest or (3, NEWEST_TRIED)
    for candidate in (ANY, *(f"python3.{minor}" for minor in range(last[1], 0, -1))):
        if oldest <= _version(candidate) <= last:
            return _with_version(candidate)
    default = _version(ANY)
    raise _refusal(torch, f"this host has none; its python3 is {dotted(default) or 'absent'}", is_named=False)


def version_text(name: str) -> str:
    """Return a Python's version, such as 3.11. Empty if there is none of this name."""
    return dotted(_version(name))


def for_lock(version: str) -> str:
    """Return a Python of the version for which a lock's wheels were chosen."""
    for candidate in (ANY, f"python{version}"):
        if version_text(candidate) == version:
            return _with_version(candidate)
    remedy = f"Install the package python{version} on the builder and the nodes, or set pytorch_env_python to a version that they have."
    raise Failure("build_failed", f"The environment is locked for Python {version}, which this host lacks", remedy)
