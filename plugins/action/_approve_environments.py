# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Accepts the environments that proved themselves. Nothing changes on a node: the hub's next release gives it its own."""

from __future__ import annotations

from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, skipped
from ..plugin_utils._planning import rollout
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        approved = [node for node in run.ready_nodes() if rollout.may_switch(node)]
        if run.check_mode or not approved:
            return skipped("No node has accepted an environment.")
        for node in approved:
            node.active = node.deployment
        return {}
