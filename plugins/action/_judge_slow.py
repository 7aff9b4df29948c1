# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Accuses the devices that were slow in their second measurement too."""

from __future__ import annotations

from ..plugin_utils._fleet import results
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import verdicts
from ..plugin_utils._state.run import Run


class Judged(Outcome, total=False):
    slow: list[str]


class ActionModule(FleetStep):
    def step(self, run: Run) -> Judged:
        slow = []
        for node, outcome in self.results_of([node for node in run.ready_nodes() if node.to_probe_again], "measurements"):
            node.to_probe_again = []
            first, again = node.lead.result, results.probe_result(node.lead, outcome)
            if first and again:
                is_error = node.settings.slow_is_error
                found = verdicts.accuse(first["devices"], node.suspicions, again["devices"], is_error)
                found += verdicts.accuse_allreduce(first["allreduce"], node.suspicions, again["allreduce"], is_error)
                first["problems"] += again["problems"] + found
                slow += found
        return {**failed_if(slow), "slow": [each["message"] for each in slow]}
