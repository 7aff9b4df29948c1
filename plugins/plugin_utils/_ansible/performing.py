"""Executes any module of this collection, with the time, the files and the login that it needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._module import PROGRESS_INTERVAL
from ...module_utils._node.launcher import PYTHON_PLACEHOLDER
from ...module_utils._system.probing import GRACE, longest
from ...module_utils._types import VersionChanges
from .._payload import container_files, launcher_files
from . import logins
from .long_work import LONGEST_WORK, LongWorkAction, Pace

Options = Mapping[str, Any]

# The seconds of the modules that answer in one execution. _act asks Slurm four times at most, and Kubernetes seven times.
QUICK = {"_act": 4 * 30 + 7 * 10, "_cluster_lock": 10, "_cluster_records": 10, "_hub_info": 10, "_registry_ports": 10}
AROUND_THE_PULL = 600  # seconds for the engine's other commands, and for earlier work on the host to end
USUAL_SWITCH = 60  # seconds at most. Each question for its progress would send all the files again.
MOST_PROBES = 6  # the probe, its repeats that find what is to blame, the all-reduce, and the copies between cards


def _number(options: Options, name: str, default: int) -> int:
    """Read a number among a task's options. The module itself refuses what is not one."""
    text = str(options.get(name, ""))
    return int(text) if text.isdecimal() else default


def _seconds_for_one_execution(module: str, options: Options) -> int | None:
    """Return None for a module whose work is followed through several."""
    if module == "node_info":
        return _number(options, "detect_timeout", 60)
    if module == "_allreduce":
        return _number(options, "wait", 0)
    return QUICK.get(module)


def _pace_of_probe(options: Options) -> Pace:
    timeout = max(1, _number(options, "timeout", 300))
    queueing = _number(options, "slurm_wait", 600) if options.get("through") == "slurm" else 0
    each_run = int(longest(timeout, _number(options, "burn_in", 0), bool(options.get("load_neighbours"))))
    images = 1 + len(options.get("versions") or {})
    return Pace(timeout=timeout, total=images * MOST_PROBES * (each_run + GRACE + queueing), first_wait=images * timeout)


def _pace(module: str, options: Options) -> Pace:
    usual = Pace(max(1, _number(options, "progress_interval", PROGRESS_INTERVAL)), max(1, _number(options, "timeout", LONGEST_WORK)))
    if module == "image_verify":
        return _pace_of_probe(options)
    if module == "image_pull":
        return replace(usual, total=(_number(options, "retries", 3) + 1) * usual.timeout + AROUND_THE_PULL)
    if module == "image_activate":
        return replace(usual, first_wait=USUAL_SWITCH)
    return usual


def _supplies(module: str) -> Options:
    """Return the options that no task gives."""
    if module in ("image_verify", "_allreduce"):
        return {"files": container_files()}
    if module == "image_activate":
        return {"files": launcher_files(PYTHON_PLACEHOLDER)}
    if module in ("registry", "_replica"):
        return {"login_key": logins.key()}
    return {}


class PerformingAction(LongWorkAction):
    def _perform_once(self, module: str, options: Options, task_vars: dict[str, Any], pace: Pace | None) -> dict[str, Any]:
        options, seconds = {**options, **_supplies(module)}, _seconds_for_one_execution(module, options)
        if seconds is not None:
            return self.execute(module, options, task_vars, seconds)
        return self.follow(module, options, task_vars, pace or _pace(module, options), options.get("progress_dir"))

    def perform(self, module: str, options: Options, task_vars: dict[str, Any], pace: Pace | None = None) -> dict[str, Any]:
        """Execute a module to its end. A node whose state is of an earlier format first gets today's, together with pytorch-run."""
        result = self._perform_once(module, options, task_vars, pace)
        if result.get("problem", {}).get("code") == "launcher_outdated":
            no_changes: VersionChanges = {"switches": {}, "default": None, "declared": None}
            result = self._perform_once("image_activate", {"versions": no_changes}, task_vars, None)
            if not result.get("failed") and not result.get("unreachable"):
                result = {**self._perform_once(module, options, task_vars, pace), "changed": True}
        logins.take_from(result)
        result.pop("invocation", None)  # It may list every layer, or hold the text of the files.
        return result


class PublicAction(PerformingAction):
    """The whole action of a public module."""

    module = ""  # the short name

    def options(self, task_vars: dict[str, Any]) -> Options:
        options: Options = self._task.args
        return options

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return self.perform(self.module, self.options(task_vars or {}), task_vars or {})
