"""Free space, and whether it is really a disk."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from .._types import Disk
from .host import Host
from .mount_table import unescape

RAM_FILE_SYSTEMS = ("tmpfs", "ramfs", "rootfs")


class _Mount(NamedTuple):
    """The first fields of a line of /proc/mounts."""

    source: str
    point: str
    file_system: str
    options: str


def _mount_of(path: str, mounts: list[_Mount]) -> _Mount | None:
    """Return the deepest mount above path. Of two at one place, the later hides the earlier."""
    above = [mount for mount in reversed(mounts) if f"{path}/".startswith(unescape(mount.point).rstrip("/") + "/")]
    return max(above, key=lambda mount: len(mount.point), default=None)


def in_ram(mounts: str, path: str) -> bool:
    """Return whether files under path use memory. mounts is the text of /proc/mounts."""
    rows = [line.split(" ") for line in mounts.splitlines()]
    table = [_Mount(*fields[:4]) for fields in rows if len(fields) >= 4]
    mount = _mount_of(path, table)
    if mount and mount.file_system == "overlay":  # Diskless nodes often have one whose upper layer is in RAM.
        upper = re.search(r"upperdir=([^,]+)", mount.options)
        if upper:
            mount = _mount_of(unescape(upper[1]), table)
    if not mount:
        return False
    return mount.file_system in RAM_FILE_SYSTEMS or bool(re.match(r"/dev/z?ram[0-9]", mount.source))


def nearest_existing(path: str) -> str:
    """Return the real path of path, or else of the nearest folder above it that exists."""
    existing = os.path.realpath(path)
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    return existing


def is_noexec(path: str) -> bool:
    """Return whether the file system that holds path, or that will, is mounted so that its files cannot be run."""
    return bool(os.statvfs(nearest_existing(path)).f_flag & os.ST_NOEXEC)


def describe(host: Host, path: str) -> Disk:
    """Describe the file system that holds path, or that will once path exists."""
    existing = nearest_existing(path)
    numbers = os.statvfs(existing)
    return {
        "path": path,
        "file_system": os.stat(existing).st_dev,
        "total_bytes": numbers.f_blocks * numbers.f_frsize,
        "free_bytes": numbers.f_bavail * numbers.f_frsize,
        "total_inodes": numbers.f_files,
        "free_inodes": numbers.f_favail,
        "in_ram": in_ram(host.read("/proc/mounts"), existing),
    }
