# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Hands each node that drains itself, labels itself or writes metrics what this run has found on it."""

from __future__ import annotations

from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import consequences
from ..plugin_utils._report import entries
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        proven = consequences.proven_images(run.nodes.values())
        for host, entry in entries.of_run(run).items():
            node = run.nodes.get(host)
            if node and consequences.wants_action(node) and entry["status"] != "unreachable":
                node.to_act_on = consequences.check_of(node, entry, proven)
        last_reports = run.state.last_reports(run.members)
        drained = {host for host, report in last_reports.items() if "drain_reason" in report}
        consequences.count_drains(run.nodes.values(), drained, len(run.members))
        return {}
