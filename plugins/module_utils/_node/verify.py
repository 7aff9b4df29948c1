"""Tests a node's devices, leaving alone those that somebody is using."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import TypedDict

from .._engines.hosted import HostedEngine
from .._engines.known import engine_of
from .._health.judging import without_repeats
from .._problems import COMPUTED, Failure, errors, problem, status_of
from .._system import probing
from .._system.host import Host
from .._types import Deployment, DeviceResult, ProbeResult, Problem, Unit, VersionProbe
from . import access, allreduce, slurm
from . import state as node_state
from .busy import in_use, why_left_alone
from .command import as_it_is_now
from .container import Runner, scripts_folder
from .options import LaunchParams
from .watching import Watch

# The problems that a wrong folder or flag can cause.
OF_THE_START = (
    "torch_broken", "probe_failed", "device_crashed", "wrong_platform", "arch_unsupported", "toolkit_failed", "device_unavailable",
    "out_of_memory",
)  # fmt: skip
# What the driver itself says of a card. No image causes that, even if the card then passes in another.
OF_THE_CARD = ("device_fault", "device_lost", "reset_needed")


class VerifyParams(LaunchParams):
    name: str | None
    deployment: Deployment | None
    level: str
    timeout: int
    burn_in: int
    user: str | None
    through: str
    slurm_wait: int
    slurm_args: list[str]
    devices: list[str] | None
    load_neighbours: bool
    compare_with: str | None
    launcher: bool
    version: str | None
    versions: dict[str, VersionProbe] | None
    records: bool
    files: dict[str, str] | None


class NotRun(TypedDict):
    """The result if the probe could not run."""

    status: str
    problems: list[Problem]


class _Judged(ProbeResult):
    status: str


class Verified(_Judged, total=False):
    deployment: Deployment  # the one that was worked out from a name, unless it failed
    changed: bool  # whether the node's open findings have


def _probe(runner: Runner, units: list[Unit], params: VerifyParams, neighbours: Sequence[Unit] = ()) -> probing.ProbeOutput:
    if not units:
        return {"devices": [], "problems": [], "torch": None}
    spec, timeout, burn_in = runner.deployment["spec"], params["timeout"], params["burn_in"]
    request = probing.request(spec, units, neighbours, level=params["level"], timeout=timeout, burn_in=burn_in)
    outcome = runner.run("probe.py", request, probing.longest(timeout, burn_in, bool(neighbours)))
    if runner.slurm_job and slurm.stayed_busy(outcome):
        waited = problem("device_busy", f"Slurm did not give the whole node within {runner.slurm_job.wait} s")
        return {"devices": [], "problems": [waited], "torch": None}
    return probing.results(spec, units, outcome, neighbours, runner.deployment["engine"]["name"])


def _with_status(units: list[Unit], devices: list[DeviceResult], *statuses: str) -> list[Unit]:
    return [unit for unit, device in zip(units, devices) if device["status"] in statuses]


def _chosen_units(deployment: Deployment, names: list[str] | None) -> list[Unit]:
    units = deployment["spec"]["units"]
    known = [unit["device"] for unit in units]
    unknown = [name for name in names or [] if name not in known]
    if unknown:
        raise Failure("bad_setting", f"devices holds {unknown[0]!r}, but the node has {', '.join(known) or 'none'}")
    return [unit for unit in units if not names or unit["device"] in names]


def _passing_in(other: Deployment, runner: Runner, units: list[Unit], params: VerifyParams) -> list[Unit]:
    """Probe units in another deployment, and return those that pass there."""
    output = _probe(dataclasses.replace(runner, deployment=other), units, params)
    return _with_status(units, output["devices"], *COMPUTED)


def _blame_settings(result: ProbeResult, runner: Runner, unit: Unit, params: VerifyParams) -> bool:
    """Try a container that did not start without the site's folders, and then its flags. Say whether that helped."""
    own = runner.deployment
    trials: dict[str, Deployment] = {}
    if own["binds"]:
        trials["pytorch_binds"] = {**own, "binds": []}
    if own["spec"].get("engine_args"):
        setting = "pytorch_apptainer_args" if engine_of(own["engine"]).uses_hub else "pytorch_engine_args"
        trials[setting] = {**own, "binds": [], "spec": {**own["spec"], "engine_args": []}}
    for setting, without in trials.items():
        if _passing_in(without, runner, [unit], {**params, "burn_in": 0}):
            message = f"The image passes without {setting}, and fails with it. {result['problems'][0]['message']}"
            result["problems"] = [problem("settings_break_image", message)]
            return True
    return False


def _blame_image(result: ProbeResult, runner: Runner, failed: list[Unit], params: VerifyParams) -> None:
    """Try the failed units in the image that is to be replaced. What passes there is no fault of the hardware."""
    own = runner.deployment
    older: Deployment = {**own, "image": {**own["image"], "local_reference": params["compare_with"] or ""}}
    faulty = {each["device"] for each in result["problems"] if each["code"] in OF_THE_CARD}
    sound = [] if None in faulty else _passing_in(older, runner, [unit for unit in failed if unit["device"] not in faulty], params)
    result["regressed"] = [unit["device"] for unit in sound]
    for each in errors(result["problems"]):
        if sound == failed or each["device"] in result["regressed"]:
            if each["category"] != "image":
                each["remedy"] = "Name another image in pytorch_images, or wait for this one to be mended."
            each["category"] = "image"
            each["message"] += ". The node's present image passes this test, so the new image is to blame"


