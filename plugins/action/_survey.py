# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks one host's settings, and surveys it."""

from __future__ import annotations

from ansible.utils.display import Display

from ..plugin_utils._ansible.flow_action import FlowAction, run_folder
from ..plugin_utils._ansible.performing import Options
from ..plugin_utils._ansible.preloading import preload
from ..plugin_utils._ansible.variables import settings_of
from ..plugin_utils._settings.spelling import spelling_warnings
from ..plugin_utils._steps.each_host import survey

preload()


class ActionModule(FlowAction):
    def _has_pipelining(self) -> bool:
        """Only ssh pays for the lack of it, and Mitogen replaces that."""
        is_plain_ssh = type(self._connection).__module__ == "ansible.plugins.connection.ssh"
        return not is_plain_ssh or bool(self._connection.get_option("pipelining"))

    def act(self) -> Options:
        for warning in spelling_warnings(self.variables):
            Display().warning(warning)
        settings = settings_of(self.variables, self._templar, self._loader)
        return survey(run_folder(), self.variables["inventory_hostname"], settings, self.call, self._has_pipelining(), **self._task.args)
