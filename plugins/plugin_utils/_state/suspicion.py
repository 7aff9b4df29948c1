"""A rate that was too low, and what it was compared with."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """A rate that a device is expected to reach."""

    code: str  # of the problem, if it stays below the floor
    floor: float
    expected: float
    basis: str  # where the expectation comes from, in words


@dataclass(frozen=True)
class Suspicion:
    """A rate that was too low once, and is to be measured again."""

    device: str  # or allreduce, for all of the node's together
    rate_name: str
    failed: list[Comparison]  # the most telling first
    pair: tuple[str, str] | None = None  # of a link: the source and the target
