"""What the hub has on record for this host."""

from __future__ import annotations

from pathlib import Path

from .._system.host import short_name
from .._system.numbers import Record
from . import layout


def releases(hub: Path) -> list[Record]:
    """Oldest first."""
    return sorted(filter(None, map(layout.read, hub.glob("releases/*/release.json"))), key=lambda release: release["serial"])


def deployment(hub: Path, release: Record) -> Record | None:
    """None unless this host has accepted a build of the release, for the hardware that it has now."""
    node, given = layout.read(layout.node_file(hub, release["kind"], short_name())), release["hosts"].get(short_name())
    if not node or not given or given["vendor"] != node["vendor"]:
        return None
    return {**node, "image": release["builds"][given["build"]]}


def recall(hub: Path, kind: str) -> Record:
    """The active and previous deployment, for a diskless node that has lost its state in a reboot."""
    found = [each for release in reversed(releases(hub)) if release["kind"] == kind and (each := deployment(hub, release))]
    return {"active": next(iter(found), None), "previous": next((each for each in found if each["image"] != found[0]["image"]), None)}
