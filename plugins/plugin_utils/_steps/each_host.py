"""What each host does in a task of its own: its survey, and the orders that the fleet's steps leave for it."""

from __future__ import annotations

import contextlib
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils._module import failure_keys
from ...module_utils._problems import Failure
from ...module_utils._types import Problem
from .._fleet import handout, modules
from .._fleet.gathering import CheckedSettings
from .._fleet.modules import Outcome, Survey
from .._fleet.options import Order
from .._fleet.outcomes import failure_of, summarised, together
from .._fleet.play import Execute, pace_of_transfers
from .._settings.groups import NodeSettings
from .._settings.reading import Settings
from .._state.history import file_name


def _same_names(*names: str) -> dict[str, str]:
    return {name: name for name in names}


OF_ENGINE = _same_names("engine", "containerd_namespace", "containerd_address", "apptainer_program", "hub")
OF_HARDWARE = _same_names("vendor", "ignore_devices", "detect_timeout")
OF_LAUNCH = _same_names("require_accelerator", "ignore_checks", "launch_flags", "shm_size", "engine_args", "apptainer_args")
OF_TRANSFER = {"retries": "retries", "timeout": "transfer_timeout"}
OF_PROBE = {"level": "verify_level", "timeout": "verify_timeout", "user": "verify_user", "through": "verify_through"}
# The options that each module gets from its host's settings, as option -> setting. An order wins over them.
FROM_SETTINGS = {
    modules.NODE_INFO.name: {**OF_ENGINE, **OF_HARDWARE},
    modules.IMAGE_PULL.name: {**OF_ENGINE, **OF_TRANSFER, **_same_names("progress_interval")},
    modules.IMAGE_VERIFY.name: {**OF_ENGINE, **OF_HARDWARE, **OF_LAUNCH, **OF_PROBE, **_same_names("slurm_wait", "slurm_args")},
    modules.ALLREDUCE.name: {"user": "verify_user"},
    modules.REPLICA.name: OF_TRANSFER,
}
# The option that an order leaves empty if it means the site's own registry. That has a login, which no order may hold.
SITE_REGISTRY_OPTION = {modules.IMAGE_PULL.name: "registry", modules.REPLICA.name: "source"}


@dataclass
class Surveyed:
    """What a host leaves for the step that begins the run."""

    checked: CheckedSettings | None = None
    survey: Survey | None = None
    problem: Problem | None = None  # why it lacks one of those
    fails_on_error: bool = True


def _options(module: str, settings: Settings, order: Order) -> Order:
    options = {**{option: settings.value(name) for option, name in FROM_SETTINGS.get(module, {}).items()}, **order}
    if module in SITE_REGISTRY_OPTION and not order[SITE_REGISTRY_OPTION[module]]:
        options[SITE_REGISTRY_OPTION[module]] = settings.value("registry").endpoint
    return options


def _checked(settings: Settings, has_pipelining: bool) -> CheckedSettings:
    settings.check_all()
    versions, default = settings.versions(), settings.value("default_version")
    return CheckedSettings(settings.read(NodeSettings), versions, default, settings.run_wide_fingerprints(), has_pipelining)


def _visit(settings: Settings, execute: Execute, checked: CheckedSettings, engine: str, installs: bool) -> Survey:
    """Survey the node. With installs, it then gets what it lacks and its settings ask for, and is surveyed again."""
    other_engines = sorted({version.engine for version in checked.versions.values() if version.engine})
    options = _options(modules.NODE_INFO.name, settings, {"engine": engine, "other_engines": other_engines})
    found: Survey = execute(modules.NODE_INFO.name, options, None)
    if installs and "accelerator" in found:
        wanted = {
            "install_toolkit": found["lacks_toolkit"] and settings.value("install_nvidia_toolkit"),
            "install_pigz": found["lacks_pigz"] and settings.value("install_pigz"),
        }
        if any(wanted.values()):
            found = execute(modules.PREPARE_NODE.name, {**options, **wanted}, None)
    return found


def _survey_file(folder: Path, host: str) -> Path:
    return folder / "surveys" / file_name(host)


def _shown(surveyed: Surveyed, outcome: Outcome) -> Outcome:
    """Return the task's result. The survey is large, and Ansible would keep a copy of it for each host."""
    without_engine = surveyed.survey["problems"] if surveyed.survey and not surveyed.survey["engine"] else []
    problem = surveyed.problem or failure_of(outcome) or next(iter(without_engine), None)
    if problem is None:
        return {"changed": outcome.get("changed", False)}
    failure = failure_keys(problem)
    return {**failure, "unreachable": True} if outcome.get("unreachable") else {**failure, "failed": True}


def survey(
    folder: Path,
    host: str,
    settings: Settings,
    execute: Execute,
    has_pipelining: bool = True,
    visits: bool = True,
    installs: bool = False,
    engine_setting: str = "engine",
) -> Outcome:
    """Check a host's settings, survey it, and leave both in the run's folder."""
    surveyed = Surveyed()
    with contextlib.suppress(Failure):  # The check of all settings reports it.
        surveyed.fails_on_error = settings.value("fail_on_error")
    outcome = Outcome()
    try:
        surveyed.checked = _checked(settings, has_pipelining)
    except Failure as failure:
        surveyed.problem = failure.problem
    if surveyed.checked and visits:
        outcome = found = _visit(settings, execute, surveyed.checked, settings.value(engine_setting), installs)
        if "accelerator" in found:  # even if its engine has failed
            surveyed.survey = found
        else:
            surveyed.problem = failure_of(found)
    _survey_file(folder, host).parent.mkdir(parents=True, exist_ok=True)
    _survey_file(folder, host).write_bytes(pickle.dumps(surveyed))
    return _shown(surveyed, outcome)


def surveyed_of(folder: Path, host: str) -> Surveyed | None:
    """Only this run can write to the folder, so the pickle is safe to read."""
    path = _survey_file(folder, host)
    surveyed: Surveyed | None = pickle.loads(path.read_bytes()) if path.exists() else None
    return surveyed


def _is_at_work(result: dict[str, Any]) -> bool:
    return "progress" in result or ("result" in result and result["result"] is None)


def carry_out(folder: Path, host: str, settings: Settings, execute: Execute, module: str, only_start: bool = False) -> Outcome:
    """Execute a module once for each of a host's orders, and hand in the results. What has ended in an earlier task is not repeated."""
    orders = handout.orders_of(folder, host, module)
    results = handout.take_results(folder, host, module) or [None] * len(orders)
    pace = pace_of_transfers(settings) if module == modules.REPLICA.name else None
    shown: list[Any] = []
    for number, order in enumerate(orders):
        if results[number] is None:
            options = _options(module, settings, {**order, "wait": 0} if only_start else order)
            is_lost = bool(shown) and shown[-1].get("unreachable")
            shown.append(shown[-1] if is_lost else execute(module, options, pace))
            results[number] = None if only_start and _is_at_work(shown[-1]) else shown[-1]
    handout.hand_in(folder, host, module, results)
    return together([summarised(each) if each.get("failed") and not each.get("unreachable") else each for each in shown])
