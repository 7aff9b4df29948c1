# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module node_info, and gives up a host that does not answer."""

from __future__ import annotations

from ..plugin_utils._ansible.deadline import QuickAction, seconds_in


class ActionModule(QuickAction):
    module = "node_info"

    def seconds(self) -> int:
        return seconds_in(self._task.args, "detect_timeout", 60)
