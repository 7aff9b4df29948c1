# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Holds back the nodes whose canary did not approve the new image, and lets the others go on."""

from __future__ import annotations

from ..plugin_utils._fleet import orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import rollout
from ..plugin_utils._state.run import Run


class Judged(Outcome, total=False):
    held: list[str]


class ActionModule(FleetStep):
    def step(self, run: Run) -> Judged:
        nodes = list(run.nodes.values())
        objections = {node.name: rollout.objection(node) for node in nodes if node.canary}
        run.canary_objected = any(objections.values())
        held = rollout.held_back(nodes, run.pins.moved)
        for host, why in held.items():
            if objections.get(host) == rollout.FAILED:  # It has problems of its own.
                run.nodes[host].stop()
            else:
                run.nodes[host].stop(why)

        followers = [node for node in run.ready_nodes() if not node.canary]
        orders.order_pulls(run, followers)
        orders.order_probes(run, followers)
        orders.expect_pulls(run)
        return {"held": list(held)}
