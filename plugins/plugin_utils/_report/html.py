"""report.html: one file that needs no network."""

from __future__ import annotations

import statistics
import zlib
from datetime import datetime, timezone
from pathlib import Path

import jinja2

from ...module_utils._problems import errors
from ...module_utils._system.numbers import Record
from .._planning import verdicts
from . import entries, text

# The plot's box, in SVG units.
LEFT, WIDTH, TOP, HEIGHT = 26, 508, 10, 44
MOST_NAMED = 12


def age(stamp: str | None, now: datetime) -> str:
    try:
        seconds = (now - datetime.fromisoformat((stamp or "")[:19]).replace(tzinfo=timezone.utc)).total_seconds()
    except ValueError:
        return "unknown"
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return "just now"


def _plot(key: verdicts.PeerKey, members: list[tuple[str, Record, float]], image: str | None) -> Record:
    model, partition, _digest, name, _size = key
    rates = [rate for _host, _device, rate in members]
    median = statistics.median(rates)
    # Always at least 20% wide on the slow side, so that noise does not look like spread.
    low, high = min(*rates, median * 0.8), max(*rates, median * 1.1)

    def x(rate: float) -> float:
        return round(LEFT + WIDTH * (rate - low) / (high - low), 1)

    dots, outliers = set(), []
    for host, device, rate in members:
        who = f"{host} {device['device']}"
        y = TOP + zlib.crc32(who.encode()) % HEIGHT
        if name in device.get("slow", []):
            outliers.append({"x": x(rate), "y": y, "name": who, "rate": rate})
        else:
            dots.add(f"M{x(rate)} {y}h0")
    return {
        "title": " ".join(filter(None, (model, partition))),
        "format": name,
        "image": image,
        "count": len(members),
        "median": median,
        "median_x": x(median),
        "ticks": [(x(rate), f"{rate:.3g}") for rate in (low + (high - low) * step / 4 for step in range(5))],
        "dots": "".join(sorted(dots)),
        "outliers": sorted(outliers, key=lambda outlier: outlier["rate"]),
    }


def headline(nodes: dict[str, Record], shared: list[Record]) -> tuple[str, str]:
    worst = min((node["status"] for node in nodes.values()), key=entries.STATUSES.index, default="untested")
    count = sum(node["status"] in (entries.FAILED if worst in entries.FAILED else (worst,)) for node in nodes.values())
    some = f"{count} of {len(nodes)} node{'s' * (len(nodes) != 1)}"
    if errors(shared) and worst not in entries.FAILED:
        return "fail", "The run failed"
    return worst, {"pass": "Every device computed correctly", "warn": f"Warnings on {some}", "untested": f"{some} not tested"}.get(
        worst, f"{some} failed"
    )


def render(nodes: dict[str, Record], shared: list[Record], now: datetime) -> str:
    images: dict[tuple[str, str], Record] = {}
    for node in nodes.values():
        if node["image"] and node["image"]["digest"]:
            image = images.setdefault((node["image"]["name"], node["image"]["digest"]), {**node["image"], "nodes": 0, "torch": None})
            image.update(nodes=image["nodes"] + 1, torch=node["torch_version"] or image["torch"])
    names = {image["digest"]: text.image_text(image) for image in images.values()}
    plots = [_plot(key, members, names.get(key[2])) for key, members in verdicts.peer_groups(nodes).items()]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(age=lambda stamp: age(stamp, now), rates=text.rates, image_text=text.image_text)
    status, title = headline(nodes, shared)
    return environment.get_template("report.html.j2").render(
        status=status,
        title=title,
        tally=entries.tally(nodes),
        device_tally=entries.tally(dict(enumerate(device for node in nodes.values() for device in node["devices"]))),
        now=now.strftime("%Y-%m-%d %H:%M UTC"),
        causes=entries.causes(nodes, shared),
        plots=sorted(plots, key=lambda plot: not plot["outliers"]),
        images=images.values(),
        nodes=sorted(nodes.items(), key=lambda pair: entries.STATUSES.index(pair[1]["status"])),
        statuses=entries.STATUSES,
        most_named=MOST_NAMED,
    )
