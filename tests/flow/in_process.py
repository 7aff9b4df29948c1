"""Takes a shipped playbook's steps without Ansible's executor: it reads their order from the YAML, and calls each one's function.

It knows only the keywords that the flows use, and no tags, batches or check mode. test_harness.py compares it with ansible-playbook.
"""

import collections
import functools
import re
from pathlib import Path
from types import SimpleNamespace

import yaml
from ansible.inventory.helpers import get_group_vars
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible_collections.torchyard.cluster.plugins.filter import _hosts
from ansible_collections.torchyard.cluster.plugins.plugin_utils._ansible.flow_action import FlowAction, run_folder
from ansible_collections.torchyard.cluster.plugins.plugin_utils._ansible.variables import plain
from ansible_collections.torchyard.cluster.plugins.plugin_utils._fleet import handout
from ansible_collections.torchyard.cluster.plugins.plugin_utils._fleet.play import Play
from ansible_collections.torchyard.cluster.plugins.plugin_utils._settings.reading import Settings
from ansible_collections.torchyard.cluster.plugins.plugin_utils._steps import each_host, taking
from jinja2 import Environment, StrictUndefined

CHECKOUT = Path(__file__).parents[2]
TASKS = CHECKOUT / "roles/pytorch/tasks"
JINJA = Environment(undefined=StrictUndefined)
JINJA.tests["match"] = lambda text, pattern: bool(re.match(pattern, text))
JINJA.filters["torchyard.cluster._hosts"] = _hosts.hosts


@functools.cache
def load(path):
    return yaml.load(path.read_text(), yaml.CSafeLoader)


@functools.cache
def compiled(expression):
    return JINJA.compile_expression(expression, undefined_to_none=False)


class Modules(FlowAction):
    """The real way from a step to a module, up to the connection."""

    def __init__(self, stand_in, task, variables, is_local):
        self.stand_in, self.variables, self.carried = stand_in, variables, {}
        self._task, self._connection = task, SimpleNamespace(transport="local" if is_local else "ssh")

    def execute(self, module, arguments, task_vars, seconds):
        return self.stand_in.execute(self, module, arguments, task_vars)


