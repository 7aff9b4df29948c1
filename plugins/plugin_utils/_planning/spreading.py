"""Decides how an image spreads: which replica fills which, and from where and when each node pulls. All pure."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Mapping, Sequence

from .._state.replica import LACKING, UNSEEN, WHOLE, Replica, Visit

SPARES = 2  # the replicas that a node tries after its own, before the first registry
LINK_BYTES = 1.25e9  # in a second, at the 10 Gbit/s that estimates assume
GOAL_SECONDS = 600


def next_visits(replicas: Collection[Replica], may_fill: bool) -> dict[str, Visit]:
    """Return what each replica does in the next round. Nothing means that the rounds are over.

    Every source fills one replica in a round, so their number doubles. The first registry is the last to be chosen.
    """
    visits = {each.host: Visit() for each in replicas if each.state == UNSEEN}
    if not may_fill:
        return visits
    visits.update({each.host: Visit(scrub=True) for each in replicas if each.state == WHOLE and each.is_suspect and not each.was_scrubbed})
    lacking = [each for each in replicas if each.state == LACKING]
    retrying = [each.host for each in lacking if each.has_failed_to_fill]
    sources: list[str | None] = [each.host for each in replicas if each.can_serve]
    if retrying:
        visits[retrying[0]] = Visit(fill=True)
    else:
        sources.append(None)
    for each, source in zip((each for each in lacking if not each.has_failed_to_fill), sources):
        visits[each.host] = Visit(fill=True, source=source)
    return visits


def choose_replicas(wishes: Mapping[str, str], serving: Sequence[str]) -> dict[str, list[str]]:
    """Return the replicas that each node tries, in order. wishes is node -> the one that it asks for, or nothing.

    A node that is a replica itself uses that. The rest go where the fewest are. The nodes of one replica get different
    spares, so that they do not all turn to the same one if it fails.
    """
    if not serving:
        return {host: [] for host in wishes}
    own = {host: wish or host for host, wish in wishes.items() if (wish or host) in serving}
    load = dict.fromkeys(serving, 0)
    for replica in own.values():
        load[replica] += 1
    for host in wishes:
        if host not in own:
            own[host] = min(load, key=load.__getitem__)
            load[own[host]] += 1

    chosen, turns = {}, collections.Counter[str]()
    for host in wishes:
        place = serving.index(own[host])
        others = [*serving[place + 1 :], *serving[:place]]
        spares = [others[(turns[own[host]] + number) % len(others)] for number in range(min(SPARES, len(others)))]
        chosen[host] = [own[host], *spares]
        turns[own[host]] += 1
    return chosen


def waves(sources: Mapping[str, str], limit: int) -> dict[str, int]:
    """Return each node's wave, from 1, so that no source has more than limit of them in one. 0 is no limit."""
    found, counts = {}, collections.Counter[str]()
    for host, source in sources.items():
        found[host] = 1 + counts[source] // limit if limit else 1
        counts[source] += 1
    return found


def copies_in_turn(nodes: int, replicas: int) -> int:
    """Return how many copies of an image must pass one after the other, before every node has it."""
    if not replicas:
        return nodes
    return replicas.bit_length() + math.ceil(nodes / replicas)


def seconds_needed(nodes: int, bytes_each: float, replicas: int) -> float:
    return copies_in_turn(nodes, replicas) * bytes_each / LINK_BYTES


def replicas_needed(nodes: int, bytes_each: float) -> int:
    """Return the fewest replicas that meet the goal, or else the fewest that come within a tenth of the best time."""
    times = [seconds_needed(nodes, bytes_each, replicas) for replicas in range(nodes + 1)]
    enough = max(GOAL_SECONDS, 1.1 * min(times))
    return next(replicas for replicas, seconds in enumerate(times) if seconds <= enough)
