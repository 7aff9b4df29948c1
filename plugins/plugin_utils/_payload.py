"""The files that are sent to nodes."""

from __future__ import annotations

import functools
from pathlib import Path

from ..module_utils._node.launcher import LAUNCHER, LIBRARY, summarised
from ..module_utils._system.fileio import fingerprint

ROOT = Path(__file__).resolve().parents[2]  # of the collection

SCRIPT = '''#!{python} -IBS
"""Runs a command in this node's verified PyTorch image. Written by Torchyard; see pytorch-run --help."""
import sys

sys.path.insert(0, {folder!r})
from torchyard._launcher import quick_start

quick_start.prepare()
from torchyard._launcher.cli import main

sys.exit(main({scripts!r}, {release!r}))
'''


def container_files() -> dict[str, str]:
    """Return name -> text of the scripts that run inside the container."""
    folder = ROOT / "roles/pytorch/files"
    return {str(path.relative_to(folder)): path.read_text(encoding="utf-8") for path in sorted(folder.rglob("*.py"))}


def launcher_library(parent: str) -> tuple[str, dict[str, str]]:
    """Return the folder of pytorch-run's library under parent, and path -> text of its files.

    The launcher uses the modules' own code, so it builds the very command that was verified.
    """
    source = ROOT / "plugins/module_utils"
    files = {}
    for path in sorted(source.rglob("*.py")):
        if path.parent.name != "_registry" and path.name != "_module.py":
            files[f"torchyard/{path.relative_to(source)}"] = path.read_text(encoding="utf-8")
    files["torchyard/__init__.py"] = '"""Private to pytorch-run."""\n'
    files.update({f"container/{name}": text for name, text in container_files().items()})
    folder = f"{parent}/{fingerprint(repr(files))[:12]}"
    return folder, {f"{folder}/{name}": text for name, text in files.items()}


def launcher(python: str, library: str, release: str | None = None) -> str:
    """Return the text of pytorch-run, for that Python and library, and for one of the hub's releases if given."""
    return SCRIPT.format(python=python, folder=library, scripts=f"{library}/container", release=release)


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
