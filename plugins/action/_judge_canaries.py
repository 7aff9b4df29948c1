# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Holds back the nodes whose canary did not approve the new image, and lets the others go on."""

from __future__ import annotations

from ..plugin_utils._fleet import orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import rollout
from ..plugin_utils._state.run import Pins, Run
from ..plugin_utils._state.version import Version


class Judged(Outcome, total=False):
    held: list[str]


def _hold_back(versions: list[Version], pins: Pins) -> list[str]:
    """Stop the nodes of one version whose canary did not approve, and return their names."""
    objections = {version: rollout.objection(version) for version in versions if version.canary}
    pins.canary_objected = any(objections.values())
    held = rollout.held_back(versions, pins.moved)
    for version, why in held.items():
        if objections.get(version) == rollout.FAILED:  # It has problems of its own.
            version.stop()
        else:
            version.stop(why)
    return [version.host.name for version in held]


class ActionModule(FleetStep):
    def step(self, run: Run) -> Judged:
        held = [host for name, versions in run.by_version().items() for host in _hold_back(versions, run.pins_of(name))]
        followers = [version for version in run.ready_versions() if not version.canary]
        orders.order_pulls(run, followers)
        orders.order_probes(run, followers)
        orders.assign_replicas(run)
        orders.expect_pulls(run)
        return {"held": list(dict.fromkeys(held))}
