"""Finds the node whose link is slow, by all-reduces in pairs. All pure.

A pair is as slow as its slower node. So in the second round the slowest meet the fastest, and only the slow node stays slow.
The method is DLRover's (straggler-detection.md, among that project's design documents).
"""

from __future__ import annotations

import statistics
from collections.abc import Mapping

from .._settings.groups import NodeSettings
from .._state.suspicion import Comparison
from .rates import NETWORK
from .verdicts import FEWEST_PEERS, Norm

Met = Mapping[str, Mapping[str, float]]  # host -> each partner so far -> their rate; 0 if they failed


def rounds_for(count: int) -> int:
    """Of an odd number, one node rests in each round, and so a third round gives every node two partners."""
    if count < FEWEST_PEERS:
        return 0
    return 3 if count % 2 else 2


def _best(met: Met) -> dict[str, float]:
    return {host: max(partners.values()) for host, partners in met.items() if any(partners.values())}


def next_pairs(met: Met) -> list[tuple[str, str]]:
    """Pair the slowest node with the fastest that it has not met, and so on inwards."""
    best = _best(met)
    middle = statistics.mean(best.values()) if best else 0  # for a node that has rested so far
    waiting = sorted(met, key=lambda host: best.get(host, middle))
    if len(waiting) % 2:  # The fastest of those that have not rested yet does so now.
        waiting.remove(max(reversed(waiting), key=lambda host: len(met[host])))
    pairs = []
    while waiting:
        slowest = waiting.pop(0)
        partner = next((host for host in reversed(waiting) if host not in met[slowest]), waiting[-1])
        waiting.remove(partner)
        pairs.append((slowest, partner))
    return pairs


def slow_nodes(met: Met, settings: Mapping[str, NodeSettings]) -> dict[str, Comparison]:
    """Return the nodes that were slow with every partner, of which at least one was fast with another node."""
    best = _best(met)
    if len(best) < FEWEST_PEERS:
        return {}
    norm, found = Norm.of(list(best.values())), {}
    for host, rate in best.items():
        floor = norm.floor(NETWORK, settings[host])
        if rate < floor and any(best.get(partner, 0) >= floor for partner, together in met[host].items() if together):
            found[host] = Comparison("slow_link", floor, norm.median, "the median of the other nodes")
    return found
