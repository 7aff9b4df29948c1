"""Replaces the execution of modules in this ansible-playbook. Ansible forks its workers, so they inherit the change."""

import gc
import importlib
import os
import socket

from ansible.plugins.action import ActionBase
from ansible.plugins.callback import CallbackBase
from ansible.plugins.loader import action_loader
from ansible_collections.torchyard.cluster.plugins.plugin_utils._ansible import deadline
from flow import execution


def preload():
    """Import once what each of some sixty workers would import for itself, and spare them the garbage collector.

    Ansible's filters also run ldconfig when they are imported, which must happen before processes are forbidden.
    """
    for name in ("filter.core", "test.core", "connection.ssh"):
        importlib.import_module(f"ansible.plugins.{name}")
    for name in execution.STUBS:
        execution.real_module(name)
    gc.disable()


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "stub_modules"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self):
        super().__init__()
        stand_in = execution.StandIn()
        deadline.MARGIN = float(os.environ.get("FLOW_MARGIN", deadline.MARGIN))
        if "FLOW_HOSTNAME" in os.environ:
            socket.gethostname = lambda: os.environ["FLOW_HOSTNAME"]

        def execute_module(action, module_name=None, module_args=None, tmp=None, task_vars=None, **_options):
            return stand_in.execute(action, module_name, module_args, task_vars)

        def copy(action, tmp=None, task_vars=None):
            return stand_in.execute(action, None, None, task_vars)

        ActionBase._execute_module = execute_module
        action_loader.get("ansible.builtin.copy", class_only=True).run = copy  # Its own would send the file through the connection.
        if "mitogen" in os.environ.get("ANSIBLE_STRATEGY", ""):
            from ansible_mitogen.mixins import ActionModuleMixin

            ActionModuleMixin._execute_module = execute_module
        preload()
        stand_in.start()
