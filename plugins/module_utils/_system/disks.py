"""Free space, and whether it is really a disk."""

from __future__ import annotations

import os
import re

from .host import Host
from .numbers import Record

RAM = ("tmpfs", "ramfs", "rootfs")


def _unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), text)


def in_ram(mounts: str, path: str) -> bool:
    """mounts is the text of /proc/mounts. Diskless nodes often have an overlay whose upper layer is in RAM."""
    table = [fields for fields in (line.split(" ") for line in mounts.splitlines()) if len(fields) >= 4]

    def holder(target: str) -> list[str]:
        above = [fields for fields in reversed(table) if f"{target}/".startswith(_unescape(fields[1]).rstrip("/") + "/")]
        return max(above, key=lambda fields: len(fields[1]), default=["", "", "", ""])

    source, _point, kind, options = holder(path)[:4]
    upper = re.search(r"upperdir=([^,]+)", options)
    if kind == "overlay" and upper:
        source, _point, kind, options = holder(_unescape(upper[1]))[:4]
    return kind in RAM or bool(re.match(r"/dev/z?ram[0-9]", source))


def describe(host: Host, path: str) -> Record:
    """The file system that holds path, or that will once path exists."""
    existing = os.path.realpath(path)
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    numbers = os.statvfs(existing)
    return {
        "path": path,
        "total_bytes": numbers.f_blocks * numbers.f_frsize,
        "free_bytes": numbers.f_bavail * numbers.f_frsize,
        "total_inodes": numbers.f_files,  # 0 where the file system makes them as needed
        "free_inodes": numbers.f_favail,
        "in_ram": in_ram(host.read("/proc/mounts"), existing),
    }
