"""What a step knows of the Ansible play in which it runs, and its way to the task's host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from ...module_utils._problems import Failure
from .._ansible.addresses import HostVars
from .._ansible.long_work import Pace
from .._ansible.variables import Variables, plain, unevaluable
from .._planning.batches import Batch
from .._settings import inventory
from .._settings.groups import TransferSettings
from .._settings.reading import Settings
from .modules import Module, Result
from .outcomes import failure_of

# Executes the module of that name, and returns its result whether or not it failed. Without a pace, the module's options give it.
Execute = Callable[[str, Mapping[str, Any], Pace | None], Any]


def pace_of_transfers(settings: Settings) -> Pace:
    transfer = settings.read(TransferSettings)
    return Pace(transfer.progress_interval, transfer.transfer_timeout)


@dataclass
class Play:
    """The action _fleet fills it in. A test can make one up."""

    folder: Path  # the run's
    variables: Variables  # the task's, with their templates
    evaluate: Callable[[str], Any]  # gives the value of one of them
    execute: Execute
    loader: DataLoader | None = None
    keyword: Callable[[str], str] = lambda _name: ""  # gives one of the play's, such as its strategy
    hosts_without_limit: Callable[[], list[str]] = list
    check_mode: bool = False
    shows_diff: bool = False
    tags: Collection[str] = ()  # the task's
    is_on_controller: bool = False  # whether the task's host is this machine

    @property
    def host(self) -> str:
        """The first of the hosts that take part, whose variables the task has."""
        return str(self.variables["inventory_hostname"])

    @property
    def groups(self) -> inventory.Groups:
        groups: inventory.Groups = self.variables["groups"]
        return groups

    @property
    def hostvars(self) -> HostVars:
        hostvars: HostVars = self.variables["hostvars"]
        return hostvars

    @property
    def forks(self) -> int:
        return int(self.variables.get("ansible_forks", 0))

    @functools.cached_property
    def batch(self) -> Batch:
        hosts, in_play = list(self.variables["ansible_play_batch"]), list(self.variables["ansible_play_hosts_all"])
        if self.keyword("order") == "shuffle":  # Ansible lists the hosts in a new order each time, so any batch may be the last.
            return Batch(hosts, hosts, [])
        alive = set(self.variables["ansible_play_hosts"])
        return Batch(hosts, in_play, [host for host in in_play[in_play.index(hosts[-1]) + 1 :] if host in alive])

    @functools.cached_property
    def settings(self) -> Settings:
        return Settings(self.setting_variable, self.loader)

    def host_variable(self, host: str, name: str) -> Any:
        return plain(self.hostvars[host].get(name))

    def setting_variable(self, name: str) -> Any:
        if name.startswith("pytorch_registry_"):  # These are as likely to be set on the registry's host as for everybody.
            try:
                theirs = self.host_variable(inventory.mirror_host(self.groups), name)
                is_replica = self.host in inventory.replicas(self.groups)  # Its own values are for its own copy.
                if (theirs is not None or is_replica) and theirs != self.host_variable(self.host, name):
                    return theirs
            except AnsibleError as error:
                raise unevaluable(name, error) from None
        return self.evaluate(name)

    def call(self, module: Module[Result], options: Mapping[str, object]) -> Result:
        """Execute a module on the task's host, and return its result whether or not it failed."""
        result: Result = self.execute(module.name, options, pace_of_transfers(self.settings))
        return result

    def require(self, module: Module[Result], options: Mapping[str, object]) -> Result:
        """Do the same, but raise the problem of a module that fails."""
        answer = self.execute(module.name, options, pace_of_transfers(self.settings))
        failure = failure_of(answer)
        if failure:
            raise Failure.of(failure)
        result: Result = answer
        return result
