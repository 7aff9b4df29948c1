"""Answers for any number of converged nodes, each like one node of a flow test's world. Nothing is saved, so each call costs the same."""

import copy
import os
from pathlib import Path

from ansible.plugins.action import ActionBase
from ansible.plugins.callback import CallbackBase
from flow import execution, world

MODEL = "model"


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "like_the_model"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self):
        super().__init__()
        folder = Path(os.environ["FLOW_WORLD"])
        with world.opened(folder / "world.json", save=False) as cluster:
            pass
        for name in execution.STUBS:
            execution.real_module(name)

        def execute_module(action, module_name=None, module_args=None, tmp=None, task_vars=None, **_options):
            host, name = str(action._task.delegate_to or task_vars["inventory_hostname"]), module_name.removeprefix(execution.COLLECTION)
            if host not in cluster.machines:
                cluster.machines[host] = copy.deepcopy(cluster.machines[MODEL])
                cluster.machines[host].membership["host"] = host
            _declared, params = execution.validated(name, execution.as_sent(module_args))
            return execution.answer(name, execution.Call(cluster, host, params, False, False, folder / "disks"))

        ActionBase._execute_module = execute_module
