"""pytorch-run --list: the versions that this host can run by name."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from .._hub import lookup
from .._hub.records import Release
from .._node import state as node_state
from .._node.state import NodeState, build_of
from .._system.host import short_name
from .._system.reference import short_digest
from .._types import Deployment
from . import other_builds, versions

HEADINGS = ("NAME", "PYTORCH", "RUNS WITH", "RELEASE", "DIGEST", "")


class Row(NamedTuple):
    name: str  # for --use
    torch: str  # its version, or the image's name where that is not known
    engine: str
    release: str
    digest: str
    remarks: list[str]


def _of_deployment(name: str, deployment: Deployment, remarks: list[str]) -> Row:
    image = deployment["image"]
    return Row(name, image.get("torch") or image["name"], deployment["engine"]["name"], "-", short_digest(build_of(image)), remarks)


def _of_node(state: NodeState) -> list[Row]:
    rows = []
    for name, version in node_state.versions_in(state).items():
        is_default, active, previous = name == (state["default_version"] or node_state.UNNAMED), version["active"], version["previous"]
        if active and (name or is_default):
            remarks = [word for word, holds in (("default", is_default), ("retired", version.get("retired"))) if holds]
            rows.append(_of_deployment(name or versions.DEFAULT, active, remarks))
        last_default = node_state.previous_default(state) if is_default else None
        if last_default:
            rows.append(_of_deployment(versions.PREVIOUS, last_default, []))
        if previous and name and previous != last_default:
            rows.append(_of_deployment(short_digest(build_of(previous["image"])), previous, [f"previous of {name}"]))
    return rows


def _of_release(hub: Path, name: str, release: Release, is_default: bool, is_loaded: bool) -> Row:
    given = lookup.deployment(hub, release)
    builds = [given["image"]] if given else list(release["builds"].values())
    remarks = {
        "default": is_default,
        "loaded": is_loaded,
        "retired": lookup.is_retired(hub, release),
        f"not verified on {short_name()}": not given,
    }
    torch = ", ".join(sorted({build.get("torch") or build["name"] for build in builds}))
    digests = ",".join(sorted(short_digest(build_of(build)) for build in builds))
    return Row(name, torch, release["kind"], release["name"], digests, [word for word, holds in remarks.items() if holds])


def _of_hub(hub: Path, loaded_name: str | None, names_default: bool) -> list[Row]:
    """Return a row for each line's latest release, for the loaded one, and for the one before that."""
    found, default = lookup.releases(hub), lookup.names(hub)["default"]
    named = lookup.latest_by_line(hub, found)
    loaded = next((release for release in found if release["name"] == loaded_name), None)
    if loaded and loaded not in named.values():
        named[loaded["name"]] = loaded
    previous = other_builds.release_before(loaded, found) if loaded else None
    if previous:
        named.setdefault(versions.PREVIOUS, previous)
    return [_of_release(hub, name, each, names_default and name == default, each == loaded) for name, each in named.items()]


def lines(release_folder: str | None) -> list[str]:
    """Return the table. Where the node and the hub have the same name, it describes the one that --use would run."""
    state, loaded = versions.own_state(), versions.loaded_release(release_folder, os.environ)
    hub = versions.hub_of(loaded, state)
    on_node = [row for row in _of_node(state) if not (loaded and row.name == versions.PREVIOUS)]
    in_hub = _of_hub(hub, loaded.name if loaded else None, names_default=bool(release_folder) or not on_node) if hub else []
    if release_folder:
        others = [row._replace(remarks=[word for word in row.remarks if word != "default"]) for row in on_node]
        rows = [*in_hub, *(row for row in others if row.name != versions.DEFAULT)]
    else:
        rows = [*on_node, *in_hub]
    by_name = {row.name: row for row in reversed(rows)}
    if not by_name:
        return ["This host has no version of PyTorch."]
    cells = [HEADINGS, *((*row[:-1], ", ".join(row.remarks)) for _name, row in sorted(by_name.items()))]
    widths = [max(len(row[column]) for row in cells) for column in range(len(HEADINGS))]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]
