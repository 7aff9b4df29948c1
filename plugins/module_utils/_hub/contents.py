"""Reads what the hub offers, and changes it as the controller has decided."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .._system import archive, fileio, process
from .._system.host import launcher_python
from .._types import Cleanup
from . import commands, layout, lookup, ownership, package_store
from .records import HubContents, HubFile

# Scheduler -> a program that only it has. Slurm can have a qsub too.
SCHEDULERS = {"slurm": "sbatch", "gridengine": "qconf"}
LISTED = ("images/*.sif", "envs/*", "launcher/*", "modulefiles/*", "modulefiles/*/*", "jobs/*")


def read(hub: str) -> HubContents:
    """Return what the hub holds, and the facts of this host that its files depend on."""
    root = layout.root(hub)
    return {
        "root": str(root),
        "releases": lookup.releases(root),
        "paths": [str(path.relative_to(root)) for pattern in LISTED for path in root.glob(pattern)],
        "owners": ownership.owners(root),
        "package_uses": package_store.uses(root),
        "names": lookup.names(root),
        "python": launcher_python(),
        "privileged": os.geteuid() == 0,
        "schedulers": [name for name, program in SCHEDULERS.items() if process.which(program)],
    }


def _write_file(root: Path, file: HubFile, check: bool) -> bool:
    """Write a file, a release's links or the launcher's zipapp. Returns whether that is a change."""
    path = root / file["path"]
    if "commands" in file:
        return commands.link(path, file["commands"], check)
    if path.name == archive.NAME:
        return archive.write(path, file["text"], launcher_python(), check)
    mode = 0o755 if file["text"].startswith("#!") else 0o644
    return fileio.write(path, file["text"], mode, check)


def _remove(path: Path, check: bool) -> int:
    """Remove a file or a folder, and return the bytes that this frees.

    Files with other hard links free nothing, and conda links files between its cache and its environments.
    """
    files = [each.lstat() for each in (path, *path.rglob("*")) if not each.is_dir()]
    freed = sum(file.st_size for file in files if file.st_nlink == 1)
    if check:
        return freed
    if path.is_dir():
        # The record goes first, so that a half-removed environment does not count as built.
        (path / layout.ENVIRONMENT_RECORD).unlink(missing_ok=True)
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
    return freed


def write(check: bool, hub: str, cluster: str, files: list[HubFile], remove: list[str]) -> Cleanup:
    """Write files and then remove paths, in the order given, so that nothing is offered before what it needs.

    A path is removed only if the hub's list has it, and no other cluster uses it.
    """
    root = layout.root(hub)
    result: Cleanup = {"changed": False, "removed": [], "freed": 0, "problems": []}
    if not files and not remove:
        return result
    with ownership.changing(root, cluster, check) as claims:
        claims.claim(*(file["path"] for file in files))
        changes = [_write_file(root, file, check) for file in files]
        for path in filter(claims.give_up, remove):
            if os.path.lexists(root / path):
                result["freed"] += _remove(root / path, check)
                result["removed"].append(str(root / path))
            if not check and not os.path.isabs(path):
                fileio.remove_empty_parents(root / path, path.count("/"))
            del claims.owners[path]
        claims.save()
    return {**result, "changed": any(changes) or bool(result["removed"])}
