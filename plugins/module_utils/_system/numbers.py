"""Reads and prints versions, numbers and sizes."""

from __future__ import annotations

import re


def version_of(text: str | None) -> tuple[int, ...]:
    """Return the first dotted number in text. Empty when there is none: unknown is not zero."""
    found = re.search(r"[0-9]+(?:\.[0-9]+)*", text or "")
    return tuple(int(part) for part in found[0].split(".")) if found else ()


def number_in(text: str | None) -> int | None:
    """Return the first whole number in text, if there is one."""
    version = version_of(text)
    return version[0] if version else None


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def size_text(count: float) -> str:
    """Write a number of bytes for people, such as "326.9 MB"."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def duration_text(seconds: float) -> str:
    """Write an estimated time for people, such as "8 min"."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