def _test(runner: Runner, units: list[Unit], neighbours: list[Unit], params: VerifyParams) -> ProbeResult:
    """Probe each of the units, and at the level full those that pass together."""
    output = _probe(runner, units, params, neighbours)
    result: ProbeResult = {
        "level": params["level"],
        "devices": output["devices"],
        "problems": output["problems"],
        "torch": output["torch"],
        "regressed": [],
        "allreduce": None,
        "allreduce_failed": False,
    }
    passed, failed = _with_status(units, output["devices"], *COMPUTED), _with_status(units, output["devices"], "fail")
    did_not_start = failed and not passed and all(each["code"] in OF_THE_START for each in result["problems"])
    is_explained = did_not_start and _blame_settings(result, runner, failed[0], params)
    if params["compare_with"] and failed and not is_explained:
        _blame_image(result, runner, failed, params)

    if params["level"] == "full" and not params["devices"]:
        together = allreduce.within_node(runner, passed, params["timeout"])
        if together:
            result["problems"] += together["problems"]
            result["allreduce"] = together["allreduce"]
            result["allreduce_failed"] = bool(errors(together["problems"]))
            if "links" in together:
                result["links"] = together["links"]
    return result


def verify(deployment: Deployment, params: VerifyParams) -> ProbeResult:
    """Test a deployment. The result lists every device that was asked for, the busy ones as untested."""
    wanted = _chosen_units(deployment, params["devices"])
    engine = engine_of(deployment["engine"])
    if isinstance(engine, HostedEngine):
        engine.require(deployment["image"]["local_reference"])
    host = Host(timeout=params["detect_timeout"])
    asks_slurm = params["through"] == "slurm" and not slurm.is_drained_by_us_and_empty(host)
    slurm_job = slurm.Job(params["slurm_wait"], params["slurm_args"]) if asks_slurm else None
    watch = Watch(host, deployment, params["ignore_checks"])

    with scripts_folder(params["files"]) as folder:
        busy = {} if slurm_job else in_use(host, deployment, params["ignore_checks"])
        free = [unit for unit in deployment["spec"]["units"] if unit["device"] not in busy]
        neighbours = [unit for unit in free if unit not in wanted and params["load_neighbours"]]
        is_loaded = params["burn_in"] or params["load_neighbours"]
        with watch.every(min(10, max(1, params["burn_in"] / 20))) if is_loaded else contextlib.nullcontext():
            runner = Runner(deployment, folder, params["user"], slurm_job)
            result = _test(runner, [unit for unit in free if unit in wanted], neighbours, params)

    tested = {device["device"]: device for device in result["devices"]}
    listed = [unit for unit in deployment["spec"]["units"] if unit in wanted or unit["device"] in tested]
    devices = [tested.get(unit["device"]) or probing.identity(unit) for unit in listed]
    result["devices"], result["problems"] = watch.conclude(devices, result["problems"], params["timeout"])
    for unit in wanted:
        if unit["device"] in busy:
            result["problems"].append(why_left_alone(unit, busy[unit["device"]]))
    return result


def _subject(params: VerifyParams) -> tuple[Deployment, list[Problem]]:
    """Return the deployment to test, and the problems that were met in working it out."""
    if params["deployment"]:
        return node_state.require_whole(params["deployment"]), []
    from . import finding  # only here, since a converged node would spend time on compiling it in every run

    if not params["name"]:
        return finding.active_deployment(params), []
    found = finding.deployment_for(params["name"], params)
    return found.deployment, found.problems


def verify_image(params: VerifyParams, record: Callable[[Verified, Deployment, VerifyParams], bool] | None = None) -> Verified | NotRun:
    """Test the image that the options name, or else the node's default. record makes the result count for the node's findings."""
    try:
        if not 0 <= params["burn_in"] <= probing.LONGEST_BURN_IN:
            raise Failure("bad_setting", f"burn_in is {params['burn_in']}, but must be from 0 to {probing.LONGEST_BURN_IN} seconds")
        deployment, problems = _subject(params)
        is_active = not params["name"] and not params["deployment"]
        version = node_state.load()["default_version"] if is_active else params["version"]
        problems += access.obstacles(deployment, params["user"], params["launcher"] or is_active, version or node_state.UNNAMED)
        result = verify(as_it_is_now(deployment), params)
    except Failure as failure:
        return NotRun(status="fail", problems=[failure.problem])
    result["problems"] = without_repeats(problems + result["problems"])
    verified: Verified = {**result, "status": status_of(result["problems"], result["devices"])}
    if params["name"] and verified["status"] != "fail":
        verified["deployment"] = deployment
    if record:
        verified["changed"] = record(verified, deployment, params)
    return verified


def verify_versions(params: VerifyParams) -> dict[str, Verified | NotRun]:
    """Test the further versions, one after the other. The burn-in is of the hardware, so they do not repeat it."""
    return {
        name: verify_image({**params, **probe, "name": None, "version": name, "burn_in": 0, "load_neighbours": False})
        for name, probe in (params["versions"] or {}).items()
    }
