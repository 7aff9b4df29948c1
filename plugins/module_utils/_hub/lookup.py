"""What the hub has on record for this host."""

from __future__ import annotations

from pathlib import Path

from .._system.host import short_name
from .._types import Deployment, Deployments
from . import layout
from .records import HubNode, Release


def releases(hub: Path) -> list[Release]:
    """Return the hub's releases, oldest first."""
    found: list[Release] = []
    for path in hub.glob("releases/*/release.json"):
        release: Release | None = layout.read(path)
        if release:
            found.append({**release, "version": release.get("version")})  # which format 1 lacks
    return sorted(found, key=lambda each: each["serial"])


def deployment(hub: Path, release: Release) -> Deployment | None:
    """Return what a release gives this host, if the host has accepted that build for the hardware that it has now."""
    node: HubNode | None = layout.read(layout.node_file(hub, release["kind"], short_name()))
    given = release["hosts"].get(short_name())
    if not node or not given or given["vendor"] != node["vendor"]:
        return None
    return {**node, "image": release["builds"][given["build"]]}


def recall(hub: Path, kind: str) -> Deployments:
    """Return the active and previous deployment, for a diskless node that has lost its state in a reboot."""
    active: Deployment | None = None
    for release in reversed(releases(hub)):
        found = deployment(hub, release) if release["kind"] == kind else None
        if not found:
            continue
        if not active:
            active = found
        elif found["image"] != active["image"]:
            return {"active": active, "previous": found}
    return {"active": active, "previous": None}
