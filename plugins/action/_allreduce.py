# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module _allreduce, with the probe's files."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.deadline import TimedAction, seconds_in
from ..plugin_utils._payload import container_files


class ActionModule(TimedAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = {**self._task.args, "files": container_files()}
        result = self.execute("_allreduce", arguments, task_vars or {}, seconds_in(arguments, "wait", 0))
        result.pop("invocation", None)  # It holds the text of the files.
        return result
