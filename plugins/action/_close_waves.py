# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the results of the waves, so that a node whose pull has failed is not probed."""

from __future__ import annotations

from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        for node in run.nodes.values():
            node.wave = 0
        return {}
