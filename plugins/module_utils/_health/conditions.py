"""The conditions from which the health rules are made. Each takes a reading, and says whether it is a bad sign."""

from __future__ import annotations

import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

from .._types import Signals


class Reading(NamedTuple):
    """One signal of one card."""

    value: int | str
    card: Signals  # all of that card's signals
    peers: list[int]  # the same signal on the node's other cards of that model, where it is a number


Condition = Callable[[Reading], bool]


def says(pattern: str) -> Condition:
    """The text is one of these."""
    return lambda reading: bool(re.fullmatch(pattern, str(reading.value), re.IGNORECASE))


def unless_explained(condition: Condition, *reasons: str) -> Condition:
    """The condition holds, and for none of the signals that would say why."""

    def unexplained(reading: Reading) -> bool:
        return condition(reading) and not any(condition(reading._replace(value=reading.card.get(name, ""))) for name in reasons)

    return unexplained


def above(limit: int) -> Condition:
    return lambda reading: isinstance(reading.value, int) and reading.value > limit


def at_most(limit: int) -> Condition:
    return lambda reading: isinstance(reading.value, int) and reading.value <= limit


def reaches(limit_signal: str, otherwise: int) -> Condition:
    """The number has reached the limit that the card states in another signal, or this one if it states none."""

    def condition(reading: Reading) -> bool:
        limit = reading.card.get(limit_signal)
        return above((limit if isinstance(limit, int) and limit > 0 else otherwise) - 1)(reading)

    return condition


def below_peers(unless_at: str = "") -> Condition:
    """The number is below a peer's, and below what the signal unless_at gives as this card's normal.

    Zero counts only against most peers: cards that were never bridged have no links at all.
    """

    def condition(reading: Reading) -> bool:
        value, normal = reading.value, reading.card.get(unless_at)
        if not isinstance(value, int) or (isinstance(normal, int) and value >= normal):
            return False
        higher = sum(peer > value for peer in reading.peers)
        return higher > 0 if value else 2 * higher > len(reading.peers) + 1

    return condition


def far_above_peers(at_least: int) -> Condition:
    """The count is at least this, and ten times its peers'. Counts grow with uptime on healthy cards too."""
    return lambda reading: bool(reading.peers) and above(max(at_least - 1, int(10 * statistics.median(reading.peers))))(reading)
