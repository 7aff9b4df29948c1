"""Asks the probe for a test, and turns what it printed into a result for each device."""

from __future__ import annotations

import json

from .._problems import problem
from .diagnosis import diagnose
from .numbers import Record
from .process import Outcome

MARK = "TORCHYARD-RESULT "
MOUNT = "/.torchyard"
# Room for the container to start and stop, beyond the probe's own timeout.
GRACE = 60


def request(spec: Record, units: list[Record], **options: object) -> str:
    """The probe's argument, for these of the spec's units."""
    devices = [{"device": unit["device"], "selector": unit["selector"] or str(spec["units"].index(unit))} for unit in units]
    return json.dumps({"backend": spec["backend"], "variable": spec["selector_variable"], "devices": devices, **options})


def parse(output: str) -> list[Record]:
    """The marked lines. Entry points and libraries print banners around them, even on the same line."""
    records = []
    for line in output.split("\n"):
        try:
            record = json.JSONDecoder().raw_decode(line.partition(MARK)[2])[0]
        except (ValueError, RecursionError):
            continue
        if isinstance(record, dict):
            records.append(record)
    return records


def identity(unit: Record) -> Record:
    return {**{key: unit[key] for key in ("device", "pci_address", "pci_id", "uuid", "model", "partition")}, "matmul_tflops": {}}


def label(unit: Record) -> str:
    return f"{unit['device']} ({unit['pci_address']})" if unit["pci_address"] else str(unit["device"])


def explain(spec: Record, doing: str, text: str, fallback: str) -> Record:
    found = diagnose(doing, text, fallback)
    if hint := spec["hints"].get(found["code"]):
        found["message"] += f". {hint}"
    return found


def _fault(spec: Record, unit: Record, record: Record) -> Record | None:
    if error := record.get("error"):
        if error["code"] in ("wrong_result", "wrong_build", "device_hung"):  # The probe is sure of these.
            return problem(error["code"], f"{label(unit)}: {error['message']}")
        return explain(spec, label(unit), f"{record.get('output', '')}\n{error['message']}", error["code"])
    seen = record["ran_on"].get("pci_address")
    if seen and unit["pci_address"] and seen != unit["pci_address"][:-2]:
        return problem("wrong_device", f"{label(unit)}: the probe ran on {seen} instead")
    return None


def results(spec: Record, units: list[Record], outcome: Outcome) -> Record:
    """A device passes only on its own report. Silence is a failure."""
    records = {record.get("device"): record for record in parse(outcome.stdout)}
    devices, problems = [], []
    for unit in units:
        record = records.get(unit["device"])
        if record:
            fault = _fault(spec, unit, record)
        elif outcome.rc is None:
            fault = problem("device_hung", f"The probe's container gave no result within {outcome.timeout:g} s")
        else:
            fault = explain(spec, f"The probe's container ended with status {outcome.rc}", outcome.output, "probe_failed")
        measured = {key: value for key, value in (record or {}).items() if key not in ("error", "output", "torch")}
        devices.append({**identity(unit), **measured, "status": "fail" if fault else "pass"})
        if fault and fault not in problems:
            problems.append(fault)
    torch = next((record["torch"] for record in records.values() if record.get("torch")), None)
    return {"devices": devices, "problems": problems, "torch": torch}
