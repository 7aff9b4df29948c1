# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Completes the state folder with each node's history and the hub's place, and lists what was adopted."""

from __future__ import annotations

from ..module_utils._hub import layout
from ..module_utils._system import fileio
from ..plugin_utils._fleet.closing import ClosingStep
from ..plugin_utils._fleet.remembering import remember
from ..plugin_utils._report import tables
from ..plugin_utils._settings import inventory
from ..plugin_utils._settings.groups import HubSettings
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class ActionModule(ClosingStep):
    def _remember_hub(self, run: Run) -> None:
        users = [node.name for node in run.nodes.values() if layout.PROFILE in node.facts["files"] or (node.active and node.lead.uses_hub)]
        if users:
            settings = self.settings.read(HubSettings)
            builder = inventory.builder(self.groups, settings.builder, users)
            fileio.write_users_file(run.state.hub_file, layout.text({"hub": settings.hub, "builder": builder}))

    def summarise(self, run: Run) -> list[str]:
        if run.check_mode:
            return [*tables.adopted(run), "", "Check mode: nothing was changed or written."]
        for host, node in run.nodes.items():
            if node.active or node.cluster:
                remember(run, host, None)
        self._remember_hub(run)
        closing = f"{run.state.lock_file} is that of the cluster {run.cluster}, at revision {lock_file.revision_of(run.lock)}."
        return [*tables.adopted(run), "", *run.notes, closing]
