"""Inside ansible-playbook: checks a module's arguments as the real module would, and lets its stub answer."""

import contextlib
import importlib
import json
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from ansible.errors import AnsibleConnectionFailure
from ansible.module_utils import basic
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.torchyard.cluster.plugins.module_utils._problems import Failure

from flow import bundle_stubs, hub_stubs, node_stubs, registry_stubs, world

COLLECTION = "torchyard.cluster."
STUBS = {**node_stubs.STUBS, **registry_stubs.STUBS, **hub_stubs.STUBS, **bundle_stubs.STUBS}
ALL_STUBS = {**STUBS, **bundle_stubs.BUILTIN_STUBS}
RULES = ("mutually_exclusive", "required_together", "required_one_of", "required_if", "required_by")
# Python's audit events. Every connection plugin, even the local one, needs a process or a socket.
PROCESS_EVENTS = ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system")
LOOKUP_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


@dataclass(frozen=True)
class Call:
    """What a stub gets."""

    world: world.World
    host: str
    params: dict
    check: bool
    is_local: bool  # whether it runs on the controller, and so sees the controller's files
    disks: Path  # has a folder for each host, for the files that real code writes there

    @property
    def name(self):
        return self.world.machines[self.host].alias_of or self.host

    @property
    def machine(self):
        return self.world.machines[self.name]

    @property
    def disk(self):
        return self.disks / self.name


class Declared(BaseException):
    """Ends a real module's main() as soon as it has said what it takes."""


def real_module(name):
    return importlib.import_module(f"ansible_collections.{COLLECTION}plugins.modules.{name}")


def declaration(name, arguments):
    """Return the keywords with which the real module makes its AnsibleModule, and the arguments as it loads them."""

    def declare(instance, argument_spec, **keywords):
        instance.argument_spec = argument_spec
        with mock.patch.object(basic, "_load_params", return_value=dict(arguments)):
            instance._load_params()
        raise Declared({"argument_spec": argument_spec, **keywords}, instance.params)

    try:
        with mock.patch.object(basic.AnsibleModule, "__init__", declare):
            real_module(name).main()
    except Declared as declared:
        return declared.args
    raise AssertionError(f"{name} made no AnsibleModule")


def validated(name, arguments):
    """Return what the real module declares, and the parameters that it would make of these arguments."""
    if name in bundle_stubs.BUILTIN_STUBS:
        return {"supports_check_mode": True}, arguments
    declared, loaded = declaration(name, arguments)
    rules = {rule: declared[rule] for rule in RULES if rule in declared}
    checked = ArgumentSpecValidator(declared["argument_spec"], **rules).validate(loaded)
    assert not checked.error_messages, f"The module refuses its arguments: {checked.error_messages}"
    return declared, checked.validated_parameters


def as_sent(value):
    """Return a value as a module would receive it. What JSON cannot carry is an error."""
    if isinstance(value, Mapping):
        return {as_sent(key): as_sent(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_sent(item) for item in value]
    return json.loads(json.dumps(value))


def answer(name, call):
    """Run a stub, and shape its failure as the modules do."""
    try:
        if name in call.machine.fails:
            raise Failure(*call.machine.fails[name])
        result = ALL_STUBS[name](call)
    except Failure as failure:
        result = {"problem": failure.problem}
    except world.Refusal as refusal:
        result = {"problem": Failure(*refusal.args).problem}
    if result.get("problem"):
        result.update(failed=True, msg=f"{result['problem']['message']}. {result['problem']['remedy']}")
    return as_sent({"changed": False, **result})


class StandIn:
    def __init__(self):
        folder, world_folder = Path(os.environ["FLOW_FOLDER"]), Path(os.environ["FLOW_WORLD"])
        self.folder, self.world_file, self.disks = folder, world_folder / "world.json", world_folder / "disks"
        self.group = os.getpid()
        assert os.getpgrp() == self.group, "A simulated kill ends this group, so the harness must have made it for this run alone"
        with world.opened(self.world_file, save=False) as cluster:
            self.may_be_killed = cluster.kill_in is not None
        self.events = open(folder / "events.jsonl", "ab", buffering=0)  # noqa: SIM115  (open until Ansible ends)

    def start(self):
        os.fsync = lambda _descriptor: None  # No file here need outlast a power cut.
        sys.addaudithook(self.audit)
        self.log("started")

    def log(self, event, **details):
        self.events.write(json.dumps({"event": event, **details}).encode() + b"\n")

    def audit(self, event, arguments):
        """Refuse to start a process, look up a name or reach the network. Log the files of the run that are replaced."""
        if event in PROCESS_EVENTS:
            self.log("misuse", why=f"Something tried to start {arguments[:2]}")
            raise PermissionError("A flow test starts no process")
        if event in LOOKUP_EVENTS or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
            raise PermissionError("A flow test has no network")
        if event == "os.rename" and Path(arguments[1]).is_relative_to(self.folder):
            others = (self.disks, self.folder / ".ansible/tmp")  # Ansible removes its own folder when the playbook ends.
            if not any(Path(arguments[1]).is_relative_to(folder) for folder in others):
                self.log("write", path=str(arguments[1]))

    def execute(self, action, module_name, module_args, task_vars):
        """Stand in for ActionBase._execute_module."""
        task = action._task
        full_name = module_name or task.resolved_action or task.action
        host = str(task.delegate_to or task_vars["inventory_hostname"])
        try:
            arguments = as_sent(task.args if module_args is None else module_args)
            is_local = action._connection.transport.rpartition(".")[2] == "local"
            return self._execute(task, host, full_name.removeprefix(COLLECTION), arguments, is_local)
        except AnsibleConnectionFailure:
            raise
        except Exception:  # A role may ignore a failed task, and the test must still hear of this.
            self.log("misuse", why=f"{full_name} on {host}, in the task {task.name!r}: {traceback.format_exc()}")
            raise

    def _execute(self, task, host, name, arguments, is_local):
        assert name in ALL_STUBS, f"There is no stub for {name}"
        declared, params = validated(name, arguments)
        check = bool(task.check_mode)
        with world.opened(self.world_file, save=False) as cluster:  # so that a kill leaves no half of a line in the log
            if self.group not in cluster.killed:
                self.log("call", host=host, module=name, arguments=arguments, check=check, become=bool(task.become))

        while cluster.machines[host].stalls_at == name and self._is_stalled(host, name):
            time.sleep(0.05)
        self._die_if_due()
        with world.opened(self.world_file, save=not check) as cluster:
            call = Call(cluster, host, params, check, is_local, self.disks)
            if call.machine.unreachable or call.machine.lost_at == name or self.group in cluster.killed:
                raise AnsibleConnectionFailure(f"ssh: connect to host {host} port 22: No route to host")
            if check and not declared.get("supports_check_mode"):
                return {"changed": False, "skipped": True, "msg": "remote module does not support check mode"}
            result = answer(name, call)
        self._die_if_due()
        return result

    def _die_if_due(self):
        if not self.may_be_killed:
            return
        with world.opened(self.world_file) as cluster:
            if cluster.kill_in is not None:
                cluster.kill_in -= 1
            if cluster.kill_in == 0:
                cluster.kill_in = None
                cluster.killed.append(self.group)
        if self.group in cluster.killed:
            with world.opened(self.world_file, save=False), contextlib.suppress(ProcessLookupError):  # so that none dies in mid-write
                os.killpg(self.group, signal.SIGKILL)
            os._exit(1)  # Newer workers have a session of their own.

    def _is_stalled(self, host, name):
        with world.opened(self.world_file, save=False) as cluster:
            return cluster.machines[host].stalls_at == name
