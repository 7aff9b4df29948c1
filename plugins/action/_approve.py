# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Decides which nodes may switch to their new image, and which pins the lock file gets."""

from __future__ import annotations

from ..plugin_utils._fleet import orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import rollout
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        for name, versions in run.by_version().items():
            approved = [version for version in versions if version.ready and version.image.digest and rollout.may_switch(version)]
            pins, locked = run.pins_of(name), lock_file.pins_of(run.lock, name)
            pins.entries = {**rollout.pins_to_keep(pins, approved), **rollout.superseded(locked, approved)}
            orders.order_switches(run, approved)
        for version in run.versions():
            version.add_problems(*rollout.left_behind(version))
        orders.order_retirements(run)
        return {}
