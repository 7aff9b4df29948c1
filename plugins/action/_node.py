# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes a module on one host, with the options that the last fleet step has left for it in plugin_utils/_fleet/options.py."""

from __future__ import annotations

from ..plugin_utils._ansible.flow_action import FlowAction, run_folder
from ..plugin_utils._ansible.performing import Options
from ..plugin_utils._ansible.variables import settings_of
from ..plugin_utils._steps.each_host import carry_out


class ActionModule(FlowAction):
    def act(self) -> Options:
        host = str(self._task.delegate_to or self.variables["inventory_hostname"])
        settings = settings_of(self.variables, self._templar, self._loader)
        return carry_out(run_folder(), host, settings, self.call, **self._task.args)
