"""The files that are sent to nodes."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from ..module_utils._node.launcher import LAUNCHER, LIBRARY, summarised
from ..module_utils._system import archive
from ..module_utils._system.fileio import fingerprint

ROOT = Path(__file__).resolve().parents[2]  # of the collection
# An import of our own code, also within a function: its dots, its module and its names. modulefinder would compile every file.
OWN_IMPORT = re.compile(r"from (\.+)([\w.]*) import (\([^)]*\)|[\w, ]+)")

SCRIPT = '''#!{python} -IBS
"""Runs a command in this node's verified PyTorch image. Written by Torchyard; see pytorch-run --help."""
import sys

folder = {folder!r}
sys.path += [f"{{folder}}/{{sys.implementation.cache_tag}}.zip", f"{{folder}}/{app}"]
from torchyard._launcher import quick_start

sys.exit(quick_start.run(folder, {release!r}))
'''
MAIN = """import os, sys
from torchyard._launcher import quick_start

sys.exit(quick_start.run(os.path.dirname(os.path.abspath(sys.argv[0]))))
"""


def container_files() -> dict[str, str]:
    """Return name -> text of the scripts that run inside the container."""
    folder = ROOT / "roles/pytorch/files"
    return {str(path.relative_to(folder)): path.read_text(encoding="utf-8") for path in sorted(folder.rglob("*.py"))}


def _imported_by(module: str, text: str) -> list[str]:
    """Return what a module may import, as paths without their suffix. An imported name may be a module, or only a name in one."""
    found = []
    for dots, dotted, names in OWN_IMPORT.findall(text):
        origin = module.split("/")[: -len(dots)] + dotted.replace(".", " ").split()
        found.append("/".join(origin))
        found += ["/".join([*origin, name]) for name in re.findall(r"\w+", names)]
    return found


def launcher_sources() -> dict[str, str]:
    """Return name -> text of the files in the zipapp: the modules that pytorch-run can import.

    They are the Ansible modules' own code, so the launcher builds the very command that was verified.
    """
    folder = ROOT / "plugins/module_utils"
    unused = {str(path).removeprefix(f"{folder}/").removesuffix(".py"): path for path in folder.rglob("*.py")}
    sources, waiting = {"__main__.py": MAIN}, ["_launcher/quick_start"]
    while waiting:
        module = waiting.pop()
        if module in unused:
            name, text = f"torchyard/{module}.py", unused.pop(module).read_text(encoding="utf-8")
            sources[name] = text
            sources[f"{os.path.dirname(name)}/__init__.py"] = ""
            waiting += _imported_by(module, text)
    return sources


def launcher_library(parent: str) -> tuple[str, dict[str, str]]:
    """Return the folder of pytorch-run's library under parent, and path -> text of its zipapp and of the scripts that it mounts."""
    files = {archive.NAME: archive.as_text(launcher_sources())}
    files.update({f"container/{name}": text for name, text in container_files().items()})
    version = fingerprint("\0".join([*files, *files.values()]))[:12]
    folder = f"{parent}/{version}"
    return folder, {f"{folder}/{name}": text for name, text in files.items()}


def launcher(python: str, library: str, release: str | None = None) -> str:
    """Return the text of pytorch-run, for that Python and library, and for one of the hub's releases if given."""
    return SCRIPT.format(python=python, folder=library, app=archive.NAME, release=release)


def launcher_files(python: str) -> dict[str, str]:
    """Return path on the node -> text, for pytorch-run and its library.

    Each version has its own folder, and the script comes last, so that the switch to it is atomic.
    """
    folder, files = launcher_library(LIBRARY)
    return {**files, LAUNCHER: launcher(python, folder)}


def fingerprints(files: dict[str, str]) -> dict[str, str]:
    """Return what the survey finds of these files, once we have written them."""
    return summarised({path: fingerprint(text.strip()) for path, text in files.items()})


@functools.cache
def launcher_fingerprints(python: str) -> dict[str, str]:
    return fingerprints(launcher_files(python))
