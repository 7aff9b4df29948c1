# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module registry, and gives it the address of its host if the task does not."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.addresses import address_of, own_address
from ..plugin_utils._ansible.performing import Options, PublicAction


class ActionModule(PublicAction):
    module = "registry"

    def options(self, task_vars: dict[str, Any]) -> Options:
        options = dict(self._task.args)
        if not options.get("address") and options.get("state") != "absent":
            hostvars, peers = task_vars["hostvars"], task_vars["groups"]["all"]
            if self._connection.transport.endswith("local"):  # also by a play's keyword, which hostvars does not show
                options["address"] = own_address(hostvars, peers)
            else:
                options["address"] = address_of(str(self._task.delegate_to or task_vars["inventory_hostname"]), hostvars, peers)
        return options
