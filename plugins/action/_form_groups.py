# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Gives each node that asks for the all-reduce across nodes its group and rank."""

from __future__ import annotations

import secrets

from ..module_utils._problems import problem
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import allreduce_groups
from ..plugin_utils._state.node import Node, Rank
from ..plugin_utils._state.run import Run


class Formed(Outcome, total=False):
    groups: list[list[str]]


class ActionModule(FleetStep):
    def _give_ranks(self, members: list[Node]) -> None:
        """The first member is the meeting point, so its port and timeout hold for all."""
        first, job = members[0], secrets.token_hex(6)
        master = first.settings.network_address or self.host_variable(first.name, "ansible_host") or first.name
        for number, node in enumerate(members):
            node.rank = Rank(
                job,
                {"nodes": len(members), "node_rank": number, "master": master, "port": first.settings.network_port},
                first.settings.network_timeout,
            )

    def step(self, run: Run) -> Formed:
        groups = allreduce_groups.form(run.ready_nodes())
        for members in groups:
            if len(members) > 1:
                self._give_ranks(members)
            else:
                members[0].add_problems(problem("allreduce_untested", "No other working node in this run has the same image"))
        return {"groups": [[node.name for node in members] for members in groups]}
