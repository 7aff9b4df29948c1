# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Fails a playbook that has no node to work on. Ansible would skip its play, and exit 0."""

from __future__ import annotations

from ansible.utils.display import Display

from ..plugin_utils._fleet.early_report import refuse
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetAction
from ..plugin_utils._settings import inventory


class ActionModule(FleetAction):
    def act(self) -> Outcome:
        nodes, groups = inventory.nodes(self.groups), ", ".join(inventory.node_groups(self.groups))
        reports = bool(self._task.args.get("reports"))
        if not nodes:
            advice = "Check the path after -i, and list the nodes in [pytorch_nodes]."
            return refuse(self, f"The inventory is empty: it has no host in {groups}. {advice}", reports)
        if not set(nodes) & set(self.variables["ansible_play_batch"]):
            return refuse(self, f"--limit leaves no node. The nodes are the hosts in {groups}.", reports)
        warning = inventory.fallback_warning(self.groups)
        if warning:
            Display().warning(warning)
        return {}
