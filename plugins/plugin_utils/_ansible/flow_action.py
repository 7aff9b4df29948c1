"""What the three actions of the role pytorch share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError

from .long_work import CARRIED_KEYS, Pace
from .performing import Options, PerformingAction
from .variables import plain_result


def run_folder() -> Path:
    """Return where one use of the role keeps what it knows. That is private to this ansible-playbook, and goes when it ends."""
    return Path(constants.DEFAULT_LOCAL_TMP, "torchyard-run")


class FlowAction(PerformingAction):
    """Calls a plain function, and lets that execute modules on the task's host."""

    def act(self) -> Options:
        raise NotImplementedError

    def call(self, module: str, options: Options, pace: Pace | None = None) -> dict[str, Any]:
        """Execute a module, and return its result as plain data, whether or not it failed."""
        try:
            result = self.perform(module, options, self.variables, pace)
        except AnsibleConnectionFailure as error:
            result = {"unreachable": True, "msg": error.message}
        except AnsibleError as error:
            result = {"failed": True, "msg": error.message}
        self.carried.update({key: result.pop(key) for key in CARRIED_KEYS if result.get(key)})
        return plain_result(result)

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        self.carried: dict[str, Any] = {}
        outcome = self.act()
        return {"changed": False, **outcome, **self.carried}
