# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module registry, gives it the address of its host if the task does not, and keeps its login for later tasks."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible import logins
from ..plugin_utils._ansible.addresses import address_of, own_address
from ..plugin_utils._ansible.long_work import LongWorkAction, Pace


class ActionModule(LongWorkAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables, arguments = task_vars or {}, dict(self._task.args)
        if not arguments.get("address") and arguments.get("state") != "absent":
            hostvars, peers = variables["hostvars"], variables["groups"]["all"]
            if self._connection.transport.endswith("local"):  # also by a play's keyword, which hostvars does not show
                arguments["address"] = own_address(hostvars, peers)
            else:
                host = str(self._task.delegate_to or variables["inventory_hostname"])
                arguments["address"] = address_of(host, hostvars, peers)
        result = self.follow("registry", {**arguments, "login_key": logins.key()}, variables, Pace())
        logins.take_from(result)
        return result
