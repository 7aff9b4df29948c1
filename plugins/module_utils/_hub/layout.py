"""The hub: a folder that all nodes share. docs/formats.md describes it."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from .._problems import Failure
from .._system import fileio
from .._system.numbers import Record

FORMAT = 1
PROFILE = "/etc/profile.d/zz-torchyard.sh"  # after the module systems' own
MARK = ".torchyard-hub"  # and its lock
OURS = ("README.md", "jobs", "launcher", "modulefiles/pytorch", "nodes", "releases", ".cache")


def root(hub: str) -> Path:
    return Path(os.path.expanduser(hub))


def node_file(hub: Path, kind: str, hostname: str) -> Path:
    return hub / "nodes" / kind / f"{quote(hostname, safe='')}.json"


def read(path: Path) -> Record | None:
    return fileio.read_versioned(path, FORMAT)


def text(record: Record) -> str:
    return fileio.json_text({**record, "format": FORMAT})


@contextlib.contextmanager
def changing(hub: Path, check: bool) -> Iterator[None]:
    """Builders take turns, and everybody can read what they make."""
    if not (hub / MARK).exists() and (taken := [name for name in OURS if os.path.lexists(hub / name)]):
        raise Failure("bad_setting", f"pytorch_hub names {hub}, which has somebody else's {', '.join(taken)}", "Name a new folder.")
    if check:
        yield
        return
    os.umask(0o022)
    fileio.write(hub / MARK, "")
    with open(hub / MARK, "a", encoding="utf-8") as stream:
        with contextlib.suppress(OSError):  # Lustre may be mounted without locks.
            fcntl.flock(stream, fcntl.LOCK_EX)
        yield
