# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the results of the all-reduce across nodes, names the ranks that did not join, and says how many rounds of pairs follow."""

from __future__ import annotations

from collections import defaultdict

from ..module_utils._health import network
from ..module_utils._problems import problem
from ..plugin_utils._fleet import ranks
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning.pairs import rounds_for
from ..plugin_utils._report.entries import hardware
from ..plugin_utils._state.host import Host
from ..plugin_utils._state.run import Run


class Judged(Outcome, total=False):
    rounds: list[int]


def _judge_transport(members: list[Host]) -> None:
    """Warn where NCCL fell back to TCP, although every member has RDMA. Gloo knows nothing else."""
    if not all(network.active(node.facts["accelerator"].get("ports", [])) for node in members):
        return
    for node in members:
        if node.network and node.network["library"] == "nccl" and "tcp" in (node.network.get("transport") or ""):
            node.add_problems(problem("rdma_unused", f"The all-reduce across nodes used {node.network['transport']}"))


def _alike(members: list[Host]) -> list[list[str]]:
    """Split a group by hardware, since only pairs of like nodes can be compared."""
    kinds = defaultdict(list)
    for node in members:
        if node.network:
            kinds[hardware(node.facts["accelerator"]), len(node.lead.deployment["spec"]["units"])].append(node.name)
    return list(kinds.values())


class ActionModule(FleetStep):
    def step(self, run: Run) -> Judged:
        groups = ranks.take(self, run)
        for members, passed in groups:
            for host, result in passed.items():
                run.nodes[host].network = {"nodes": len(members), **result}
            _judge_transport(members)
        run.pair_groups = [hosts for members, _passed in groups for hosts in _alike(members) if rounds_for(len(hosts))]
        rounds = max((rounds_for(len(hosts)) for hosts in run.pair_groups), default=0)
        problems = [each for members, _passed in groups for node in members for each in node.lead.problems]
        return {**failed_if(problems), "rounds": list(range(1, rounds + 1))}
