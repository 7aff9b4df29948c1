"""Tests a node's devices, leaving alone those that somebody is using."""

from __future__ import annotations

import dataclasses
from typing import TypedDict

from .._engines.hosted import HostedEngine
from .._engines.known import engine_of
from .._problems import Failure, errors, problem
from .._system import probing
from .._system.host import Host
from .._types import Deployment, DeviceResult, ProbeResult, Problem, Unit
from . import allreduce, slurm
from . import state as node_state
from .busy import in_use
from .container import Runner, scripts_folder
from .options import LaunchParams


class VerifyParams(LaunchParams):
    name: str | None
    deployment: Deployment | None
    level: str
    timeout: int
    user: str | None
    through: str
    slurm_wait: int
    slurm_args: list[str]
    devices: list[str] | None
    compare_with: str | None
    files: dict[str, str] | None


class NotRun(TypedDict):
    """The result if the probe could not run."""

    status: str
    problems: list[Problem]


class _Judged(ProbeResult):
    status: str


class Verified(_Judged, total=False):
    deployment: Deployment  # the one that was worked out from a name, unless it failed


def _probe(runner: Runner, units: list[Unit], level: str, timeout: float) -> probing.ProbeOutput:
    if not units:
        return {"devices": [], "problems": [], "torch": None}
    spec = runner.deployment["spec"]
    outcome = runner.run("probe.py", probing.request(spec, units, level=level, timeout=timeout), timeout)
    if runner.slurm_job and slurm.stayed_busy(outcome):
        waited = problem("device_busy", f"Slurm did not give the whole node within {runner.slurm_job.wait} s")
        return {"devices": [], "problems": [waited], "torch": None}
    return probing.results(spec, units, outcome)


def _with_status(units: list[Unit], devices: list[DeviceResult], status: str) -> list[Unit]:
    return [unit for unit, device in zip(units, devices) if device["status"] == status]


def _chosen_units(deployment: Deployment, names: list[str] | None) -> list[Unit]:
    units = deployment["spec"]["units"]
    known = [unit["device"] for unit in units]
    unknown = [name for name in names or [] if name not in known]
    if unknown:
        raise Failure("bad_setting", f"devices holds {unknown[0]!r}, but the node has {', '.join(known) or 'none'}")
    return [unit for unit in units if not names or unit["device"] in names]


def _passing_in(reference: str, runner: Runner, units: list[Unit], params: VerifyParams) -> list[str]:
    """Probe units in another image, with the same flags. Return the devices that pass there."""
    other: Deployment = {**runner.deployment, "image": {**runner.deployment["image"], "local_reference": reference}}
    output = _probe(dataclasses.replace(runner, deployment=other), units, params["level"], params["timeout"])
    return [unit["device"] for unit in _with_status(units, output["devices"], "pass")]


def _test(runner: Runner, units: list[Unit], params: VerifyParams) -> ProbeResult:
    """Probe each of the units, and at the level full those that pass together."""
    output = _probe(runner, units, params["level"], params["timeout"])
    result: ProbeResult = {
        "level": params["level"],
        "devices": output["devices"],
        "problems": output["problems"],
        "torch": output["torch"],
        "regressed": [],
        "allreduce": None,
        "allreduce_failed": False,
    }
    passed, failed = _with_status(units, output["devices"], "pass"), _with_status(units, output["devices"], "fail")
    if params["compare_with"] and passed and failed:
        result["regressed"] = _passing_in(params["compare_with"], runner, failed, params)

    if params["level"] == "full" and not params["devices"]:
        together = allreduce.within_node(runner, passed, params["timeout"])
        if together:
            result["problems"] += together["problems"]
            result["allreduce"] = together["allreduce"]
            result["allreduce_failed"] = not together["allreduce"] and bool(errors(result["problems"]))
    return result


def verify(deployment: Deployment, params: VerifyParams) -> ProbeResult:
    """Test a deployment. The result lists every device that was asked for, the busy ones as untested."""
    wanted = _chosen_units(deployment, params["devices"])
    engine = engine_of(deployment["engine"])
    if isinstance(engine, HostedEngine):
        engine.require(deployment["image"]["local_reference"])
    slurm_job = slurm.Job(params["slurm_wait"], params["slurm_args"]) if params["through"] == "slurm" else None

    with scripts_folder(params["files"]) as folder:
        busy = {} if slurm_job else in_use(Host(), deployment)
        free = [unit for unit in wanted if unit["device"] not in busy]
        result = _test(Runner(deployment, folder, params["user"], slurm_job), free, params)

    tested = {device["device"]: device for device in result["devices"]}
    result["devices"] = [tested.get(unit["device"]) or probing.identity(unit) for unit in wanted]
    for unit in wanted:
        if unit["device"] in busy:
            result["problems"].append(problem("device_busy", f"{probing.label(unit)} is in use by {busy[unit['device']]}"))
    return result


def status_of(result: ProbeResult) -> str:
    """Sum a result up as fail, untested, warn or pass."""
    if errors(result["problems"]):
        return "fail"
    if not any(device["status"] == "pass" for device in result["devices"]):
        return "untested"
    return "warn" if result["problems"] else "pass"


def _subject(params: VerifyParams) -> tuple[Deployment, list[Problem]]:
    """Return the deployment to test, and the problems that were met in working it out."""
    if params["deployment"]:
        return node_state.require_whole(params["deployment"]), []
    from . import finding  # only here, since a converged node would spend time on compiling it in every run

    if not params["name"]:
        return finding.active_deployment(params), []
    found = finding.deployment_for(params["name"], params)
    return found.deployment, found.problems


def verify_image(params: VerifyParams) -> Verified | NotRun:
    """Do the work of the module image_verify."""
    try:
        deployment, problems = _subject(params)
        result = verify(deployment, params)
    except Failure as failure:
        return NotRun(status="fail", problems=[failure.problem])
    result["problems"] = problems + result["problems"]
    verified: Verified = {**result, "status": status_of(result)}
    if params["name"] and verified["status"] != "fail":
        verified["deployment"] = deployment
    return verified
