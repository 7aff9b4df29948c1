"""An environment's lock: reading it, checking it and comparing two. docs/reference/environments.md describes the file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit, urlunsplit

from .._problems import Failure
from .._system import fileio
from .._system.shapes import Shape
from . import layout
from .environment_records import EnvironmentLock, EnvironmentRecipe, LockedPackage

COPY = "torchyard-lock.json"  # in the environment's folder
SHA256 = "[0-9a-f]{64}"
WORD = r"[A-Za-z0-9_][A-Za-z0-9_.+!-]{0,199}"
# These fields become paths, arguments and lines of the tools' own files, so each has a pattern.
LOCK_FIELDS = {
    "recipe": r"(conda|pip)-[0-9.]{1,30}-[a-z]{1,10}-[0-9a-f]{12}",
    "key": SHA256,
    "digest": f"sha256:{SHA256}",
    "tool": "conda|pip",
    "platform": "linux/[a-z0-9_]+",
    "python": r"3\.[0-9]+",
}
PACKAGE_FIELDS = {
    "name": WORD,
    "version": WORD,
    "build": f"({WORD})?",
    "subdir": f"({WORD})?",
    "file": f"({WORD})?",
    "url": r"([a-z][a-z0-9+]*://[!-~]+)?",
    "sha256": f"({SHA256})?",
    "md5": "([0-9a-f]{32})?",
}
# What a new venv has before anything is installed. Their versions come with its Python.
SEEDS = ("pip", "setuptools")


def package(name: str, version: str) -> LockedPackage:
    """Return a package of which nothing else is known yet."""
    return {"name": name, "version": version, "build": "", "subdir": "", "file": "", "url": "", "sha256": "", "md5": ""}


def without_credentials(url: str) -> str:
    """Return a URL without its login, a channel's token, and its query, which may be a signature."""
    parts = urlsplit(url)
    login, _at, host = parts.netloc.rpartition("@")
    if login == "git":  # the account that git servers give everybody
        host = parts.netloc
    path = parts.path if parts.scheme == "file" else re.sub(r"/t/[^/]+(?=/[^/]+/[^/]+/)", "", parts.path, count=1)
    return urlunsplit((parts.scheme, host, quote(path, safe="/%+!=,:@"), "", ""))


def _bad_field(record: Mapping[str, Any], patterns: dict[str, str]) -> str | None:
    return next((name for name, pattern in patterns.items() if not re.fullmatch(pattern, record[name])), None)


def flaw(lock: EnvironmentLock) -> str | None:
    """Say what is wrong with the values of a lock that has its shape, if anything is."""
    field = _bad_field(lock, LOCK_FIELDS)
    if field:
        return f'its "{field}" is malformed'
    if not lock["packages"]:
        return 'it has no "packages"'
    names = set()
    for number, each in enumerate(lock["packages"], 1):
        field = _bad_field(each, PACKAGE_FIELDS)
        if not field and lock["tool"] == "conda":
            field = _bad_field(each, dict.fromkeys(("build", "subdir", "file"), WORD))
        if field:
            return f'the "{field}" of package {number} is malformed'
        if each["name"] in names:
            return f"it has {each['name']} twice"
        names.add(each["name"])
    return None


def read(path: Path) -> EnvironmentLock | None:
    """Read a lock, or return None if there is no such file."""
    remedy = f"Restore it from version control, or from {COPY} in the environment. Or delete it, to lock what is installed."
    try:
        stored = fileio.read_versioned(path, layout.FORMAT)
    except Failure as failure:
        if failure.problem["code"] == "newer_format":
            raise
        raise Failure("bad_file", str(failure), remedy) from failure
    if stored is None:
        return None
    found = Shape(EnvironmentLock).flaw(stored) or flaw(stored)
    if found:
        raise Failure("bad_file", f"{path} is damaged: {found}", remedy)
    del stored["format"]
    lock: EnvironmentLock = stored
    return lock


def new(recipe: EnvironmentRecipe, digest: str, python: str, packages: list[LockedPackage]) -> EnvironmentLock:
    """Return the lock of these packages. python may be a whole version, such as 3.11.4."""
    lock: EnvironmentLock = {
        "recipe": recipe["folder"],
        "key": recipe["key"],
        "digest": digest,
        "tool": recipe["tool"],
        "platform": recipe["platform"],
        "python": ".".join(python.split(".")[:2]),
        "packages": packages,
    }
    found = Shape(EnvironmentLock).flaw(lock) or flaw(lock)
    if found:
        raise Failure("build_failed", f"{recipe['name']} cannot be locked: {found}")
    return lock


def version_in(packages: list[LockedPackage], name: str) -> str:
    """Return the version of one package. Empty if it is not among them."""
    return next((each["version"] for each in packages if each["name"] == name), "")


def _is_same(one: LockedPackage, other: LockedPackage) -> bool:
    """A checksum counts only if both are known. A package from version control has only its URL, with the commit."""
    if (one["version"], one["build"]) != (other["version"], other["build"]):
        return False
    if one["sha256"] and other["sha256"]:
        return one["sha256"] == other["sha256"]
    if one["md5"] and other["md5"]:
        return one["md5"] == other["md5"]
    return bool(one["file"] or other["file"]) or one["url"] == other["url"]


def differences(one: list[LockedPackage], other: list[LockedPackage]) -> list[str]:
    """Return the names of the packages that are not the same in both lists, wherever they came from."""
    left, right = {each["name"]: each for each in one}, {each["name"]: each for each in other}
    alone = [name for name in left.keys() ^ right.keys() if name not in SEEDS]
    return sorted([*alone, *(name for name in left.keys() & right.keys() if not _is_same(left[name], right[name]))])


def same(one: EnvironmentLock, other: EnvironmentLock) -> bool:
    """Tell whether two locks give the same environment."""
    return one["python"] == other["python"] and not differences(one["packages"], other["packages"])


def folder_of(recipe_folder: str, digest: str) -> str:
    """Return the name of an environment's folder: its recipe's, ending in its own digest."""
    return f"{recipe_folder[:-12]}{digest[7:19]}"
