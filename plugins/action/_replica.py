# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module _replica with the order that _plan_replicas has left for the host."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..plugin_utils._ansible import logins
from ..plugin_utils._ansible.long_work import Pace
from ..plugin_utils._fleet import replicas
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetAction
from ..plugin_utils._settings.groups import SourceSettings, TransferSettings


class ActionModule(FleetAction):
    def heading(self, task_vars: dict[str, Any]) -> str:
        return f"{self._task.delegate_to}: "

    def act(self) -> Outcome:
        order = replicas.read_order(Path(self._task.args["run"]), str(self._task.delegate_to))
        sources, transfer = self.settings.read(SourceSettings), self.settings.read(TransferSettings)
        arguments = {**order, "retries": sources.retries, "timeout": transfer.transfer_timeout, "login_key": logins.key()}
        if sources.registry and not order["source"]:
            arguments["source"] = sources.registry.endpoint
        if self._task.args.get("only_start"):
            arguments["wait"] = 0
        result = self.follow("_replica", arguments, self.variables, Pace(transfer.progress_interval, transfer.transfer_timeout))
        logins.take_from(result)
        result.pop("invocation", None)  # It lists every layer.
        outcome: Outcome = {**result}  # type: ignore[typeddict-item]
        return outcome
