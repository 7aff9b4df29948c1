"""Gives nodes their places in an all-reduce across nodes, and takes what came of it."""

from __future__ import annotations

import secrets
from collections import defaultdict

from ...module_utils._problems import problem
from ...module_utils._types import Allreduce, RankResult
from .._planning.allreduce_groups import absentees
from .._state.host import Host, Rank
from .._state.run import Run
from . import modules, results
from .play import Play


def give(play: Play, members: list[Host]) -> None:
    """The first member is the meeting point, so its port and timeout hold for all."""
    first, job = members[0], secrets.token_hex(6)
    master = first.settings.network_address or play.host_variable(first.name, "ansible_host") or first.name
    for number, node in enumerate(members):
        node.rank = Rank(
            job,
            {"nodes": len(members), "node_rank": number, "master": master, "port": first.settings.network_port},
            first.settings.network_timeout,
        )


def _view_of(run: Run, node: Host) -> RankResult | None:
    outcome = results.one_of(run, modules.ALLREDUCE, node.name)
    if not results.stops(node.lead, outcome) and not outcome.get("result"):
        node.add_network_problems(problem("allreduce_failed", "The all-reduce across nodes left no result"))
        node.lead.stop()
    return outcome.get("result")


def _judge(members: list[Host], rank: Rank, views: list[RankResult | None]) -> dict[str, Allreduce]:
    """Give the members their problems, and return the results of those that have one, by host."""
    absent, place, passed = absentees(views), rank.place, {}
    who = ", ".join(f"rank {number} ({members[number].name})" for number in absent)
    for number, (node, view) in enumerate(zip(members, views)):
        if view:
            node.add_network_problems(*view["problems"])
        if number in absent:
            where = f"{place['master']}:{place['port'] + 1} within {rank.timeout} s"
            node.add_network_problems(problem("rank_missing", f"Rank {number} of {len(members)} did not join the all-reduce at {where}"))
        elif absent:
            node.add_problems(problem("allreduce_untested", f"The all-reduce across nodes did not start, for lack of {who}"))
        elif view and view["allreduce"]:
            passed[node.name] = view["allreduce"]
    return passed


def take(run: Run) -> list[tuple[list[Host], dict[str, Allreduce]]]:
    """Return the members of each all-reduce that has just run, with the results of those that passed."""
    groups: dict[str, list[tuple[Rank, Host]]] = defaultdict(list)
    for node in run.nodes.values():
        if node.rank:
            groups[node.rank.job].append((node.rank, node))
            node.rank = None
    taken = []
    for ranked in groups.values():
        members = [node for _rank, node in sorted(ranked, key=lambda pair: pair[0].place["node_rank"])]
        taken.append((members, _judge(members, ranked[0][0], [_view_of(run, node) for node in members])))
    return taken


def take_pairs(run: Run) -> None:
    """Note the rate of each pair that has just run: the lower of its two views, or 0 if it failed."""
    for (one, other), passed in take(run):
        rate = min(result["bus_gbps"] for result in passed.values()) if len(passed) == 2 else 0
        one.partners[other.name] = other.partners[one.name] = max(rate, one.partners.get(other.name, 0))
