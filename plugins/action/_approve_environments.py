# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Accepts the environments that proved themselves. The hub's next release gives each node its own.

A node also records those that have a name, if the run has root there.
"""

from __future__ import annotations

from ..plugin_utils._fleet import environment_locks, orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, nothing_to_do
from ..plugin_utils._planning import rollout
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        approved = [version for version in run.ready_versions() if rollout.may_switch(version)]
        recording = [version for version in approved if version.name and version.facts["standing"]["is_root"]]
        orders.order_switches(run, recording)
        orders.order_retirements(run)
        for version in run.versions():
            version.add_problems(*rollout.left_behind(version))
        if run.check_mode or not approved:
            return nothing_to_do("No node has accepted an environment.")
        for version in approved:
            if not version.to_switch:
                version.active = version.deployment
        return {"changed": environment_locks.move(run, approved)}
