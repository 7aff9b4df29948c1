"""What the builds of images and of environments share."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .._problems import Failure
from .._system import background, disks, fileio, probing, process
from .._system.diagnosis import last_words
from .._system.host import Host
from .._system.numbers import size_text
from .._types import Problem
from . import layout, ownership
from .environment_records import EnvironmentRecipe
from .records import Examined, SifOrder

# The programs that make conda environments, best first.
SOLVERS = ("micromamba", "mamba", "conda")
# From where a solver starts to explain itself to the end of its output.
SOLVER_REASON = r"(Could not solve|LibMambaUnsat|PackagesNotFound|ERROR: (Cannot install|Could not find)).*"
# The default of pytorch_build_tmp, which hardened hosts mount noexec, and the local folder that stands in for it there.
DEFAULT_TMP, SPARE_TMP = "/var/tmp", "/var/cache"

Order = TypeVar("Order", SifOrder, EnvironmentRecipe)
Built = TypeVar("Built")


def find_solver(program: str | None) -> str | None:
    """Return the path of the program that the admin named, or else of the best solver on PATH, if there is one."""
    if program:
        path = process.which(str(layout.root(program)))
        if not path:
            raise Failure("bad_setting", f"pytorch_conda_program names {program}, which is not a program on this host")
        return path
    for name in SOLVERS:
        path = process.which(name)
        if path:
            return path
    return None


def channel_flags(channels: list[str]) -> list[str]:
    """Return the flags that make a solver use these channels and no others."""
    return ["--override-channels", *(f"--channel={channel}" for channel in channels)]


def require_room(needs: dict[str, float], what: str) -> None:
    """Raise disk_full unless each folder has that many bytes free."""
    for folder, needed in needs.items():
        free = disks.describe(Host(), folder)["free_bytes"]
        if needed > free:
            message = f"{what} needs about {size_text(needed)} in {folder}, which has {size_text(free)} free"
            remedy = "Free space there, or point pytorch_build_tmp or pytorch_hub at a larger file system."
            raise Failure("disk_full", message, remedy)


def choose_tmp(setting: str, in_hub: Path, needed: float) -> str:
    """Return the folder for a build's temporary files: the setting, unless that is the default and mounted noexec.

    Then it is another on a disk from which programs can run, if there is one. A local one comes before the hub's,
    if it has the room: unpacking many small files is slow on a shared file system.
    """
    tmp = str(layout.root(setting))
    if tmp != DEFAULT_TMP or not disks.is_noexec(tmp):
        return tmp
    usable = []
    for folder in (SPARE_TMP, str(in_hub)):
        disk = disks.describe(Host(), folder)
        if not disk["in_ram"] and not disks.is_noexec(folder) and os.access(disks.nearest_existing(folder), os.W_OK):
            usable.append(disk)
    roomy = [disk for disk in usable if disk["free_bytes"] >= needed]
    return (roomy or usable)[0]["path"] if usable else tmp


def scratch(tmp: str) -> tempfile.TemporaryDirectory[str]:
    """Return a temporary folder under tmp, which is created if need be."""
    fileio.make_folder(layout.root(tmp))
    return tempfile.TemporaryDirectory(prefix="torchyard-", dir=layout.root(tmp))


def require(outcome: process.Outcome, doing: str) -> None:
    """Raise the failure of a build's command, if it failed.

    Unlike Outcome.require, this keeps the whole of a solver's reason, which takes many lines.
    """
    if outcome.rc and "Requesting capability set" in outcome.stderr:
        message = f"{doing}: Apptainer needs every capability of root for this, and root lacks some here"
        remedy = "Choose a pytorch_builder that is not a container, or build as an ordinary user with ansible_become_user."
        raise Failure("build_failed", message, remedy)
    disk_full = re.search("no space left|quota exceeded", outcome.output, re.IGNORECASE)
    if outcome.rc and not disk_full:
        reason = re.search(SOLVER_REASON, outcome.output, re.DOTALL)
        text, most_lines = (reason[0], 40) if reason else (outcome.output, 10)
        raise Failure("build_failed", f"{doing}: {last_words(text, 1500, most_lines)}")
    outcome.require(doing, "build_failed")


def examined(outcome: process.Outcome) -> Examined | None:
    """Return what examine.py printed, or None if it did not come that far."""
    lines: list[Examined] = probing.parse(outcome.stdout)
    return lines[0] if lines else None


def _report_seconds(title: str) -> None:
    start = time.monotonic()
    background.doing(lambda: f"{title}: {time.monotonic() - start:.0f} s so far")


def build_each(
    check: bool, hub: Path, cluster: str, orders: dict[str, Order], build: Callable[[Order, ownership.Claims], Built]
) -> tuple[dict[str, Built], dict[str, Problem]]:
    """Build each order under the hub's lock. One failure does not stop the others.

    Returns key -> what was built, and key -> why it was not.
    """
    built: dict[str, Built] = {}
    problems: dict[str, Problem] = {}
    with ownership.changing(hub, cluster, check) as claims:
        for number, (key, order) in enumerate(orders.items(), 1):
            _report_seconds(f"Building {order['name']} ({number} of {len(orders)})")
            try:
                built[key] = build(order, claims)
            except Failure as failure:
                problems[key] = failure.problem
    return built, problems
