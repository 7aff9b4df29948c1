"""The copies between a node's cards, as report.html shows them."""

from __future__ import annotations

import string
from typing import NamedTuple

from ...module_utils._types import LinkPath, Links
from .._planning.rates import figure
from .._state.records import ReportEntry


class Cell(NamedTuple):
    text: str = ""
    style: str = ""  # its CSS class
    mark: str = ""  # the letter of its path in the legend


class Matrix(NamedTuple):
    rows: list[tuple[str, list[Cell]]]  # each with the name of its source
    legend: list[str]


def is_troubled(node: ReportEntry) -> bool:
    """Say whether the matrix can tell something about one of the node's problems."""
    if "links" not in node or not node["links"]["paths"]:
        return False
    return not node["allreduce"] or "slow" in node["allreduce"] or any(key in node["links"] for key in ("slow", "broken", "causes"))


def _letter(links: Links, place: int) -> str:
    """Where all pairs have one kind of path, none needs a letter."""
    return string.ascii_lowercase[place % 26] if links["paths"][1:] else ""


def _cell(links: Links, source: int, target: int) -> Cell:
    rate, place = links["gbps"][source][target], links["path"][source][target]
    if place is None:
        return Cell("" if source == target else "-")
    letter = _letter(links, place)
    if rate is None:
        return Cell("failed", "bad", letter)
    if [source, target] in links.get("slow", []):
        return Cell(f"\u25c6 {figure(rate)}", "bad", letter)
    return Cell(figure(rate), letter if place else "", letter)


def _path_text(letter: str, path: LinkPath) -> str:
    return f"{f'{letter}: ' if letter else ''}{path['name']}, {'with' if path['peer_access'] else 'without'} peer access"


def of(links: Links) -> Matrix:
    places = range(len(links["devices"]))
    rows = [(links["devices"][source], [_cell(links, source, target) for target in places]) for source in places]
    legend = [_path_text(_letter(links, place), path) for place, path in enumerate(links["paths"])]
    return Matrix(rows, [*legend, "\u25c6: slow"] if "slow" in links else legend)
