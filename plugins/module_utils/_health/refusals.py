"""Finds in the kernel's log that a driver refused a card as it started, and why. All pure."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .._system.diagnosis import printable
from .._system.kernel_log import Line
from .rules import Start

# Source: drivers/base/dd.c in Linux, in its earlier and its present wording.
PROBE_FAILED = r"{driver}(: probe of \S+| \S+: probe with driver {driver}) failed with error"
REMEDY = "Power-cycle the node. If the driver refuses the card again, reseat it, and send the kernel's words to its vendor."
LONGEST_QUOTE = 300  # characters


class Refusal(NamedTuple):
    code: str
    words: str  # quote the kernel
    remedy: str
    lines: list[Line]  # all that tell of the trouble


def find(start: Start, driver: str, names: Sequence[str], log: list[Line]) -> Refusal | None:
    """Return the refusal of the card that has these names in the log, unless the driver has since been loaded again or taken it.

    Ask only of a card that is out of use: NVIDIA's driver tries again at every open, and logs no success.
    """
    begins, probe_failed = re.compile(start.begins), PROBE_FAILED.format(driver=driver)
    lines: list[Line] = []
    for line in log:
        is_own = any(name in line.text for name in names)
        if "]: segfault at " in line.text:  # It starts with a program's name, which any user can make look like a driver's.
            continue
        if begins.match(line.text) or (is_own and re.match(start.succeeded, line.text)):
            lines = []
        elif is_own and (re.match(start.of_interest, line.text) or re.match(probe_failed, line.text)):
            lines.append(line)

    giving_up = [line for line in lines if re.search(start.refused, line.text) or re.match(probe_failed, line.text)]
    if not giving_up:
        return None
    for cause in start.causes:
        reasons = [line for line in lines if re.search(cause.pattern, line.text)]
        if reasons:
            return Refusal(cause.code, _quoted([reasons[-1], giving_up[-1]]), cause.remedy or REMEDY, lines)
    return Refusal("device_lost", _quoted(lines[-3:]), REMEDY, lines)


def _quoted(lines: list[Line]) -> str:
    texts = dict.fromkeys(f'"{printable(line.text).strip()[:LONGEST_QUOTE]}"' for line in lines)
    return f"The kernel logged {' and '.join(texts)}"
