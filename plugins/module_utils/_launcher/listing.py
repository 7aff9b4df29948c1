"""pytorch-run --list: the versions that this host can run by name."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .._hub import lookup
from .._hub.records import Release
from .._node import state as node_state
from .._node.state import NodeState
from .._system.host import short_name
from . import versions


class Row(NamedTuple):
    name: str
    torch: str  # its version, or the image's name where that is not known
    engine: str
    remarks: list[str]


def _of_node(state: NodeState) -> list[Row]:
    rows = []
    for name, version in node_state.versions_in(state).items():
        is_default, active = name == (state["default_version"] or node_state.UNNAMED), version["active"]
        if active and (name or is_default):
            remarks = [word for word, holds in (("default", is_default), ("retired", version.get("retired"))) if holds]
            torch = active["image"].get("torch") or active["image"]["name"]
            rows.append(Row(name or versions.DEFAULT, torch, active["engine"]["name"], remarks))
    return rows


def _of_release(hub: Path, release: Release, is_default: bool, loaded: Release | None) -> Row:
    given, line = lookup.deployment(hub, release), lookup.line_of(release)
    builds = [given["image"]] if given else list(release["builds"].values())
    remarks = {
        "default": is_default,
        "loaded": loaded is not None and lookup.line_of(loaded) == line,
        "retired": lookup.is_retired(hub, release),
        f"not verified on {short_name()}": not given,
    }
    torch = ", ".join(sorted({build.get("torch") or build["name"] for build in builds}))
    return Row(line, torch, release["kind"], [word for word, holds in remarks.items() if holds])


def _of_hub(hub: Path, loaded_name: str | None, names_default: bool) -> list[Row]:
    found, default = lookup.releases(hub), lookup.names(hub)["default"]
    loaded = next((release for release in found if release["name"] == loaded_name), None)
    latest = lookup.latest_by_line(hub, found)
    return [_of_release(hub, release, names_default and line == default, loaded) for line, release in latest.items()]


def lines(release_folder: str | None) -> list[str]:
    """Return the table. Where the node and the hub have the same name, it describes the one that --use would run."""
    state, loaded = versions.own_state(), versions.loaded_release(release_folder)
    hub, on_node = versions.hub_of(loaded, state), _of_node(state)
    in_hub = _of_hub(hub, loaded.name if loaded else None, names_default=bool(release_folder) or not on_node) if hub else []
    if release_folder:
        others = [row._replace(remarks=[word for word in row.remarks if word != "default"]) for row in on_node]
        rows = [*in_hub, *(row for row in others if row.name != versions.DEFAULT)]
    else:
        rows = [*on_node, *in_hub]
    by_name = {row.name: row for row in reversed(rows)}
    if not by_name:
        return ["This host has no version of PyTorch."]
    cells = [("NAME", "PYTORCH", "RUNS WITH", ""), *((*row[:3], ", ".join(row.remarks)) for _name, row in sorted(by_name.items()))]
    widths = [max(len(row[column]) for row in cells) for column in range(len(cells[0]))]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]
