"""Reads what the hub offers, and changes it as the controller has decided."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .._node.survey import launcher_python
from .._system import fileio, process
from .._system.numbers import Record
from . import layout, lookup
from .environment import RECORD

SCHEDULERS = {"slurm": "sbatch", "gridengine": "qconf"}  # Slurm can have a qsub too.


def read(check: bool, hub: str) -> Record:
    root = layout.root(hub)
    return {
        "root": str(root),
        "releases": lookup.releases(root),
        "paths": [
            str(path.relative_to(root))
            for pattern in ("images/*.sif", "envs/*", "launcher/*", "modulefiles/*/*", "jobs/*")
            for path in root.glob(pattern)
        ],
        "default": next((path.read_text(encoding="utf-8") for path in root.glob("modulefiles/*/.version")), ""),
        "python": launcher_python(),
        "privileged": os.geteuid() == 0,
        "schedulers": [name for name, program in SCHEDULERS.items() if process.which(program)],
    }


def _link(path: Path, target: str, check: bool) -> bool:
    missing = not path.is_symlink()
    if missing and not check:
        path.symlink_to(target)
    return missing


def _remove(path: Path, check: bool) -> int:
    """Returns the bytes that this frees. conda links files between its cache and its environments."""
    files = [each.lstat() for each in (path, *path.rglob("*")) if not each.is_dir()]
    if not check:
        (path / RECORD if path.is_dir() else path).unlink(missing_ok=True)  # first, since half an environment is none
        shutil.rmtree(path, ignore_errors=True)
    return sum(each.st_size for each in files if each.st_nlink == 1)


def write(check: bool, hub: str, files: list[Record], remove: list[str]) -> Record:
    """In the order given, so that nothing is offered before what it needs. A file has a path, and text or the target of a link."""
    root = layout.root(hub)
    doomed = [root / path for path in remove if os.path.lexists(root / path)]
    if not files and not doomed:
        return {"removed": [], "freed": 0}
    with layout.changing(root, check):
        changes = [
            _link(root / each["path"], each["link"], check)
            if "link" in each
            else fileio.write(root / each["path"], each["text"], 0o755 if each["text"].startswith("#!") else 0o644, check)
            for each in files
        ]
        freed = sum(_remove(path, check) for path in doomed)
    return {"changed": any(changes) or bool(doomed), "removed": list(map(str, doomed)), "freed": freed}
