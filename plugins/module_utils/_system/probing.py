"""Asks the probe for a test, and turns what it printed into a result for each device."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from .._problems import of_device, problem
from .._types import BurnIn, DeviceResult, LaunchSpec, Problem, RanOn, TorchBuild, Training, Unit
from .diagnosis import diagnose
from .process import Outcome
from .signatures import CONTAINER

# Starts each line of JSON that our scripts print in a container.
MARK = "TORCHYARD-RESULT "
# Where those scripts are mounted.
MOUNT = "/.torchyard"
# Seconds for the container to start and stop, beyond the probe's own timeout.
GRACE = 60
# The errors that the probe is sure of. For any other, its output may show a deeper cause.
CERTAIN_CODES = ("wrong_result", "wrong_build", "device_hung")
# Of a device's first rate, during a burn-in. A healthy card loses its boost clock as it warms up, which is less.
MOST_SLOWDOWN = 0.35
LONGEST_BURN_IN = 7 * 24 * 3600


class ProbeOutput(TypedDict):
    """What one run of the probe found."""

    devices: list[DeviceResult]
    problems: list[Problem]
    torch: TorchBuild | None


class _ErrorKeys(TypedDict):
    code: str
    message: str


class ScriptError(_ErrorKeys, total=False):
    """Why probe.py or allreduce.py gave up."""

    doubtful: bool  # set for a wrong result that a bug in a kernel can cause as well


class _Measurements(TypedDict, total=False):
    """The keys that the probe adds to a DeviceResult, as far as it came."""

    ran_on: RanOn
    matrix_size: int
    matmul_tflops: dict[str, float]
    matmul_spread: dict[str, float]
    memory_gbps: float
    memory_spread: float
    host_to_device_gbps: float
    host_to_device_spread: float
    memory_swept_mib: int
    burn_in: BurnIn
    attention_kernels: list[str]
    training: Training
    training_loss: list[float]
    compiled: bool
    left_out: dict[str, str]
    checkpoint: bool
    seconds: float


@dataclass(frozen=True)
class _Report:
    """The line that the probe printed for one device."""

    error: ScriptError | None
    output: str  # the end of what the device's process printed, if it failed
    torch: TorchBuild | None
    compile_error: str
    measurements: _Measurements


def selection(spec: LaunchSpec, units: list[Unit]) -> dict[str, str]:
    """Return the variables that must go with the selector variable, where it selects these of a node's units."""
    variables = {}
    if "ordinal_variable" in spec:
        variables[spec["ordinal_variable"]] = ",".join(map(str, range(len(units))))
    if "single_variable" in spec and len(units) == 1 and units[0]["selector"] and not units[0].get("by_number"):
        variables[spec["single_variable"]] = units[0]["selector"]
    return variables


def request(spec: LaunchSpec, units: list[Unit], neighbours: Sequence[Unit] = (), **options: str | float) -> str:
    """Return the argument that makes a script test these of the spec's units. Its docstring lists the options.

    neighbours are kept under load meanwhile.
    """

    def described(unit: Unit) -> dict[str, object]:
        selector = unit["selector"] or str(spec["units"].index(unit))
        return {"device": unit["device"], "selector": selector, "env": selection(spec, [unit])}

    devices = {"devices": [described(unit) for unit in units], "neighbours": [described(unit) for unit in neighbours]}
    selecting = {"variable": spec["selector_variable"], "env_together": selection(spec, units)}
    return json.dumps({"backend": spec["backend"], **selecting, **devices, **options})


def longest(timeout: float, burn_in: float, with_neighbours: bool) -> float:
    """Return the seconds that the probe may take. Devices that wait for each other may use their timeout twice."""
    return 2 * timeout + burn_in if burn_in or with_neighbours else timeout


def parse(output: str) -> list[Any]:
    """Return the JSON objects on the marked lines. The caller knows which script ran, and so names their type.

    Entry points and libraries print banners around them, even on the same line.
    """
    documents = []
    for line in output.split("\n"):
        try:
            document, _end = json.JSONDecoder().raw_decode(line.partition(MARK)[2])
        except (ValueError, RecursionError):
            continue
        if isinstance(document, dict):
            documents.append(document)
    return documents


def identity(unit: Unit) -> DeviceResult:
    """Return a unit's entry as it is before any test."""
    return {
        "device": unit["device"],
        "pci_address": unit["pci_address"],
        "pci_id": unit["pci_id"],
        "uuid": unit["uuid"],
        "model": unit["model"],
        "partition": unit["partition"],
        "matmul_tflops": {},
        "status": "untested",
    }


def label(unit: Unit | DeviceResult) -> str:
    """Return a unit's name for messages, such as "cuda:0 (0000:1a:00.0)"."""
    return f"{unit['device']} ({unit['pci_address']})" if unit["pci_address"] else str(unit["device"])


