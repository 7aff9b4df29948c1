"""The base of the fleet steps: the actions that run once for a batch, and decide for all of its nodes."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._problems import Failure, errors
from ...module_utils._system.diagnosis import last_words
from ...module_utils._types import Problem
from .._ansible.long_work import CARRIED_KEYS, LongWorkAction, Pace
from .._ansible.variables import OUT_OF_ORDER, evaluate, plain, plain_result, unevaluable
from .._settings import inventory
from .._settings.groups import TransferSettings
from .._settings.reading import Settings
from .._state.host import Host
from .._state.run import Run
from . import handout, results
from .results import Outcome

QUICK = 10  # seconds of work, for a module that is not followed


def nothing_to_do(why: str) -> Outcome:
    """Return the result of a step that has no work. It is not "skipped", which ansible-core 2.25 takes only from a task's condition."""
    return {"msg": why}


def failed_if(problems: list[Problem]) -> Outcome:
    """Return what makes a task print as failed, if any of these is an error. The report has all of them."""
    found = errors(problems)
    return {"failed": True, "msg": found[0]["message"]} if found else {}


class FleetAction(LongWorkAction):
    """Gives an action the play's variables and settings, and a way to run our modules on its host."""

    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        self.groups: inventory.Groups = self.variables["groups"]
        self.settings = Settings(self.setting_variable, self._loader)
        self._carried: dict[str, Any] = {}
        outcome = self.act()
        return {"changed": False, **self._carried, **outcome}

    def act(self) -> Outcome:
        raise NotImplementedError

    @property
    def is_check_mode(self) -> bool:
        return bool(self._task.check_mode)

    def host_variable(self, host: str, name: str) -> Any:
        return plain(self.variables["hostvars"][host].get(name))

    def play_keyword(self, name: str) -> str:
        return str(self._templar.template(getattr(self._task.get_play(), name)))

    def setting_variable(self, name: str) -> Any:
        if name.startswith("pytorch_registry_"):  # These are as likely to be set on the registry's host as for everybody.
            host = self.variables["inventory_hostname"]
            try:
                theirs = self.host_variable(inventory.mirror_host(self.groups), name)
                is_replica = host in inventory.replicas(self.groups)  # Its own values are for its own copy.
                if (theirs is not None or is_replica) and theirs != self.host_variable(host, name):
                    return theirs
            except AnsibleError as error:
                raise unevaluable(name, error) from None
        return evaluate(name, self.variables, self._templar)

    def registered(self, host: str, option: str) -> Any:
        """Return the result that a host has registered under the name in this option. None if its task did not run."""
        name = self._task.args.get(option)
        result = self.variables["hostvars"][host].get(name) if name else None
        return plain_result(result) if result and not result.get("skipped") else None

    def registered_by_delegate(self, option: str) -> dict[str, Any]:
        """Return host -> result, for a task that has run once, in a loop over the hosts to which it was delegated."""
        looped = self.registered(self.variables["inventory_hostname"], option) or {}
        return {each[each["ansible_loop_var"]]: each for each in looped.get("results", []) if not each.get("skipped")}

    def call(self, module: str, arguments: dict[str, Any], long: bool = False) -> Any:
        """Run one of our modules on the task's host, and return its result whether or not it failed."""
        try:
            if long:
                transfer = self.settings.read(TransferSettings)
                result = self.follow(module, arguments, self.variables, Pace(transfer.progress_interval, transfer.transfer_timeout))
            else:
                result = self.execute(module, arguments, self.variables, QUICK)
        except AnsibleConnectionFailure as error:
            raise Failure("unreachable", last_words(error.message)) from error
        except AnsibleError as error:
            raise Failure("step_failed", last_words(error.message)) from error
        # The interpreter that was discovered travels in the facts. Without it, every task would look again.
        self._carried.update({key: result[key] for key in CARRIED_KEYS if result.get(key)})
        return plain_result({key: value for key, value in result.items() if key not in CARRIED_KEYS})

    def require(self, module: str, arguments: dict[str, Any], long: bool = False) -> Any:
        """Run one of our modules, and return its result or raise its problem."""
        result = self.call(module, arguments, long)
        failure = results.failure_of(result)
        if failure:
            raise Failure.of(failure)
        return result


class FleetStep(FleetAction):
    """Loads the run, takes the node results that the task names, calls step(), and hands out the nodes' next orders.

    A Failure that escapes from step() refuses the run: later steps are skipped, and every host fails at the end.
    """

    runs_after_refusal = False

    def step(self, run: Run) -> Outcome:
        raise NotImplementedError

    def load(self) -> Run:
        folder = self._task.args.get("run")
        if not folder or not Path(folder).is_dir():
            raise AnsibleError(OUT_OF_ORDER)
        return Run.load(Path(folder))

    def act(self) -> Outcome:
        run = self.load()
        if run.refusal and not self.runs_after_refusal:
            return nothing_to_do("The run has been refused.")
        try:
            if run.has_lock and not run.refusal:
                run.take_lock()  # which renews it
            self._take_results(run)
            outcome = self.step(run)
        except Failure as failure:
            run.refuse(failure)
            outcome = failed_if([failure.problem])
        except Exception:  # The task ignores errors, so without this a fault of ours would let the run go on as if all were well.
            fault = Failure("step_failed", traceback.format_exc(limit=-3), "This is a fault in Torchyard. Please report it.")
            run.refuse(fault)
            outcome = failed_if([fault.problem])
        run.save()
        handout.hand_out(run)
        return outcome

    def results_of(self, nodes: list[Host], option: str) -> Iterator[tuple[Host, Any]]:
        """Yield those of the nodes whose task ran, each with its result."""
        for node in nodes if option in self._task.args else []:
            result = self.registered(node.name, option)
            if result is not None:
                yield node, result

    def _take_results(self, run: Run) -> None:
        """Only nodes with an open order are read, so a result from an earlier use of the role is never taken."""
        for node, result in self.results_of([node for node in run.ready_nodes() if node.lead.to_pull and not node.wave], "pulls"):
            results.take_pull(node.lead, result, run.closed_port)
        hosts = [node for node in run.nodes.values() if not node.is_left_out]
        for node, result in self.results_of([node for node in hosts if node.listed_pulls], "listed_pulls"):
            results.take_listed_pulls(node, result, run.closed_port)
        switching = [node for node in hosts if node.to_retire or node.switching]
        for node, result in self.results_of(switching, "switches"):
            results.take_switch(node, result, run.check_mode)
        for node, result in self.results_of([node for node in hosts if node.profile], "profiles"):
            results.take_profile(node, result)
        probing = [node for node in hosts if any(each.ready and each.to_probe for each in node.versions)]
        for node, result in self.results_of(probing, "probes"):
            results.take_probes(node, result)
        for option in ("actions", "drains"):  # A node that has been stopped acts too.
            for node, result in self.results_of([node for node in run.nodes.values() if node.to_act_on], option):
                results.take_action(node, result)