class Playbook:
    def __init__(self, stand_in, inventory_file, limit, extra_variables):
        self.stand_in, self.source, self.extra, self.loader = stand_in, inventory_file, extra_variables, DataLoader()
        self.inventory = InventoryManager(self.loader, sources=[inventory_file])
        self.inventory.subset(limit)
        self.groups = plain(self.inventory.get_groups_dict())
        self.hostvars = {name: self._of_host(self.inventory.get_host(name)) for name in (*self.groups["all"], "localhost")}
        self.counts = collections.defaultdict(collections.Counter)
        self.failed, self.pattern, self.batch = set(), "", []

    def _of_host(self, host):
        return plain({**get_group_vars({self.inventory.groups["all"], *host.get_groups()}), **host.vars, **self.extra})

    def run(self, path):
        """Return the exit status."""
        self._plays(path, {})
        print("\nPLAY RECAP")
        for host, counts in self.counts.items():
            print(f"{host} : changed={counts['changed']} failed={counts['failed']}")
        return 2 if self.failed else 0

    def _plays(self, path, given):
        for play in load(path):
            if "ansible.builtin.import_playbook" in play:
                self._plays(path.parent / play["ansible.builtin.import_playbook"], play.get("vars", {}))
            elif not self.failed:
                self.pattern = self._value(play["hosts"], "localhost", given)
                self.batch = [host.name for host in self.inventory.get_hosts(self.pattern)]
                self._tasks(play["tasks"], self.batch, given)

    def _variables(self, host, given):
        """given are the variables of the enclosing blocks, roles and loops."""
        of_play = dict.fromkeys(("ansible_play_batch", "ansible_play_hosts", "ansible_play_hosts_all"), self.batch)
        magic = {"groups": self.groups, "hostvars": self.hostvars, "ansible_forks": 50, "ansible_inventory_sources": [self.source]}
        defaults = load(TASKS.parent / "defaults/main.yml")
        return {**defaults, **self.hostvars[host], **given, **self.extra, **of_play, **magic, "inventory_hostname": host}

    def _evaluate(self, expression, host, given):
        variables = {"__pytorch_become": True, **self._variables(host, given)}
        if "__pytorch_run" in expression:
            variables["__pytorch_run"] = handout.for_run(run_folder())
        if "__pytorch_own" in expression:
            variables["__pytorch_own"] = handout.for_host(run_folder(), host)
        return compiled(expression)(variables)

    def _value(self, value, host, given):
        template = re.fullmatch(r"{{ (.*) }}", value) if isinstance(value, str) else None
        return self._evaluate(template[1], host, given) if template else value

    def _tasks(self, tasks, hosts, given):
        for task in tasks:
            alive = [host for host in hosts if host not in self.failed]
            if alive:
                own = {name: self._value(value, alive[0], given) for name, value in task.get("vars", {}).items()}
                self._task(task, alive, {**given, **own})

    def _task(self, task, hosts, given):
        if "block" in task:
            self._tasks(task["block"], hosts, given)
            for last in task.get("always", []):
                self._task(last, hosts, given)
        elif "ansible.builtin.import_role" in task:
            self._tasks(load(TASKS / f"{task['ansible.builtin.import_role'].get('tasks_from', 'main')}.yml"), hosts, given)
        elif "ansible.builtin.import_tasks" in task:
            self._tasks(load(TASKS / "flows" / task["ansible.builtin.import_tasks"]), hosts, given)
        else:
            self._single_task(task, hosts, given)

    def _single_task(self, task, hosts, given):
        print(f"\nTASK [{task['name']}] ")
        runs_once, included = self._value(task.get("run_once"), hosts[0], given), collections.defaultdict(list)
        for host in hosts[:1] if runs_once else hosts:
            for item in self._value(task.get("loop", [None]), host, given):
                with_item = {**given, task["loop_control"]["loop_var"]: item} if "loop" in task else given
                if not self._evaluate(task.get("when", "true"), host, with_item):
                    continue
                if "ansible.builtin.include_tasks" in task:
                    included[item].append(host)
                else:
                    self._note(task, host, self._act(task, host, with_item), hosts if runs_once else [host])
        for including in included.values():
            self._tasks(load(TASKS / task["ansible.builtin.include_tasks"]), including, given)

    def _note(self, task, host, outcome, affected):
        has_failed = outcome.get("failed") or outcome.get("unreachable")
        print(f"{'failure' if has_failed else 'ok'}: [{host}] {outcome.get('msg', '')}")
        self.counts[host]["changed"] += bool(outcome.get("changed"))
        if has_failed and not task.get("ignore_errors"):
            self.counts[host]["failed"] += 1
            self.failed.update(affected)

    def _act(self, task, host, given):
        [action] = [key for key in task if "." in key]
        if action == "ansible.builtin.set_fact":
            return {}
        options = {name: self._value(value, host, given) for name, value in (task[action] or {}).items()}
        if action == "ansible.builtin.fail":
            return {"failed": True, **options}

        variables, delegate = self._variables(host, given), self._value(task.get("delegate_to"), host, given)
        keywords = {"name": task["name"], "loop": task.get("loop"), "run_once": task.get("run_once"), "check_mode": False}
        become = self._value(task.get("become"), host, given)
        is_local = self.hostvars[delegate or host].get("ansible_connection") == "local"
        call = Modules(self.stand_in, SimpleNamespace(**keywords, delegate_to=delegate, become=become), variables, is_local).call
        if action == "torchyard.cluster._survey":
            return each_host.survey(run_folder(), host, Settings(variables.get, self.loader), call, **options)
        if action == "torchyard.cluster._node":
            return each_host.carry_out(run_folder(), delegate or host, Settings(variables.get, self.loader), call, **options)
        assert action == "torchyard.cluster._fleet", f"Only ansible-playbook can run {action}"
        play = Play(run_folder(), variables, variables.get, call, self.loader, hosts_without_limit=self._all_hosts)
        return taking.take(options.pop("step"), play, **options)

    def _all_hosts(self):
        return [host.name for host in self.inventory.get_hosts(self.pattern, ignore_limits=True)]
