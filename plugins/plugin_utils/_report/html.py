"""report.html: one file that needs no network."""

from __future__ import annotations

import statistics
import zlib
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import jinja2

from ...module_utils._problems import errors
from ...module_utils._types import DeviceResult, Problem, TrendPoint
from .._planning import rates, verdicts
from .._state.records import ReportEntry, ReportImage
from . import entries, matrix, text

# The plot's box, in SVG units.
LEFT, WIDTH, TOP, HEIGHT = 26, 508, 10, 44
TICKS = 5
BARS, CROSS = "\u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588", "\u00d7"


@dataclass(frozen=True)
class Outlier:
    """A slow device, which a plot marks and names."""

    name: str
    rate: float
    x: float
    y: int


@dataclass(frozen=True)
class Plot:
    """The rates of one group of peers, as dots along an axis."""

    title: str
    kind: rates.Kind
    image: str | None
    count: int
    noun: str  # for what a dot stands for
    median: float
    median_x: float
    ticks: list[tuple[float, str]]  # x and label
    dots: str  # one SVG path for all devices that are not slow, which keeps a large fleet's report small
    outliers: list[Outlier]  # slowest first


@dataclass
class ImageUse:
    """A row in the table of images."""

    image: ReportImage
    nodes: int = 0
    torch: str | None = None


def age(stamp: str | None, now: datetime) -> str:
    """Say how long ago a time in UTC was, in the largest unit that it holds twice."""
    try:
        then = datetime.fromisoformat((stamp or "")[:19]).replace(tzinfo=timezone.utc)
    except ValueError:
        return "unknown"
    seconds = (now - then).total_seconds()
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return "just now"


def _plot(key: rates.PeerKey, members: list[tuple[str, rates.Measurement]], image: str | None) -> Plot:
    values = [measurement.rate for _host, measurement in members]
    median = statistics.median(values)
    # The axis always reaches 20% below the median, so that noise does not look like spread.
    low, high = min(*values, median * 0.8), max(*values, median * 1.1)

    def x_of(rate: float) -> float:
        return round(LEFT + WIDTH * (rate - low) / (high - low), 1)

    dots = set()
    outliers = []
    for host, measurement in members:
        name = f"{host} {measurement.subject}"
        x = x_of(measurement.rate)
        y = TOP + zlib.crc32(name.encode()) % HEIGHT  # This spreads the dots, in the same way in every report.
        if measurement.is_slow:
            outliers.append(Outlier(name, measurement.rate, x, y))
        else:
            dots.add(f"M{x} {y}h0")

    tick_rates = [low + (high - low) * step / (TICKS - 1) for step in range(TICKS)]
    return Plot(
        title=f"{key.model} {key.partition}".strip(),
        kind=rates.kind_of(key.name),
        image=image,
        count=len(members),
        noun="device" if members[0][1].device else "node",
        median=median,
        median_x=x_of(median),
        ticks=[(x_of(rate), rates.figure(rate)) for rate in tick_rates],
        dots="".join(sorted(dots)),
        outliers=sorted(outliers, key=lambda outlier: outlier.rate),
    )


def _plots(nodes: dict[str, ReportEntry], images: list[ImageUse]) -> list[Plot]:
    """Plot each group of peers. Those with slow devices come first."""
    names = {use.image["digest"]: text.image_text(use.image) for use in images}
    plots = [_plot(key, members, names.get(key.image_digest)) for key, members in verdicts.peer_groups(nodes).items()]
    return sorted(plots, key=lambda plot: not plot.outliers)


def trend_bars(trend: list[TrendPoint]) -> str:
    """Draw the rates as a bar for each run, from 30% below the best up to the best. A run in which it failed is a cross."""
    best = max((point["tflops"] or 0 for point in trend), default=0)
    bars = []
    for point in trend:
        height = round((point["tflops"] / best - 0.7) / 0.3 * (len(BARS) - 1)) if point["tflops"] else 0
        bars.append(CROSS if point["status"] == "fail" else BARS[max(0, height)])
    return "".join(bars)


def _cards_with_evidence(nodes: dict[str, ReportEntry]) -> list[tuple[str, DeviceResult]]:
    """Return each host and device that has evidence, the failed ones first."""
    found = [(host, device) for host, node in nodes.items() for device in node["devices"] if "evidence" in device]
    return sorted(found, key=lambda pair: pair[1]["status"] != "fail")


def _images_in_use(nodes: dict[str, ReportEntry]) -> list[ImageUse]:
    uses: dict[tuple[str, str], ImageUse] = {}
    for _label, node in _rows(nodes):
        image = node["image"]
        if image and image["digest"]:
            use = uses.setdefault((image["name"], image["digest"]), ImageUse(image))
            use.nodes += 1
            use.torch = node["torch_version"] or use.torch
    return list(uses.values())


def _rows(nodes: dict[str, ReportEntry]) -> list[tuple[str, ReportEntry]]:
    """Return the rows of the table of nodes: one for each version."""
    return [
        (entries.label(host, each.get("version")), each)
        for host, node in nodes.items()
        for each in (node, *entries.other_versions(node).values())
    ]


def headline(nodes: dict[str, ReportEntry], shared: list[Problem]) -> tuple[str, str]:
    """Return the worst status of the run, and a title that says how many nodes have it."""
    statuses = list(map(entries.worst_status, nodes.values()))
    worst = min(statuses, key=entries.STATUSES.index, default="untested")
    total = "1 node" if len(nodes) == 1 else f"{len(nodes)} nodes"
    untested = entries.untested_text(nodes.values())
    also = f"; {untested}" if untested else ""
    if worst in entries.FAILED:
        return worst, f"{sum(status in entries.FAILED for status in statuses)} of {total} failed{also}"
    if errors(shared):
        return "fail", f"The run failed{also}"
    if worst == "warn":
        return worst, f"Warnings on {statuses.count(worst)} of {total}{also}"
    if worst == "untested" or untested:
        return "untested", f"Of {total}, {untested or 'some versions not tested'}"
    return worst, "Every device computed correctly"


def render(nodes: dict[str, ReportEntry], shared: list[Problem], now: datetime) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(age=lambda stamp: age(stamp, now), rates=text.rates, image_text=text.image_text)
    environment.filters.update(carrier=text.carrier, trend_bars=trend_bars, figure=rates.figure, matrix=matrix.of)
    status, title = headline(nodes, shared)
    images = _images_in_use(nodes)
    return environment.get_template("report.html.j2").render(
        status=status,
        title=title,
        tally=entries.tally(map(entries.worst_status, nodes.values())),
        device_tally=entries.tally(device["status"] for node in nodes.values() for device in node["devices"]),
        now=now.strftime("%Y-%m-%d %H:%M UTC"),
        causes=entries.causes(nodes, shared),
        sick=_cards_with_evidence(nodes),
        troubled=[(name, node["links"]) for name, node in _rows(nodes) if matrix.is_troubled(node)],
        left_out=entries.left_out(nodes),
        plots=_plots(nodes, images),
        images=images,
        nodes=sorted(_rows(nodes), key=lambda pair: entries.STATUSES.index(pair[1]["status"])),
        statuses=entries.STATUSES,
        most_named=text.MOST_NAMES,
    )
