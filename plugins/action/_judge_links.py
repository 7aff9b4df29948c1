# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Names the nodes whose all-reduce with another node is slow, against the other pairs or against their own past."""

from __future__ import annotations

from ..module_utils._types import Problem
from ..plugin_utils._fleet import ranks
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import pairs, rates, verdicts
from ..plugin_utils._report import entries
from ..plugin_utils._state.host import Host
from ..plugin_utils._state.run import Run
from ..plugin_utils._state.suspicion import Comparison


class Judged(Outcome, total=False):
    slow: list[str]


def _judge(run: Run, node: Host, against_pairs: Comparison | None) -> Problem | None:
    if not node.network:
        return None
    if any(node.partners.values()):
        node.network["pair_gbps"] = max(node.partners.values())
    measured = rates.between_nodes(entries.entry(node, now=""))
    if not measured:
        return None
    failed = (
        [against_pairs]
        if against_pairs
        else verdicts.failed_comparisons(measured, {}, run.state.history(node.name)["rates"], node.settings)
    )
    if not failed:
        return None
    node.network["slow"] = True
    how = f" at best, with {' and '.join(node.partners)}" if node.partners else ""
    found = verdicts.slow_problem("Its ", rates.NETWORK, measured.rate, failed[0], node.settings.slow_is_error, how)
    node.add_network_problems(found)
    return found


class ActionModule(FleetStep):
    def step(self, run: Run) -> Judged:
        ranks.take_pairs(self, run)
        against_pairs: dict[str, Comparison] = {}
        for hosts in run.pair_groups:
            nodes = [run.nodes[host] for host in hosts]
            against_pairs.update(
                pairs.slow_nodes({node.name: node.partners for node in nodes}, {node.name: node.settings for node in nodes})
            )
        judged = {node.name: _judge(run, node, against_pairs.get(node.name)) for node in run.nodes.values()}
        slow = {host: found for host, found in judged.items() if found}
        return {**failed_if(list(slow.values())), "slow": list(slow)}
