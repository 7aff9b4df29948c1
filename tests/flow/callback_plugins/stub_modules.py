"""Replaces the execution of modules in this ansible-playbook. Ansible forks its workers, so they inherit the change."""

import os
import sys
from pathlib import Path

from ansible.plugins.action import ActionBase
from ansible.plugins.callback import CallbackBase
from flow import execution


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "stub_modules"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self):
        super().__init__()
        stand_in = execution.StandIn(Path(os.environ["FLOW_FOLDER"]))

        def execute_module(action, module_name=None, module_args=None, tmp=None, task_vars=None, **_options):
            return stand_in.execute(action, module_name, module_args, task_vars)

        ActionBase._execute_module = execute_module
        if "mitogen" in os.environ.get("ANSIBLE_STRATEGY", ""):
            from ansible_mitogen.mixins import ActionModuleMixin

            ActionModuleMixin._execute_module = execute_module
        sys.addaudithook(stand_in.audit)
        stand_in.log("started")
