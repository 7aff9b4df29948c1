"""The tables that end a run."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from ...module_utils._system.numbers import Record, size_text
from . import entries

WIDTH = 110
MOST_NAMES = 12


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [list(header), *(["-" if cell is None else printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]


def printable(text: str) -> str:
    """A node's words must not steer the admin's terminal, nor break XML."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def _paragraph(text: str, indent: str = "  ") -> list[str]:
    return textwrap.wrap(
        printable(text), WIDTH, initial_indent=indent, subsequent_indent=f"{indent}  ", break_long_words=False, break_on_hyphens=False
    )


def names(hosts: list[str]) -> str:
    return ", ".join(hosts[:MOST_NAMES]) + (f" and {len(hosts) - MOST_NAMES} more" if len(hosts) > MOST_NAMES else "")


def problem_lines(nodes: dict[str, Record], shared: list[Record]) -> list[str]:
    lines = []
    for cause in entries.causes(nodes, shared):
        lines += ["", f"{cause['severity'].upper()} {cause['code']}"]
        for message, hosts in cause["messages"].items():
            lines += _paragraph(f"{names(hosts)}: {message}" if hosts else message)
        lines += _paragraph(f"Remedy: {cause['remedy']}")
    return lines


def _rejections(nodes: dict[str, Record]) -> list[str]:
    reasons: dict[str, list[str]] = {}
    for name, node in nodes.items():
        for lost in node["rejected_images"] if node["image"] else []:
            reasons.setdefault(f"{lost['name']}: {lost['message']}", []).append(name)
    lines = [line for reason, hosts in reasons.items() for line in _paragraph(f"{names(hosts)}: {reason}")]
    return ["", "Images passed over", *lines] if lines else []


def _networks(nodes: dict[str, Record]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name, node in nodes.items():
        if node["network_allreduce"]:
            groups.setdefault(node["image"]["digest"], []).append(name)
    lines = []
    for hosts in groups.values():
        test = min((nodes[host]["network_allreduce"] for host in hosts), key=lambda each: each["bus_gbps"])
        lines += _paragraph(
            f"{names(hosts)}: correct sum, {test['bus_gbps']:g} GB/s bus bandwidth ({test['ranks']} ranks, {test['library']})"
        )
    return ["", "All-reduce across nodes", *lines] if lines else []


def image_text(image: Record | None) -> str | None:
    if not image:
        return None
    return str(image["name"]).removeprefix("docker.io/").partition("@")[0] + (" (site image)" if image.get("recipe") else "")


def rates(node: Record) -> str | None:
    """float32 TFLOP/s of the node's slowest and fastest device."""
    found = [device["matmul_tflops"]["float32"] for device in node["devices"] if "float32" in device["matmul_tflops"]]
    return " - ".join(dict.fromkeys(f"{rate:.3g}" for rate in (min(found), max(found)))) if found else None


def results(nodes: dict[str, Record], shared: list[Record]) -> list[str]:
    def verdict(node: Record) -> str:
        codes = [each["code"] for each in sorted(node["problems"], key=lambda each: each["severity"]) if each["code"] != node["status"]]
        return f"{node['status']} ({codes[0]})" if codes else str(node["status"])

    rows = [
        (name, node["accelerator"], image_text(node["image"]), ((node["image"] or {}).get("digest") or "")[7:19] or None,
         node["torch_version"], rates(node), verdict(node))
        for name, node in nodes.items()
    ]  # fmt: skip
    header = ("NODE", "ACCELERATOR", "IMAGE", "DIGEST", "TORCH", "FP32 TFLOP/S", "VERDICT")
    return table(header, rows) + _networks(nodes) + _rejections(nodes) + problem_lines(nodes, shared)


def plan(nodes: dict[str, Record], shared: list[Record]) -> list[str]:
    def action(node: Record) -> str:
        if node["status"] in entries.FAILED:
            return "would fail"
        if not node["active_digest"]:
            return "deploy"
        return "keep" if (node["active_digest"], node["active_recipe"]) == (node["image"]["digest"], node["image"]["recipe"]) else "change"

    rows = [
        (
            name,
            node["accelerator"],
            node["image"] and node["image"]["name"],
            node["image"] and (node["image"]["digest"] or "(not resolved yet)"),
            action(node),
        )
        for name, node in nodes.items()
    ]
    return table(("NODE", "ACCELERATOR", "IMAGE", "DIGEST", "PLAN"), rows) + _rejections(nodes) + problem_lines(nodes, shared)


def survey(records: list[Record], nodes: dict[str, Record], shared: list[Record]) -> list[str]:
    def row(record: Record) -> tuple[object, ...]:
        facts, node = record["facts"], nodes[record["name"]]
        if not facts:
            return (record["name"], None, None, None, None, None, None, node["status"])
        engine = facts["engine"] and f"{facts['engine']['name']} {facts['engine']['version']}"
        free = size_text(facts["store"]["free_bytes"]) if "store" in facts else None
        active = image_text(record["active"] and record["active"]["image"])
        return (
            record["name"],
            facts["platform"],
            node["accelerator"],
            node["driver_version"],
            engine,
            free,
            active,
            facts["accelerator"]["state"],
        )

    header = ("NODE", "PLATFORM", "ACCELERATOR", "DRIVER", "ENGINE", "FREE", "ACTIVE IMAGE", "STATE")
    return table(header, [row(record) for record in records]) + _rejections(nodes) + problem_lines(nodes, shared)
