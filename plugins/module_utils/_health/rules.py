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


class LogRule(NamedTuple):
    pattern: str  # in a line that names the card
    code: str
    words: str
    source: str
    ended_by: str = ""  # a later line by which it is over


class Signs(NamedTuple):
    """How one vendor's cards show that they are sick. The rules of ANY_CARD apply besides."""

    in_signals: tuple[Rule, ...] = ()
    in_log: tuple[LogRule, ...] = ()
    of_switches: tuple[LogRule, ...] = ()  # for Vendor.judge_switches
    of_interest: str = NO_LINE  # the start of the log's lines that are judged, and kept as evidence
    driver_loaded: str = NO_LINE  # what the driver logs as it loads. Whatever it said before is over.


PEERS = "Our own: healthy cards differ too much for a fixed limit"

ANY_CARD = (
    Rule("link_width", below_peers(unless_at="slot_width"), "link_degraded", "its PCIe link is x{value}, and a like card's x{peer}", PEERS),
    Rule("pcie_replays", far_above_peers(1000), "link_degraded", "its PCIe link has had {value} replays, ten times like cards'", PEERS),
    Rule("power_limit", below_peers(unless_at="default_power_limit"), "power_capped",
         "its power limit is {value} W, and a like card's {peer} W", PEERS),
)  # fmt: skip
