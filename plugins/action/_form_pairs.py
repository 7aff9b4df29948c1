# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the rates of the last round of pairs, and forms the pairs of the next."""

from __future__ import annotations

from ..plugin_utils._fleet import ranks
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import pairs
from ..plugin_utils._state.run import Run


class Formed(Outcome, total=False):
    pairs: list[list[str]]


class ActionModule(FleetStep):
    def step(self, run: Run) -> Formed:
        ranks.take_pairs(self, run)
        formed = []
        for hosts in run.pair_groups:
            if int(self._task.args["round"]) <= pairs.rounds_for(len(hosts)):
                formed += pairs.next_pairs({host: run.nodes[host].partners for host in hosts if run.nodes[host].lead.ready})
        for pair in formed:
            ranks.give(self, [run.nodes[host] for host in pair])
        return {"pairs": [list(pair) for pair in formed]}