def explain(spec: LaunchSpec, doing: str, text: str, fallback: str) -> Problem:
    """Diagnose a container's output, and add the spec's hint for that problem if it has one."""
    found = diagnose(doing, text, fallback, CONTAINER)
    hint = spec["hints"].get(found["code"])
    if hint:
        found["message"] += f". {hint}"
    return found


def _read_reports(output: str) -> dict[str | None, _Report]:
    """Return device -> its report."""
    reports = {}
    for line in parse(output):
        device = line.pop("device", None)
        error = line.pop("error", None)
        printed = line.pop("output", "")
        torch = line.pop("torch", None)
        reports[device] = _Report(error, printed, torch, line.pop("compile_error", ""), measurements=line)
    return reports


def doubtful(message: str) -> Problem:
    """Return a wrong result that is no proof against the hardware, and so drains no node without more evidence."""
    remedy = "Test the node in another image, and like nodes in this one. If only this node fails, have its device examined."
    return {**problem("wrong_result", message, remedy), "category": "setup"}


def _reported_fault(spec: LaunchSpec, unit: Unit, report: _Report) -> Problem | None:
    strayed = _wrong_device(unit, report.measurements.get("ran_on", {}))
    if strayed:  # Whatever else it found is true of another card.
        return strayed
    error = report.error
    if error and error.get("doubtful"):
        return doubtful(f"{label(unit)}: {error['message']}")
    if error and error["code"] in CERTAIN_CODES:
        return problem(error["code"], f"{label(unit)}: {error['message']}")
    if error:
        return explain(spec, label(unit), f"{report.output}\n{error['message']}", error["code"])
    return None


def _wrong_device(unit: Unit, ran_on: RanOn) -> Problem | None:
    # torch gives an address without its function: 0000:1a:00 for 0000:1a:00.0.
    seen = ran_on.get("pci_address")
    if seen and unit["pci_address"] and seen != unit["pci_address"][:-2]:
        return problem("wrong_device", f"{label(unit)}: the probe ran on {seen} instead")
    opened = ran_on.get("device_file")
    if opened and opened != unit.get("compute_file", opened):
        return problem("wrong_device", f"{label(unit)}: the probe ran on {opened} instead of {unit['compute_file']}")
    return None


def _why_no_report(spec: LaunchSpec, outcome: Outcome) -> Problem:
    if outcome.rc is None:
        return problem("device_hung", f"The probe's container gave no result within {outcome.timeout:g} s")
    return explain(spec, f"The probe's container ended with status {outcome.rc}", outcome.output, "probe_failed")


def _slowed_down(unit: Unit, burn_in: BurnIn | None) -> list[Problem]:
    if not burn_in or "tflops" not in burn_in or burn_in["tflops"] >= burn_in["first_tflops"] * (1 - MOST_SLOWDOWN):
        return []
    fall = f"fell from {burn_in['first_tflops']:.3g} to {burn_in['tflops']:.3g} TFLOP/s"
    return [of_device(unit, problem("slow_under_load", f"{label(unit)}: its rate {fall} within {burn_in['seconds']:.0f} s of load"))]


def _not_compiled(unit: Unit, error: str, engine: str) -> Problem:
    from .compile_errors import compile_broken  # only here, since smoke would spend time on compiling it

    return of_device(unit, compile_broken(label(unit), error, engine))


def results(spec: LaunchSpec, units: list[Unit], outcome: Outcome, neighbours: Sequence[Unit] = (), engine: str = "") -> ProbeOutput:
    """Judge each unit by what the probe printed. A device passes only on its own report: silence is a failure.

    A neighbour reports, and is listed, only if it computed wrongly. engine is the name of the one that ran the probe.
    """
    reports = _read_reports(outcome.stdout)
    devices: list[DeviceResult] = []
    problems: list[Problem] = []
    for unit in (*units, *(neighbour for neighbour in neighbours if neighbour["device"] in reports)):
        report = reports.get(unit["device"])
        fault = _reported_fault(spec, unit, report) if report else _why_no_report(spec, outcome)
        if fault and report:  # A container that gave no report says nothing of one device.
            fault = of_device(unit, fault)
        measurements: _Measurements = report.measurements if report else {}
        device: DeviceResult = {**identity(unit), **measurements, "status": "fail" if fault else "pass"}
        found = [fault] if fault else _slowed_down(unit, measurements.get("burn_in"))
        if found and not fault:
            device["status"], device["slow"] = "warn", ["burn_in"]
        if report and report.compile_error:
            found.append(_not_compiled(unit, report.compile_error, engine))
        devices.append(device)
        problems += [each for each in found if each not in problems]
    torch = next((report.torch for report in reports.values() if report.torch), None)
    return {"devices": devices, "problems": problems, "torch": torch}
