# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses one node of each kind to try a new image, and has the others wait."""

from __future__ import annotations

from ..plugin_utils._fleet import orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import rollout
from ..plugin_utils._state.run import Run


class Chosen(Outcome, total=False):
    canaries: list[str]


class ActionModule(FleetStep):
    def step(self, run: Run) -> Chosen:
        canaries = rollout.choose_canaries(run.ready_versions())
        for version in canaries:
            version.canary = True
        for version in run.ready_versions():
            if not version.canary:
                version.to_pull = version.to_probe = False
        orders.assign_replicas(run)
        orders.expect_pulls(run)
        return {"canaries": list(dict.fromkeys(version.host.name for version in canaries))}
