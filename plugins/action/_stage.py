# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs one stage of a flow. This is the only controller code that touches Ansible's internals."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._problems import Failure
from ..module_utils._system.diagnosis import last_words
from ..module_utils._system.numbers import Record
from ..plugin_utils._context import Context
from ..plugin_utils._settings import inventory
from ..plugin_utils._settings.reading import UNSET, Settings
from ..plugin_utils._stages.known import STAGES
from ..plugin_utils._state.history import Scratch


def plain(value: Any) -> Any:
    """Without Ansible's lazy containers, tags and vault wrappers."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if value is None or isinstance(value, (bool, int, float)):
        return value
    return "".join(iter(str(value)))


class ActionModule(ActionBase):
    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: Record | None = None) -> Record:
        super().run(tmp, task_vars)
        self._variables = variables = task_vars or {}
        self._carried: Record = {}
        arguments = dict(self._task.args)
        stage = STAGES[arguments.pop("name")]
        context = Context(
            host=str(variables["inventory_hostname"]),
            hosts=variables["ansible_play_batch"],
            groups=variables["groups"],
            inventory_sources=variables.get("ansible_inventory_sources", []),
            settings=Settings(self._setting),
            check=bool(self._task.check_mode),
            diff=bool(self._task.diff),
            scratch=Scratch(Path(constants.DEFAULT_LOCAL_TMP, "torchyard")),  # Ansible removes it when the run ends
            execute=self._execute,
            host_variable=self._host_variable,
            upload=self._upload,
            discard=self._discard,
            show=self._show,
            warn=Display().warning,
            forks=int(variables.get("ansible_forks", 0)),
            pipelining=lambda: self._is_local() or bool(self._is_pipelining_enabled("new")),
        )
        try:
            result = stage(context, **arguments)
        except Failure as failure:
            result = {"failed": True, "msg": f"{failure}. {failure.problem['remedy']}"}
        return {"changed": False, **self._carried, **result}

    def _host_variable(self, host: str, name: str) -> Any:
        return plain(self._variables["hostvars"][host].get(name))

    def _setting(self, name: str) -> Any:
        try:
            if name.startswith("pytorch_registry_") and self._task.run_once:
                # These are as likely to be set on the registry's host as for everybody.
                theirs = self._host_variable(inventory.mirror_host(self._variables["groups"]), name)
                if theirs is not None and theirs != self._host_variable(self._variables["inventory_hostname"], name):
                    return theirs
            return plain(self._templar.template(self._variables[name])) if name in self._variables else UNSET
        except AnsibleError as error:
            raise Failure("bad_setting", f"{name} cannot be evaluated: {error.message}") from error

    def _execute(self, module: str, /, **arguments: Any) -> Record:
        try:
            result = self._execute_module(f"torchyard.cluster.{module}", arguments, task_vars=self._variables)
        except AnsibleConnectionFailure as error:
            raise Failure("unreachable", last_words(error.message)) from error
        except AnsibleError as error:
            raise Failure("step_failed", last_words(error.message)) from error
        # The interpreter that was discovered travels in the facts. Without it, every task would look again.
        self._carried.update({key: result[key] for key in ("ansible_facts", "warnings", "deprecations") if result.get(key)})
        if result.get("problem"):
            raise Failure.of(plain(result["problem"]))
        if result.get("failed"):
            raise Failure(
                "step_failed", last_words("\n".join(str(result.get(key) or "") for key in ("msg", "module_stdout", "module_stderr")))
            )
        return {key: plain(value) for key, value in result.items() if key not in ("invocation", "warnings", "deprecations")}

    def _is_local(self) -> bool:
        return bool(self._connection.transport.rpartition(".")[2] == "local")

    def _upload(self, files: list[Path]) -> str:
        if self._is_local():
            return str(files[0].parent)
        try:
            self._remove_tmp_path(self._connection._shell.tmpdir)
            folder = self._make_tmp_path()
            for path in files:
                self._transfer_file(str(path), f"{folder}/{path.name}")
        except AnsibleError as error:
            remedy = "Check the connection, and that ansible_remote_tmp there has room for the bundle."
            raise Failure("step_failed", f"Copying the bundle to the mirror host: {last_words(error.message)}", remedy) from error
        self._connection._shell.tmpdir = None  # It is whole, and must outlast this task.
        return str(folder).rstrip("/")

    def _discard(self, folder: str) -> None:
        with contextlib.suppress(AnsibleError):
            self._remove_tmp_path(folder, force=True)

    @staticmethod
    def _show(text: str) -> None:
        """Straight to the terminal, since callbacks print results as quoted JSON. Not into output that is itself JSON."""
        if "json" not in str(constants.DEFAULT_STDOUT_CALLBACK):
            Display().display(text)
