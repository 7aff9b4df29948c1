# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the results of the all-reduce across nodes, and names the ranks that did not join."""

from __future__ import annotations

from collections import defaultdict

from ..module_utils._problems import Failure, problem
from ..module_utils._types import RankResult
from ..plugin_utils._fleet import results
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning.allreduce_groups import absentees
from ..plugin_utils._state.node import Node, Rank
from ..plugin_utils._state.run import Run


class RankOutcome(Outcome, total=False):
    result: RankResult | None


def _judge(members: list[Node], first: Rank, views: list[RankResult | None]) -> None:
    absent, place = absentees(views), first.place
    who = ", ".join(f"rank {number} ({members[number].name})" for number in absent)
    for number, (node, view) in enumerate(zip(members, views)):
        if view:
            node.add_problems(*view["problems"])
        if number in absent:
            where = f"{place['master']}:{place['port'] + 1} within {first.timeout} s"
            node.add_problems(problem("rank_missing", f"Rank {number} of {len(members)} did not join the all-reduce at {where}"))
        elif absent:
            node.add_problems(problem("allreduce_untested", f"The all-reduce across nodes did not start, for lack of {who}"))
        elif view and view["allreduce"]:
            node.network = {"nodes": len(members), **view["allreduce"]}


class ActionModule(FleetStep):
    def _view_of(self, node: Node) -> RankResult | None:
        """Return the node's result, which the task that started the all-reduce has if that ended at once."""
        outcome: RankOutcome = self.registered(node.name, "waited") or self.registered(node.name, "started") or RankOutcome()
        if not results.stops(node, outcome) and not outcome.get("result"):
            node.stop(Failure("allreduce_failed", "The all-reduce across nodes left no result").problem)
        return outcome.get("result")

    def step(self, run: Run) -> Outcome:
        groups: dict[str, list[Node]] = defaultdict(list)
        ranks: dict[str, Rank] = {}
        for node in run.nodes.values():
            if node.rank:
                groups[node.rank.job].append(node)
                ranks[node.rank.job], node.rank = node.rank, None
        for job, members in groups.items():
            _judge(members, ranks[job], [self._view_of(node) for node in members])
        return failed_if([each for members in groups.values() for node in members for each in node.problems])
