# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the image that each node goes back to, from the nodes and the lock file alone."""

from __future__ import annotations

from ..plugin_utils._fleet import orders
from ..plugin_utils._fleet.builder import choose_builder
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning.rollback import plan_rollback
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class Planned(Outcome, total=False):
    returning: list[str]
    builder: str | None
    steps_before_report: list[str]


class ActionModule(FleetStep):
    def step(self, run: Run) -> Planned:
        run.take_lock()
        nodes = run.ready_nodes()
        returning, run.pins.entries = plan_rollback(nodes, lock_file.load(run.state.lock_file) or {})
        # They switch before the probe: the image was verified before, and busy devices must not hold up a rollback.
        for node in returning:
            node.to_switch = True
        orders.order_probes(run, run.ready_nodes())
        choose_builder(self, run)
        return {
            **failed_if([each for node in nodes for each in node.problems + node.plan.problems]),
            "returning": [node.name for node in returning],
            "builder": run.builder,
            "steps_before_report": ["publish"] if run.builder else [],
        }
