"""Executes a module of this collection, with another Python than Ansible's if that one is too old."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils._module import failure_keys
from . import interpreters
from .interpreters import Pythons


def _may_not_have_started(result: Mapping[str, Any]) -> bool:
    """Tell whether a module failed without an answer of its own. Each release of Ansible words that differently."""
    return bool(result.get("failed")) and not {"problem", "problems", "invocation"} & result.keys()


class ModuleAction(ActionBase):
    _supports_check_mode = True

    def _execute_with(self, python: str | None, module: str, arguments: Mapping[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        variables = interpreters.with_python(task_vars, self._task.delegate_to, python)
        options = {"task_vars": variables, "wrap_async": bool(self._task.async_val)}
        result: dict[str, Any] = self._execute_module(f"torchyard.cluster.{module}", dict(arguments), **options)
        return result

    def _pythons(self) -> Pythons | None:
        """Ask the host's shell. None if it is not known which Python was tried, as under Mitogen."""
        used = (self._used_interpreter or "").removeprefix("#!").strip()
        if not used or " " in used:  # such as "/usr/bin/env python3", which is the admin's own arrangement
            return None
        answer = self._low_level_execute_command(interpreters.listing_command(used), sudoable=False)
        return interpreters.parse_listing(used, answer["stdout"])

    def execute_module(self, module: str, arguments: Mapping[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Execute a module. Only a host on which it does not start is asked for its Pythons, and only once in a run."""
        host = str(self._task.delegate_to or task_vars["inventory_hostname"])
        result = self._execute_with(interpreters.remembered(host), module, arguments, task_vars)
        pythons = self._pythons() if _may_not_have_started(result) else None
        if not pythons or pythons.used_is_fit:
            return result
        if not pythons.newest:
            return {"changed": False, "failed": True, **failure_keys(pythons.lack())}
        interpreters.remember(host, pythons.newest)
        return self._execute_with(pythons.newest, module, arguments, task_vars)
