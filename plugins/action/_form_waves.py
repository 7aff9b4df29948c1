# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Divides the nodes that are to pull into waves, in which no source has more of them than pytorch_pull_concurrency."""

from __future__ import annotations

import collections

from ..plugin_utils._fleet import orders, replicas
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import spreading
from ..plugin_utils._state.run import Run


class Formed(Outcome, total=False):
    waves: int


class ActionModule(FleetStep):
    def step(self, run: Run) -> Formed:
        replicas.take_complaints(run)  # of the canaries
        orders.assign_replicas(run)
        sources = {node.name: next(iter(node.replicas), "") for node in orders.pulling_hosts(run)}
        waves = spreading.waves(sources, self.settings.value("pull_concurrency"))
        sizes, forks = collections.Counter(waves.values()), int(self.variables.get("ansible_forks", 0))
        for host, wave in waves.items():
            run.nodes[host].wave, run.nodes[host].starts_ahead = wave, sizes[wave] > forks
        orders.expect_pulls(run)
        return {"waves": len(sizes)}
