"""Runs playbooks many times for the price of one start.

This process imports Ansible and the collection once, and forks for each line of JSON on its input. The fork calls the steps' functions
through in_process.py. Or it runs Ansible's own command line, strategy and task executor, but executes each task itself, in place of a
worker. Either way hosts take turns, so it is of no use for a test of hosts or runs that overlap.
"""

import copy
import gc
import glob
import importlib
import json
import marshal
import os
import pickle
import pkgutil
import select
import signal
import sys
import tempfile
import traceback
import types
from pathlib import Path

import jinja2
import yaml
from ansible import cli, constants
from ansible._internal._task import TaskContext
from ansible._internal._templating._jinja_bits import _TemplateCompileContext
from ansible.cli.playbook import PlaybookCLI
from ansible.executor.process.worker import WorkerProcess
from ansible.executor.task_executor import TaskExecutor
from ansible.executor.task_result import _RawTaskResult
from ansible.parsing.dataloader import DataLoader
from ansible.plugins import loader

ACTIONS = "ansible_collections.torchyard.cluster.plugins.action"
CHECKOUT = Path(__file__).parents[2]
PLUGINS = {
    "action": ["ansible.builtin.copy"],
    "become": ["sudo"],
    "cache": ["memory"],
    "inventory": ["auto", "host_list", "script", "yaml"],
    "lookup": ["ansible.builtin.config", "ansible.builtin.file"],
    "shell": ["sh"],
    "strategy": ["linear"],
}


def execute_here(worker):
    """Stand in for WorkerProcess.start. The executor changes its task, so it gets a copy, as it would in a worker."""
    task = worker._task.copy(exclude_parent=True)
    task._parent = worker._task._parent
    host, results = worker._host, worker._final_q
    given = (dict(worker._task_vars), worker._play_context, worker._loader, worker._shared_loader_obj)
    with TaskContext(task):
        result = TaskExecutor(host, task, *given, results, worker._variable_manager).run()
        results.send_task_result(_RawTaskResult(host=host, task=task, return_data=result, task_fields=task.dump_attrs()))


class Memory:
    """Results that every run would work out again. A run writes down those that are new, and the server reads them for the next."""

    def __init__(self, folder):
        self.known, self.path = {}, Path(folder, "results.pickle")

    def recall(self, key, work_out):
        if key not in self.known:
            self.known[key] = work_out()
            with open(self.path, "ab", buffering=0) as stream:
                stream.write(pickle.dumps((key, self.known[key])))
        return self.known[key]

    def learn(self):
        with open(self.path, "a+b") as stream:
            stream.seek(0)
            while stream.peek(1):
                key, result = pickle.load(stream)
                self.known[key] = result
            stream.truncate(0)


def remember_templates(memory):
    compile_afresh = jinja2.Environment.compile

    def compile_once(environment, source, *arguments):
        if environment.overlayed:  # It may have another syntax.
            return compile_afresh(environment, source, *arguments)
        key = (type(environment).__name__, repr(source), repr(arguments), repr(_TemplateCompileContext.current(optional=True)))
        return marshal.loads(memory.recall(key, lambda: marshal.dumps(compile_afresh(environment, source, *arguments))))

    jinja2.Environment.compile = compile_once


def remember_yaml_files(memory):
    load_afresh = DataLoader.load_from_file

    def load_once(data_loader, file_name, **options):
        if not file_name.endswith(".yml") or not Path(file_name).is_relative_to(CHECKOUT):
            return load_afresh(data_loader, file_name, **options)
        return pickle.loads(memory.recall((file_name, repr(options)), lambda: pickle.dumps(load_afresh(data_loader, file_name, **options))))

    DataLoader.load_from_file = load_once


def remember_plugin_listings(memory):
    """Ansible lists its folders of plugins several times for each task."""

    def list_once(pattern):
        return list(memory.recall(("glob", str(pattern)), lambda: glob.glob(pattern)))

    loader.glob = types.SimpleNamespace(glob=list_once, iglob=list_once)


def remember_documentation(memory):
    """A plugin's options are in its documentation, which Ansible parses when it first loads the plugin."""
    parse_afresh = yaml.load

    def parse_once(text, **options):
        return copy.deepcopy(memory.recall(str(text), lambda: parse_afresh(text, **options)))

    loader.yaml = types.SimpleNamespace(load=parse_once)


def preload():
    loader.init_plugin_loader()
    cli.init_plugin_loader = lambda _paths: None  # It may be called only once.
    for action in pkgutil.iter_modules(importlib.import_module(ACTIONS).__path__):
        importlib.import_module(f"{ACTIONS}.{action.name}")
    for kind, names in PLUGINS.items():
        for name in names:
            getattr(loader, f"{kind}_loader").get(name, class_only=True)
    for kind in ("callback", "connection", "vars"):  # Every run goes through all of these.
        list(getattr(loader, f"{kind}_loader").all(class_only=True))
    importlib.import_module("flow.callback_plugins.stub_modules").preload()
    in_process = importlib.import_module("flow.in_process")
    for path in (CHECKOUT / "roles/pytorch").glob("*/**/*.yml"):
        in_process.load(path)


def call_steps(path, **inputs):
    from flow import execution, in_process  # They import the collection, which only Ansible's loader finds.

    stand_in = execution.StandIn()
    stand_in.start()
    return in_process.Playbook(stand_in, **inputs).run(Path(path))


def run_playbook(request):
    """Become the process that the request describes. Returns its exit status."""
    os.setpgrp()
    os.chdir(request["folder"])
    os.environ.update(request["environment"])
    tempfile.tempdir = None
    os.makedirs(".ansible/tmp", exist_ok=True)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(request["output"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.argv = request["argv"]
    with tempfile.TemporaryDirectory(dir=os.path.abspath(".ansible/tmp")) as constants.DEFAULT_LOCAL_TMP:
        if request["in_process"]:
            return call_steps(**request["in_process"])
        try:
            PlaybookCLI.cli_executor(sys.argv)
        except SystemExit as ended:
            return ended.code


def wait_for(child, seconds):
    """Return a child's exit status, or None if it ran out of time."""
    handle = os.pidfd_open(child)
    has_ended = bool(select.select([handle], [], [], seconds)[0])
    os.close(handle)
    if not has_ended:
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if has_ended else None


def main():
    gc.disable()
    preload()
    memory = Memory(os.getcwd())
    remember_templates(memory)
    remember_yaml_files(memory)
    remember_plugin_listings(memory)
    remember_documentation(memory)
    WorkerProcess.start = execute_here
    constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.0005
    for line in sys.stdin:
        request = json.loads(line)
        child = os.fork()
        if not child:
            try:
                os._exit(run_playbook(request))
            except BaseException:
                traceback.print_exc()
                os._exit(250)
        print(json.dumps(wait_for(child, request["time_limit"])), flush=True)
        memory.learn()


if __name__ == "__main__":
    main()
