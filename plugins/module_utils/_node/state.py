"""What a node remembers: its engine, its active and previous deployment, and all that Torchyard put on it."""

from __future__ import annotations

from pathlib import Path

from .._system import fileio
from .._system.numbers import Record

FORMAT = 1
PATH = Path("/var/lib/torchyard/state.json")


def image_key(engine: Record, reference: str) -> str:
    """One reference may be in several engines or namespaces."""
    return f"{engine['name']} {engine.get('namespace', '-')} {reference}"


def build_of(image: Record) -> str:
    """What tells one image from another. A site image has its base's digest, and a recipe of its own."""
    return str(image.get("recipe") or image["digest"])


def has_no_base(image: Record) -> bool:
    """Whether it was built from a definition alone, and so is in no registry or lock file."""
    return bool(image.get("recipe")) and image["recipe"] == image["digest"]


def held_images(state: Record) -> list[Record]:
    """Those that no clean-up may remove."""
    return [state[role]["image"] for role in ("active", "previous") if state[role]]


def load() -> Record:
    empty: Record = {"format": FORMAT, "engine": None, "active": None, "previous": None, "images": {}, "files": []}
    return {**empty, **(fileio.read_versioned(PATH, FORMAT) or {})}


def save(state: Record, check: bool) -> bool:
    return fileio.write(PATH, fileio.json_text({**state, "files": sorted(set(state["files"]))}), check=check)
