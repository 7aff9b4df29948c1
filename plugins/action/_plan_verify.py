# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Plans a test of whatever each node runs now, and compares that with the lock file."""

from __future__ import annotations

from ..plugin_utils._fleet import cluster, orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import holds, scope, twins
from ..plugin_utils._planning.plans import plan_existing
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        cluster.look(self, run)  # Whatever is wrong with the lock file, the devices can be tested.
        for version in run.versions():
            locked = lock_file.pins_of(run.lock, version.name)
            holds.end_if_outdated(version, run.lock, locked)
            version.follow(plan_existing(version, version.active, locked, version.is_named))
            version.add_problems(*holds.warning(version))
            version.to_test_launcher = True
        for node in run.nodes.values():
            node.add_problems(*scope.drift(node))
        twins.notice(run)
        orders.order_probes(run, run.ready_versions())
        stopping = [each for version in run.versions() if not version.ready for each in version.plan.problems]
        return failed_if([*run.problems, *stopping])
