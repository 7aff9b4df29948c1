"""The hub: a folder that all nodes share. docs/reference/formats.md describes it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .._system import fileio

FORMAT = 2
PROFILE = "/etc/profile.d/zz-torchyard.sh"  # after the module systems' own
MARK = ".torchyard-hub"  # says that the folder is ours, and is its lock too
NAMES = "names.json"
MODULE = "pytorch"  # the module's name in a hub that records none
ENVIRONMENT_RECORD = "torchyard.json"  # in an environment's folder, once it is complete


def root(hub: str) -> Path:
    """Return the path that a setting names, with ~ expanded."""
    return Path(os.path.expanduser(hub))


def module_file(module: str, name: str) -> str:
    """Return the path in the hub of the module <module>/<name>."""
    return f"modulefiles/{module}/{name}"


def node_file(hub: Path, line: str, hostname: str) -> Path:
    """Return the path of a host's HubNode for one line of releases."""
    return hub / "nodes" / line / f"{quote(hostname, safe='')}.json"


def read(path: Path) -> Any:
    """Read one of the hub's JSON files, or return None if it is absent. The caller names its type."""
    return fileio.read_versioned(path, FORMAT)


def text(record: Any) -> str:
    """Return the text of one of the hub's JSON files: any of its records, with the format's number."""
    return fileio.json_text({**record, "format": FORMAT})
