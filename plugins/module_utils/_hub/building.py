"""What the builds of images and of environments share."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .._problems import Failure
from .._system import background, disks, fileio, probing, process
from .._system.diagnosis import last_words
from .._system.host import Host
from .._system.numbers import Record, size_text
from . import layout

SOLVERS = ("micromamba", "mamba", "conda")


def find_solver(program: str | None) -> str | None:
    found = next(filter(None, map(process.which, [str(layout.root(program))] if program else SOLVERS)), None)
    if program and not found:
        raise Failure("bad_setting", f"pytorch_conda_program names {program}, which is not a program on this host")
    return found


def channel_flags(channels: list[str]) -> list[str]:
    return ["--override-channels", *(f"--channel={channel}" for channel in channels)]


def require_room(needs: dict[str, float], what: str) -> None:
    """needs is folder -> bytes."""
    for folder, needed in needs.items():
        free = disks.describe(Host(), folder)["free_bytes"]
        if needed > free:
            remedy = "Free space there, or point pytorch_build_tmp or pytorch_hub at a larger file system."
            raise Failure("disk_full", f"{what} needs about {size_text(needed)} in {folder}, which has {size_text(free)} free", remedy)


def scratch(tmp: str) -> tempfile.TemporaryDirectory[str]:
    fileio.make_folder(layout.root(tmp))
    return tempfile.TemporaryDirectory(prefix="torchyard-", dir=layout.root(tmp))


def require(outcome: process.Outcome, doing: str) -> None:
    """A solver's reason takes more lines than other tools' last words."""
    if outcome.rc and "Requesting capability set" in outcome.stderr:
        remedy = "Choose a pytorch_builder that is not a container, or build as an ordinary user with ansible_become_user."
        raise Failure("build_failed", f"{doing}: Apptainer needs every capability of root for this, and root lacks some here", remedy)
    if outcome.rc and not re.search("no space left|quota exceeded", outcome.output, re.IGNORECASE):
        reason = re.search(
            r"(Could not solve|LibMambaUnsat|PackagesNotFound|ERROR: (Cannot install|Could not find)).*", outcome.output, re.S
        )
        raise Failure("build_failed", f"{doing}: {last_words(reason[0] if reason else outcome.output, 1500, 40 if reason else 10)}")
    outcome.require(doing, "build_failed")


def examined(outcome: process.Outcome) -> Record | None:
    """What examine.py printed."""
    return next(iter(probing.parse(outcome.stdout)), None)


def build_each(check: bool, hub: Path, wanted: Record, build: Callable[[Record], Record]) -> Record:
    """One failure does not stop the others."""
    built, problems = {}, {}
    with layout.changing(hub, check):
        for number, (key, item) in enumerate(wanted.items(), 1):
            title, start = f"Building {item['name']} ({number} of {len(wanted)})", time.monotonic()
            background.doing(lambda: f"{title}: {time.monotonic() - start:.0f} s so far")  # noqa: B023
            try:
                built[key] = build(item)
            except Failure as failure:
                problems[key] = failure.problem
    return {"changed": any(each["new"] for each in built.values()), "built": built, "problems": problems}
