"""The hub: a folder that all nodes share. docs/formats.md describes it."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .._problems import Failure
from .._system import fileio

FORMAT = 1
PROFILE = "/etc/profile.d/zz-torchyard.sh"  # after the module systems' own
MARK = ".torchyard-hub"  # says that the folder is ours, and is its lock too
ENVIRONMENT_RECORD = "torchyard.json"  # in an environment's folder, once it is complete
# What we would overwrite, and so refuse to find in a folder without the mark.
OURS = ("README.md", "jobs", "launcher", "modulefiles/pytorch", "nodes", "releases", ".cache")


def root(hub: str) -> Path:
    """Return the path that a setting names, with ~ expanded."""
    return Path(os.path.expanduser(hub))


def node_file(hub: Path, kind: str, hostname: str) -> Path:
    """Return the path of a host's HubNode for one kind of release: apptainer, conda or pip."""
    return hub / "nodes" / kind / f"{quote(hostname, safe='')}.json"


def read(path: Path) -> Any:
    """Read one of the hub's JSON files, or return None if it is absent. The caller names its type."""
    return fileio.read_versioned(path, FORMAT)


def text(record: Any) -> str:
    """Return the text of one of the hub's JSON files: any of its records, with the format's number."""
    return fileio.json_text({**record, "format": FORMAT})


@contextlib.contextmanager
def changing(hub: Path, check: bool) -> Iterator[None]:
    """Mark the hub as ours and hold its lock, with a umask that lets everybody read what is made.

    Check mode only refuses a folder that is somebody else's.
    """
    taken = [name for name in OURS if os.path.lexists(hub / name)]
    if taken and not (hub / MARK).exists():
        message = f"pytorch_hub names {hub}, which has somebody else's {', '.join(taken)}"
        raise Failure("bad_setting", message, "Name a new folder.")
    if check:
        yield
        return
    os.umask(0o022)
    fileio.write(hub / MARK, "")
    with open(hub / MARK, "a", encoding="utf-8") as stream:
        with contextlib.suppress(OSError):  # Lustre may be mounted without locks.
            fcntl.flock(stream, fcntl.LOCK_EX)
        yield
