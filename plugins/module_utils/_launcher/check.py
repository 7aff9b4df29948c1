"""pytorch-run --check: the cards' health and the admin's probe, on the node alone."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import socket
import sys
from dataclasses import dataclass

from .._engines.known import engine_of
from .._health import blame, findings
from .._health.checks import Checking
from .._health.judging import without_repeats
from .._monitoring import own_health
from .._monitoring.settings import CheckSettings
from .._node import open_findings
from .._node.busy import in_use, why_left_alone
from .._node.command import container_for_test
from .._node.evidence import unprobed_cards, with_evidence
from .._node.state import build_of, offered_builds, versions_in
from .._problems import COMPUTED, place_of, status_of, without_ignored
from .._system import fileio, probing, process
from .._system.caller import Caller
from .._system.host import Host
from .._system.probing import ProbeOutput
from .._types import Accelerator, Check, Deployment, DeviceResult, Finding, LaunchSpec, Membership, Problem, Unit
from .._vendors.base import cpu_unit
from .._vendors.known import VENDORS
from . import as_root, check_text, grants, starting, sudo, versions
from .arguments import Options
from .check_text import CheckReport

FORMAT = 2
TIMEOUT = 300
EXIT_STATUSES = {"pass": 0, "warn": 0, "fail": 1, "untested": 3}


@dataclass(frozen=True)
class Scope:
    """What a check is about."""

    options: Options
    active: Deployment
    units: list[Unit]  # those that the caller may test
    is_whole: bool  # whether that is the whole node, and not a job's part of it
    may_sweep: bool  # whether it may take most of their memory
    settings: CheckSettings
    scripts_folder: str
    who: Caller


def _scope(options: Options, active: Deployment, membership: Membership | None, scripts_folder: str, who: Caller) -> Scope:
    spec, environ = active["spec"], {} if options.all_devices else who.environ
    units = grants.granted(spec, environ)
    is_in_a_job = "SLURM_JOB_ID" in environ or "JOB_ID" in environ
    is_whole = len(units) == len(spec["units"]) and not is_in_a_job and not any(name in environ for name in spec["grant_variables"])
    # Outside a job, an idle card may be one that somebody else is about to use.
    return Scope(options, active, units, is_whole, is_in_a_job or options.has_level, CheckSettings.of(membership), scripts_folder, who)


def _spec_for(scope: Scope, units: list[Unit]) -> LaunchSpec:
    """Return the spec that passes these units, with something to test: the CPU, if there are none."""
    spec = grants.narrowed(scope.active["spec"], units)
    return spec if units else {**spec, "units": [cpu_unit("CPU")]}


def _may_count(scope: Scope) -> bool:
    """Only root's checks of the whole node are recorded, and none that a variable or a version may have spoilt."""
    return os.geteuid() == 0 and scope.is_whole and not (scope.options.env or scope.options.use)


def _start(scope: Scope, spec: LaunchSpec, sweep: bool) -> process.Outcome | None:
    """Run the probe's container. With --dry-run, print its command instead."""
    active, engine = scope.active, engine_of(scope.active["engine"])
    who = Caller.current(os.environ) if _may_count(scope) else scope.who  # A caller of sudo must not sway what is recorded.
    if engine.uses_hub and who.uid == 0:
        who = as_root.checker(who, active)
    if not scope.options.dry_run:
        starting.require_usable(engine, active["image"]["local_reference"])
    request = probing.request(spec, spec["units"], level=scope.options.level, timeout=TIMEOUT, sweep=sweep)
    container = container_for_test(active, "probe.py", request, who, scope.scripts_folder)
    container.env = {**starting.callers_variables(active, who, None), **container.env, **scope.options.env}
    argv, env = starting.command_for(active, spec, container, who, scope.options.dry_run)
    if scope.options.dry_run:
        sys.stdout.write(f"{shlex.join(argv)}\n")
        return None
    sudo.end_with_sudo()
    return process.run_as(who if engine.uses_hub else None, argv, TIMEOUT + probing.GRACE, env)


def _is_shared(scope: Scope) -> bool:
    """Tell whether the probe will run beside a program. A caller may ask for that, but the program must not run out of memory for it."""
    is_asked = scope.options.level != findings.HEALTH and not scope.options.all_devices
    return is_asked and bool(VENDORS[scope.active["vendor"]].busy(Host(), scope.units))


def _probe(scope: Scope, accelerator: Accelerator, is_shared: bool) -> ProbeOutput:
    """Probe the units whose cards are usable. The node's own check leaves alone what others are using."""
    usable = {card["pci_address"] for card in accelerator["devices"] if card["usable"]}
    units = [unit for unit in scope.units if not unit["pci_address"] or unit["pci_address"] in usable]
    busy = in_use(Host(), scope.active, scope.settings.ignore_checks) if scope.options.all_devices and units else {}
    left_alone = [unit for unit in units if unit["device"] in busy]
    free = [unit for unit in units if unit not in left_alone]

    output: ProbeOutput = {"devices": [], "problems": [], "torch": None}
    if free or not scope.units:
        spec = _spec_for(scope, free)
        outcome = _start(scope, spec, sweep=scope.may_sweep and not is_shared)
        if outcome:
            output = probing.results(spec, spec["units"], outcome, engine=scope.active["engine"]["name"])
    for unit in left_alone:
        output["devices"].append(probing.identity(unit))
        output["problems"].append(why_left_alone(unit, busy[unit["device"]]))
    return output


