"""The form of the signs of a sick card, and those that any card can show. Each vendor lists its own.

A rule's code gives its severity: see _problem_table.py. An error makes the card unusable, and is kept for what the
driver itself calls lost, failed or due for a reset. docs/reference/health.md is written from the rules.
"""

from __future__ import annotations

from typing import NamedTuple

from .conditions import Condition, below_peers, far_above_peers

NO_LINE = r"(?!)"


class Rule(NamedTuple):
    signal: str  # a key of Card.signals
    condition: Condition
    code: str
    words: str  # {value} is the reading, and {peer} the highest of its peers'
    source: str
    remedy: str = ""  # in place of the code's usual one


class LogRule(NamedTuple):
    pattern: str  # in a line that names the card
    code: str
    words: str  # {value} is the pattern's first group
    source: str
    ended_by: str = ""  # a later line by which it is over
    remedy: str = ""
    follows: tuple[str, ...] = ()  # the codes of the faults after which the driver logs this too, besides those of PART_OF


class Start(NamedTuple):
    """What a vendor's driver logs as it takes a card into use. The kernel's own "probe failed" counts besides."""

    begins: str = NO_LINE  # what it logs as it loads, before it tries any card
    of_interest: str = NO_LINE  # the start of the lines that tell of trouble
    refused: str = NO_LINE  # in one of those by which it gives a card up
    succeeded: str = NO_LINE  # the start of a line by which it has taken a card after all
    causes: tuple[LogRule, ...] = ()  # the reasons that it may give. The first that fits decides.


class Signs(NamedTuple):
    """How one vendor's cards show that they are sick. The rules of ANY_CARD apply besides."""

    in_signals: tuple[Rule, ...] = ()
    in_log: tuple[LogRule, ...] = ()
    of_switches: tuple[LogRule, ...] = ()  # for Vendor.judge_switches
    of_interest: str = NO_LINE  # the start of the log's lines that are judged, and kept as evidence
    driver_loaded: str = NO_LINE  # what the driver logs as it loads. Whatever it said before is over.
    start: Start = Start()


# One cause has one problem. A code -> the codes of which it is a part on a card that has both, the gravest first.
PART_OF = {
    "reset_needed": ("device_lost", "memory_failed"),
    "ecc_errors": ("memory_failed", "reset_needed"),
    "driver_errors": ("device_lost", "memory_failed", "reset_needed"),
    "link_degraded": ("device_lost",),
    "device_hot": ("device_throttled",),
}

PEERS = "Our own: healthy cards differ too much for a fixed limit"

ANY_CARD = (
    Rule("link_width", below_peers(unless_at="slot_width"), "link_degraded", "its PCIe link is x{value}, and a like card's x{peer}", PEERS),
    Rule("pcie_replays", far_above_peers(1000), "link_degraded", "its PCIe link has had {value} replays, ten times like cards'", PEERS),
    Rule("power_limit", below_peers(unless_at="default_power_limit"), "power_capped",
         "its power limit is {value} W, and a like card's {peer} W", PEERS),
)  # fmt: skip
