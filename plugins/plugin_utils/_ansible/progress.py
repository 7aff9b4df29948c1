"""Lets the hosts of one task take turns at showing their progress, and adds up how far they have come together."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...module_utils._system.numbers import duration_text, size_text

MOST_INTERVALS = 4  # for which a host is left alone
Downloads = Mapping[str, Mapping[str, int]]  # host -> the name of each of its downloads -> bytes


class Sighting(NamedTuple):
    """What was seen of one download."""

    host: str
    name: str
    time: float
    bytes_read: int = 0
    has_ended: bool = False
    has_failed: bool = False


@dataclass(frozen=True)
class Standing:
    hosts: int
    hosts_done: int
    total: int  # bytes
    moved: float  # an estimate
    seconds: float  # since the first host began

    def __str__(self) -> str:
        text = f"{self.hosts_done} of {self.hosts} nodes done"
        if not 0 < self.moved < self.total:
            return text
        left = duration_text(self.seconds * (self.total - self.moved) / self.moved)
        return f"{text}, about {size_text(self.moved)} of {size_text(self.total)}, {left} left"


def standing(expected: Downloads, sightings: list[Sighting], now: float) -> Standing:
    """Add up the downloads. Few hosts are asked at a time, so one that runs is taken to be as fast as the last that was seen."""
    began: dict[tuple[str, str], float] = {}
    ended: dict[tuple[str, str], Sighting] = {}
    rate = 0.0
    for seen in sightings:
        size, key = expected.get(seen.host, {}).get(seen.name), (seen.host, seen.name)
        if size is None:
            continue
        seconds = seen.time - began.setdefault(key, seen.time)
        downloaded = size if seen.has_ended else min(size, seen.bytes_read)
        if downloaded and seconds > 0 and not seen.has_failed:
            rate = downloaded / seconds
        if seen.has_ended:
            ended[key] = seen

    sizes = {(host, name): size for host, downloads in expected.items() for name, size in downloads.items()}
    sizes.update({key: 0 for key, seen in ended.items() if seen.has_failed})
    moved = sum(sizes[key] if key in ended else min(sizes[key], rate * (now - start)) for key, start in began.items())
    done = sum(all((host, name) in ended for name in downloads) for host, downloads in expected.items())
    return Standing(len(expected), done, sum(sizes.values()), moved, now - min(began.values(), default=now))


class ProgressBoard:
    """A folder on the controller, which the workers of one task share."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._expected, self._log = self.folder / "expected.json", self.folder / "sightings.jsonl"

    def expect(self, downloads: Downloads) -> None:
        """Start a count of these downloads."""
        self._log.write_bytes(b"")
        self._expected.write_text(json.dumps(downloads), encoding="utf-8")

    def note(self, seen: Sighting) -> None:
        if self._log.exists():
            with open(self._log, "ab", buffering=0) as stream:  # One write, so that the lines of two workers do not mix.
                stream.write(f"{json.dumps(seen)}\n".encode())

    def heading(self, host: str) -> str:
        """Return the start of a host's line of progress. It is empty if nothing is expected."""
        expected: Downloads = json.loads(self._expected.read_bytes()) if self._expected.exists() else {}
        if not expected:
            return ""
        *whole_lines, _rest = self._log.read_bytes().split(b"\n")
        return f"{standing(expected, [Sighting(*json.loads(line)) for line in whole_lines], time.time())}. {host}: "

    def next_turn(self, work: str, now: int) -> int | None:
        """Book one of the intervals after now, and return how far ahead it is. None if other hosts have them all.

        Each question costs the host a module's start, so those that work side by side are asked in turn.
        """
        for ahead in range(1, MOST_INTERVALS + 1):
            with contextlib.suppress(FileExistsError):
                (self.folder / f"turn-{work}-{now + ahead}").touch(exist_ok=False)
                return ahead
        return None
