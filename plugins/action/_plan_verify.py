# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Plans a test of whatever each node runs now, and compares that with the lock file."""

from __future__ import annotations

from ..module_utils._problems import Failure
from ..plugin_utils._fleet import orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning.plans import plan_existing
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        try:
            locked = lock_file.load(run.state.lock_file) or {}
        except Failure as failure:  # The devices can be tested all the same.
            locked = {}
            run.problems.append(failure.problem)
        for node in run.nodes.values():
            node.follow(plan_existing(node, node.active, locked, node.facts["named"]))
        orders.order_probes(run, run.ready_nodes())
        return failed_if([*run.problems, *(each for node in run.nodes.values() if not node.ready for each in node.plan.problems)])
