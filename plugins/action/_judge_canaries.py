# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Holds back the nodes whose canary did not approve the new image, and lets the others go on."""

from __future__ import annotations

from ..plugin_utils._fleet import orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import rollout
from ..plugin_utils._state.node import Node
from ..plugin_utils._state.run import Pins, Run


class Judged(Outcome, total=False):
    held: list[str]


def _hold_back(nodes: list[Node], pins: Pins) -> list[str]:
    """Stop the nodes of one version whose canary did not approve, and return their names."""
    objections = {node.name: rollout.objection(node) for node in nodes if node.canary}
    pins.canary_objected = any(objections.values())
    held = rollout.held_back(nodes, pins.moved)
    for node in nodes:
        if node.name in held and objections.get(node.name) == rollout.FAILED:  # It has problems of its own.
            node.stop()
        elif node.name in held:
            node.stop(held[node.name])
    return list(held)


class ActionModule(FleetStep):
    def step(self, run: Run) -> Judged:
        held = [host for version, nodes in run.by_version().items() for host in _hold_back(nodes, run.pins_of(version))]
        followers = [node for node in run.ready_versions() if not node.canary]
        orders.order_pulls(run, followers)
        orders.order_probes(run, followers)
        orders.assign_replicas(run)
        orders.expect_pulls(run)
        return {"held": list(dict.fromkeys(held))}