def _by_health_alone(scope: Scope, accelerator: Accelerator) -> list[DeviceResult]:
    """List the units whose cards are there. They pass unless a problem names them."""
    present = {card["pci_address"] for card in accelerator["devices"]}
    return [{**probing.identity(unit), "status": "pass"} for unit in scope.units if unit["pci_address"] in present]


def _counts(scope: Scope, is_shared: bool) -> bool:
    """A check is not recorded if a running program may have spoilt it."""
    return _may_count(scope) and not is_shared


def _check(scope: Scope, accelerator: Accelerator, of_health: list[Problem], output: ProbeOutput, devices: list[DeviceResult]) -> Check:
    level, image = scope.options.level, scope.active["image"]
    checking = Checking(devices, [build_of(image), *offered_builds(versions_in(versions.own_state()))])
    checking.add_health(accelerator, of_health)
    if level != findings.HEALTH:
        swept = all("memory_swept_mib" in device for device in devices if device["status"] in COMPUTED)
        checking.add_probe(devices, output["problems"], build_of(image), level, swept=swept)
        checking.check["digest"] = image["digest"]
    return checking.check


def _of_concern(scope: Scope, open_now: list[Finding], devices: list[DeviceResult]) -> list[Finding]:
    """Return the open findings, but for those of other images, and of the cards that a job was not given."""
    places, build = {None, *map(place_of, scope.units)}, build_of(scope.active["image"])
    return [
        each
        for each in findings.in_force(open_now, devices, scope.settings)
        if (scope.is_whole or place_of(each) in places) and (each["category"] == "hardware" or each["image"] in (None, build))
    ]


def _report(scope: Scope, membership: Membership | None) -> CheckReport:
    level, only = scope.options.level, None if scope.is_whole else {unit["pci_address"] or "" for unit in scope.units}
    accelerator, of_health = own_health.look(scope.active, membership, scope.settings, only)
    output: ProbeOutput = {"devices": _by_health_alone(scope, accelerator), "problems": [], "torch": None}
    is_shared = accelerator["state"] != "broken" and _is_shared(scope)  # A stuck driver is not asked again.
    if level != findings.HEALTH:
        with fileio.exclusive() if scope.options.all_devices else contextlib.nullcontext():  # not beside a playbook's probe
            output = _probe(scope, accelerator, is_shared)
        if accelerator["devices"] and accelerator["state"] != "broken":  # The load may have brought out more.
            accelerator, afterwards = own_health.look(scope.active, membership, scope.settings, only)
            of_health = without_repeats([*of_health, *afterwards])
        output["problems"] = blame.weighed(output["problems"], output["devices"], of_health, TIMEOUT)

    problems = [*of_health, *without_ignored(output["problems"], scope.settings.ignore_checks)]
    devices = with_evidence([*output["devices"], *unprobed_cards(output["devices"], accelerator)], accelerator, problems)
    check, open_now, reason = _check(scope, accelerator, of_health, output, devices), open_findings.load()["findings"], None
    if _counts(scope, is_shared) and (scope.settings.wants_action or open_now or check["findings"]):
        from .._monitoring.acting import act  # only here, since every import delays every start

        acted = act(check, scope.settings)
        open_now, reason, problems = acted["findings"], acted["drain_reason"], problems + acted["problems"]
    open_now = _of_concern(scope, open_now, devices)
    problems += findings.reminders(open_now, problems)
    devices = with_evidence(devices, accelerator, problems)
    return {
        **_empty_report(scope.options),
        "status": status_of(problems, None if level == findings.HEALTH else devices),
        "image": scope.active["image"],
        "torch": output["torch"],
        "devices": devices,
        "problems": problems,
        "findings": open_now,
        "drain_reason": reason,
    }


def _empty_report(options: Options) -> CheckReport:
    return {
        "format": FORMAT, "host": socket.gethostname(), "level": options.level, "status": "fail", "image": None, "torch": None,
        "devices": [], "problems": [], "findings": [], "drain_reason": None,
    }  # fmt: skip


def print_failure(options: Options, cause: Problem) -> None:
    """Give a program that asked for JSON an answer, although pytorch-run itself has failed."""
    sys.stdout.write(f"{json.dumps({**_empty_report(options), 'problems': [cause]})}\n")


def run(options: Options, active: Deployment, membership: Membership | None, scripts_folder: str, who: Caller) -> int:
    """Check the node, print the report, and return the exit status."""
    scope = _scope(options, active, membership, scripts_folder, who)
    if engine_of(active["engine"]).uses_hub and not _may_count(scope):
        sudo.give_up(who)
    if options.dry_run:
        _start(scope, _spec_for(scope, scope.units), sweep=scope.may_sweep)
        return 0
    report = _report(scope, membership)
    granted = [] if active["spec"]["backend"] == "cpu" else [unit["device"] for unit in scope.units]
    lines = [json.dumps(report)] if options.json else check_text.describe(active, granted, report)
    sys.stdout.writelines(f"{line}\n" for line in lines)
    return EXIT_STATUSES[report["status"]]
