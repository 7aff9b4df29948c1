"""Tests a node's devices, leaving alone those that somebody is using."""

from __future__ import annotations

from .._engines.hosted import HostedEngine
from .._engines.known import engine_of
from .._problems import errors, problem
from .._system import probing
from .._system.host import Host
from .._system.numbers import Record
from .._vendors.known import VENDORS
from . import allreduce, slurm
from .container import mounted_payload, run_script


def probe(deployment: Record, folder: str, units: list[Record], level: str, timeout: float) -> Record:
    if not units:
        return {"devices": [], "problems": [], "torch": None}
    request = probing.request(deployment["spec"], units, level=level, timeout=timeout)
    outcome = run_script(deployment, folder, "probe.py", request, timeout)
    if deployment.get("slurm") and slurm.stayed_busy(outcome):
        waited = problem("device_busy", f"Slurm did not give the whole node within {deployment['slurm']['wait']} s")
        return {"devices": [], "problems": [waited], "torch": None}
    return probing.results(deployment["spec"], units, outcome)


def in_use(host: Host, deployment: Record) -> dict[str, str]:
    spec = deployment["spec"]
    return {**VENDORS[deployment["vendor"]].busy(host, spec["units"]), **slurm.allocated(host, spec)}


def _with_status(units: list[Record], result: Record, status: str) -> list[Record]:
    return [unit for unit, device in zip(units, result["devices"]) if device["status"] == status]


def verify(
    check: bool, deployment: Record, payload: dict[str, str], level: str, timeout: float, fallback: Record | None, only: list[str] | None
) -> Record:
    if check:
        return {"result": None}
    wanted = [unit for unit in deployment["spec"]["units"] if not only or unit["device"] in only]
    if isinstance(engine := engine_of(deployment["engine"]), HostedEngine):
        engine.require(deployment["image"]["local_reference"])
    with mounted_payload(payload) as folder:
        busy = {} if deployment.get("slurm") else in_use(Host(), deployment)
        units = [unit for unit in wanted if unit["device"] not in busy]
        result = probe(deployment, folder, units, level, timeout)
        passed, failed = _with_status(units, result, "pass"), _with_status(units, result, "fail")
        if fallback and passed and failed:
            before = probe({**deployment, "image": fallback}, folder, failed, level, timeout)
            result["regressed"] = [unit["device"] for unit in _with_status(failed, before, "pass")]
        if level == "full" and not only and (joint := allreduce.within_node(deployment, folder, passed, timeout)):
            result["problems"] += joint.pop("problems")
            if joint or errors(result["problems"]):
                result["allreduce"] = joint
    tested = {device["device"]: device for device in result["devices"]}
    result["devices"] = [tested.get(unit["device"]) or {**probing.identity(unit), "status": "untested"} for unit in wanted]
    result["problems"] += [
        problem("device_busy", f"{probing.label(unit)} is in use by {busy[unit['device']]}") for unit in wanted if unit["device"] in busy
    ]
    return {"result": result}
