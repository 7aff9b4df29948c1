# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Executes the module accelerator_facts, with a Python that is new enough."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._ansible.executing import ModuleAction


class ActionModule(ModuleAction):
    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return self.execute_module("accelerator_facts", self._task.args, task_vars or {})
