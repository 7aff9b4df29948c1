"""The action of a module that needs some of the collection's files on its host."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase


class FilesAction(ActionBase):
    """Executes a module with the task's arguments, and with the files in its option named files."""

    _supports_check_mode = True
    module = ""  # the short name

    def files(self) -> dict[str, str]:
        """Return name -> text of the files to send."""
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = {**self._task.args, "files": self.files()}
        result = self._execute_module(f"torchyard.cluster.{self.module}", arguments, task_vars=task_vars)
        result.pop("invocation", None)  # It holds the text of the files.
        return result
