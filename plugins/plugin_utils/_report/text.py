"""The parts from which the tables that end a run are made. Each function that returns a list returns lines."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from ...module_utils._system.diagnosis import printable
from ...module_utils._types import Allreduce, DeployedImage, Problem
from .._planning.rates import figure
from .._state.records import NetworkAllreduce, ReportEntry, ReportImage
from . import entries

WIDTH = 110
MOST_NAMES = 12


def table(header: Sequence[str], rows: Sequence[Sequence[str | int | None]]) -> list[str]:
    """Align rows under a header. None is shown as a dash."""
    cells = [list(header)]
    for row in rows:
        cells.append(["-" if cell is None else printable(str(cell)) for cell in row])
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]


def paragraph(text: str, indent: str = "  ") -> list[str]:
    """Wrap text with a hanging indent. Only spaces break a line, so that names and paths can be copied."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def names(hosts: list[str]) -> str:
    """Name the first few hosts, and count the rest."""
    named = ", ".join(hosts[:MOST_NAMES])
    if len(hosts) > MOST_NAMES:
        return f"{named} and {len(hosts) - MOST_NAMES} more"
    return named


def problem_lines(nodes: dict[str, ReportEntry], shared: list[Problem]) -> list[str]:
    """List each cause once, with its hosts and its remedy."""
    lines = []
    for cause in entries.causes(nodes, shared):
        lines += ["", f"{cause.severity.upper()} {cause.code} ({cause.category})"]
        for message, hosts in cause.messages.items():
            lines += paragraph(f"{names(hosts)}: {message}" if hosts else message)
        lines += paragraph(f"Remedy: {cause.remedy}")
    return lines


def rejection_lines(nodes: dict[str, ReportEntry]) -> list[str]:
    """Say why nodes did not get the images that they would have preferred. One with no image has a problem instead."""
    hosts_by_reason: dict[str, list[str]] = {}
    for host, node in nodes.items():
        for version in (node, *entries.other_versions(node).values()):
            for rejection in version["rejected_images"] if version["image"] else []:
                reason = f"{rejection['name']}: {rejection['message']}"
                hosts_by_reason.setdefault(reason, []).append(entries.label(host, version.get("version")))
    if not hosts_by_reason:
        return []
    lines = ["", "Images passed over"]
    for reason, hosts in hosts_by_reason.items():
        lines += paragraph(f"{names(hosts)}: {reason}")
    return lines


def left_out_lines(nodes: dict[str, ReportEntry]) -> list[str]:
    """Say which parts of the tests could not run, so that their silence is not taken for a pass."""
    lines = [line for (part, why), hosts in entries.left_out(nodes).items() for line in paragraph(f"{names(hosts)}: {part}: {why}")]
    return ["", "Left out of the tests", *lines] if lines else []


def carrier(test: Allreduce) -> str:
    """Say what carried an all-reduce, such as "nccl over p2p+rdma"."""
    return f"{test['library']} over {test['transport']}" if test.get("transport") else test["library"]


def network_lines(nodes: dict[str, ReportEntry]) -> list[str]:
    """Give the result of each all-reduce across nodes, as its slowest node saw it. Nodes are grouped by image."""
    groups: dict[str | None, dict[str, NetworkAllreduce]] = {}
    for host, node in nodes.items():
        if node["image"] and node["network_allreduce"]:
            groups.setdefault(node["image"]["digest"], {})[host] = node["network_allreduce"]
    if not groups:
        return []
    lines = ["", "All-reduce across nodes"]
    for results in groups.values():
        slowest = min(results.values(), key=lambda result: result["bus_gbps"])
        bandwidth = f"{slowest['bus_gbps']:g} GB/s bus bandwidth ({slowest['ranks']} ranks, {carrier(slowest)})"
        lines += paragraph(f"{names(list(results))}: correct sum, {bandwidth}")
    return lines


def image_text(image: ReportImage | DeployedImage | None) -> str | None:
    """Return an image's short name, without docker.io and without a digest."""
    if not image:
        return None
    if image["name"].startswith("/"):
        return image["name"]
    name = image["name"].removeprefix("docker.io/").partition("@")[0]
    return f"{name} (site image)" if image.get("recipe") else name


def _span(found: list[float]) -> str | None:
    """Return the lowest and the highest rate, or one figure if they look the same."""
    return " - ".join(dict.fromkeys((figure(min(found)), figure(max(found))))) if found else None


def rates(node: ReportEntry) -> str | None:
    """Return the float32 TFLOP/s of the node's slowest and fastest device."""
    return _span([device["matmul_tflops"]["float32"] for device in node["devices"] if "float32" in device["matmul_tflops"]])


def training_rates(node: ReportEntry) -> str | None:
    """Return the tokens a second of the node's slowest and fastest device."""
    return _span([device["training"]["tokens_per_second"] for device in node["devices"] if "training" in device])
