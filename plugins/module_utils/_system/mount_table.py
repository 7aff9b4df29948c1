"""What /proc/self/mountinfo says of the host's mounts. Reading it touches no file system."""

from __future__ import annotations

import re
from typing import NamedTuple

from .host import Host
from .looking import is_within


class Mounted(NamedTuple):
    point: str
    part: str  # the folder of its file system that is mounted there
    propagates: bool  # whether what is mounted inside it later can reach a container


def unescape(text: str) -> str:
    """Undo the octal escapes by which the kernel writes spaces and the like."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), text)


def parse(text: str) -> list[Mounted]:
    rows = [line.partition(" - ")[0].split(" ") for line in text.split("\n")]
    return [
        Mounted(unescape(row[4]), unescape(row[3]), any(tag.startswith(("shared:", "master:")) for tag in row[6:]))
        for row in rows
        if len(row) >= 6
    ]


def read() -> list[Mounted]:
    return parse(Host().read("/proc/self/mountinfo"))


def holder_of(path: str, table: list[Mounted]) -> Mounted:
    """Return the deepest mount above path. Of two at one place, the later hides the earlier."""
    above = [each for each in reversed(table) if is_within(path, each.point)]
    return max(above, key=lambda each: len(each.point), default=Mounted("/", "/", propagates=False))
