"""The hub: a folder that all nodes share. docs/formats.md describes it."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from .. import _files
from .._records import Record

FORMAT = 1
PROFILE = "/etc/profile.d/zz-torchyard.sh"  # after the module systems' own


def root(hub: str) -> Path:
    return Path(os.path.expanduser(hub))


def node_file(hub: Path, kind: str, hostname: str) -> Path:
    return hub / "nodes" / kind / f"{quote(hostname, safe='')}.json"


def read(path: Path) -> Record | None:
    return _files.read_versioned(path, FORMAT)


def text(record: Record) -> str:
    return _files.json_text({**record, "format": FORMAT})


@contextlib.contextmanager
def changing(hub: Path, check: bool) -> Iterator[None]:
    """Builders take turns, and everybody can read what they make."""
    if check:
        yield
        return
    os.umask(0o022)
    _files.write(hub / ".lock", "")
    with open(hub / ".lock", "a", encoding="utf-8") as stream:
        with contextlib.suppress(OSError):  # Lustre may be mounted without locks.
            fcntl.flock(stream, fcntl.LOCK_EX)
        yield
