# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the build of PyTorch that each node's conda environment or venv needs."""

from __future__ import annotations

from ..module_utils._problems import Failure
from ..plugin_utils._fleet.builder import choose_builder
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import environments
from ..plugin_utils._planning.choice import Choice
from ..plugin_utils._planning.plans import plan_with
from ..plugin_utils._settings.groups import HubSettings
from ..plugin_utils._state.node import Node, Plan, PlannedImage
from ..plugin_utils._state.run import Run


class Planned(Outcome, total=False):
    builder: str | None
    steps_before_report: list[str]


def _plan(node: Node, channels: list[str]) -> Plan:
    def choose(vendor: str) -> Choice:
        try:
            recipe = environments.recipe(node.facts, vendor, node.settings, channels)
        except Failure as failure:
            return Choice(problems=[failure.problem])
        return Choice(PlannedImage(recipe["name"], recipe["digest"], recipe["platform"], environment=recipe))

    return plan_with(node, choose)


class ActionModule(FleetStep):
    def step(self, run: Run) -> Planned:
        run.take_lock()
        for node in run.nodes.values():
            node.follow(_plan(node, self.settings.read(HubSettings).conda_channels))
            node.started_with = node.active = None  # The node's own deployment is an image. The hub knows its environment.
        choose_builder(self, run)
        return {
            **failed_if([each for node in run.nodes.values() if not node.ready for each in node.problems + node.plan.problems]),
            "builder": run.builder,
            "steps_before_report": ["publish"] if run.builder else [],
        }
