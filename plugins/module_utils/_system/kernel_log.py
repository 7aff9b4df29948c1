"""Reads the kernel's log since the last boot, as far as its ring buffer reaches."""

from __future__ import annotations

import contextlib
import os
import re
from typing import NamedTuple

from .diagnosis import printable
from .host import Host
from .numbers import number_in

# A record of /dev/kmsg: priority, sequence number, microseconds since boot and flags, and then the text.
RECORD = re.compile(r"^[0-9]+,[0-9]+,([0-9]{1,20}),[^;\n]*;(.*)", re.MULTILINE)
MOST_READS = 200_000  # Each gives one record. A driver that floods the log must not keep us here.


class Line(NamedTuple):
    stamp: float  # seconds since boot
    age: float  # seconds
    text: str

    def __str__(self) -> str:
        """Spell the line as dmesg does."""
        return f"[{self.stamp:.6f}] {printable(self.text)}"


def parse(text: str, uptime: float) -> list[Line]:
    """Read the records of /dev/kmsg, oldest first. A record of several lines, whose breaks the kernel escapes, becomes one line."""
    records = RECORD.findall(text.replace(r"\x0a", " "))
    return [Line(int(micros) / 1e6, max(0, uptime - int(micros) / 1e6), words) for micros, words in records]


def read(host: Host) -> list[Line]:
    """Return the log. Empty where the caller may not read it, as is usual without root."""
    records = []
    with contextlib.suppress(OSError), open(os.open(host.path("/dev/kmsg"), os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as stream:
        for _count in range(MOST_READS):
            try:
                record = stream.read(8192)
            except BrokenPipeError:  # The record was overwritten meanwhile, and the next read goes on after it.
                continue
            if not record:
                break
            records.append(record)
    return parse(b"".join(records).decode("utf-8", "replace"), number_in(host.read("/proc/uptime")) or 0)
