"""Runs detection, health and the full probe on this machine, and writes one file to attach to a report.

It needs no root, no Ansible and no container engine. Run it with: make hardware-check
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import platform
import sys
from pathlib import Path
from typing import TypedDict

from plugins.module_utils._health.judging import without_repeats
from plugins.module_utils._launcher.check_text import device_lines, problem_lines
from plugins.module_utils._node import finding, verify
from plugins.module_utils._node.container import Runner, scripts_folder
from plugins.module_utils._problems import COMPUTED, Failure, errors, status_of
from plugins.module_utils._system import probing, process
from plugins.module_utils._system.host import Host
from plugins.module_utils._types import Accelerator, Deployment, DeviceResult, ProbeResult, Problem
from plugins.module_utils._vendors import nvidia_driver
from plugins.module_utils._vendors.detection import detect
from plugins.plugin_utils._payload import ROOT, container_files

from . import environment, redaction

FORMAT = 2
TIMEOUT = 600
REFERENCE = "reference_rate.py"


class Comparison(TypedDict):
    """One of our matmul rates beside torch.utils.benchmark's, in TFLOP/s."""

    device: str
    number_format: str
    ours: float
    reference: float
    ratio: float


class Report(TypedDict):
    format: int
    status: str
    commit: str | None
    system: str
    python: str
    engine: str | None
    accelerator: Accelerator
    nvidia_smi: str | None  # its XML, so that a misreading can be reproduced
    probe: ProbeResult | None
    comparisons: list[Comparison]
    problems: list[Problem]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make hardware-check ARGS=...", description=__doc__)
    add = parser.add_argument
    add("--python", help="a Python that has PyTorch (default: python3 if its fits; else one is installed into .hardware-check/)")
    add("--image", help="use this image, which an engine here has already, or this SIF file")
    add("--burn-in", type=int, default=10, metavar="SECONDS", help="seconds of sustained load (default: 10)")
    add("--even-if-busy", action="store_true", help="test a card on which a process runs, as on a desktop")
    add("--output", type=Path, default=Path("hardware-check.json"), help="the file to write (default: hardware-check.json)")
    options = parser.parse_args()
    if options.python and options.image:
        parser.error("give --python or --image, not both")
    if not 0 <= options.burn_in <= probing.LONGEST_BURN_IN:
        parser.error(f"--burn-in must be from 0 to {probing.LONGEST_BURN_IN}")
    return options


def _params(options: argparse.Namespace) -> verify.VerifyParams:
    """Return the arguments of the module image_verify, at their defaults but for the level."""
    files = {**container_files(), REFERENCE: Path(__file__).with_name(REFERENCE).read_text(encoding="utf-8")}
    user = "root" if os.geteuid() == 0 else None  # The Python is the caller's own, and may be closed to nobody, who tests a hub.
    return {
        "engine": "auto" if options.image else "pip", "containerd_namespace": None, "containerd_address": None,
        "apptainer_program": None, "hub": "/", "vendor": "auto", "ignore_devices": [], "detect_timeout": 60,
        "launch_flags": "minimal", "shm_size": "8g", "engine_args": [], "apptainer_args": [], "require_accelerator": False,
        "ignore_checks": ["device_busy"] if options.even_if_busy else [], "name": None, "deployment": None, "level": "full",
        "timeout": TIMEOUT, "burn_in": options.burn_in, "user": user, "through": "direct", "slurm_wait": 0, "slurm_args": [],
        "devices": None, "load_neighbours": False, "compare_with": None, "launcher": False, "files": files,
        "version": None, "versions": None, "records": False,
    }  # fmt: skip


def _compare(deployment: Deployment, devices: list[DeviceResult], params: verify.VerifyParams) -> list[Comparison]:
    """Have torch.utils.benchmark time the same products. It does not wait for a Gaudi card, so those are left out."""
    spec, comparisons = deployment["spec"], []
    units = {unit["device"]: unit for unit in spec["units"]}
    for device in devices:
        if device["status"] not in COMPUTED or spec["backend"] == "hpu":
            continue
        name = str(device["device"])
        request = probing.request(spec, [units[name]], size=device["matrix_size"], formats=" ".join(device["matmul_tflops"]))
        with scripts_folder(params["files"]) as folder:
            outcome = Runner(deployment, folder).run(REFERENCE, request, TIMEOUT)
        printed = probing.parse(outcome.require("Timing with torch.utils.benchmark", "probe_failed"))
        for number_format, theirs in printed[0].items():
            ours = device["matmul_tflops"][number_format]
            comparisons.append(
                Comparison(device=name, number_format=number_format, ours=ours, reference=theirs, ratio=round(ours / theirs, 2))
            )
    return comparisons


def _test(report: Report, options: argparse.Namespace) -> None:
    """Fill in the report as far as the tests come."""
    params = _params(options)
    with contextlib.ExitStack() as stack:
        name = options.image or stack.enter_context(environment.with_torch(options.python, report["accelerator"]))
        found = finding.deployment_for(name, params)
        report["engine"] = f"{found.deployment['engine']['name']} {found.deployment['engine']['version']}".strip()
        print("Running the full probe. This takes a few minutes.", flush=True)
        report["probe"] = result = verify.verify(found.deployment, params)
        report["problems"] = without_repeats([*found.problems, *result["problems"]])
        report["status"] = status_of(report["problems"], result["devices"])
        report["comparisons"] = _compare(found.deployment, result["devices"], params)


def _together(result: ProbeResult) -> list[str]:
    """Describe the tests of all devices together."""
    lines, reduced, links = [], result["allreduce"], result.get("links")
    if reduced:
        lines += ["", f"{reduced['ranks']} ranks together:", f"  all-reduce        {reduced['bus_gbps']:g} GB/s"]
    if reduced and "training" in reduced:
        lines.append(f"  training          {reduced['training']['tokens_per_second']:,.0f} tokens/s, and all ended with the same weights")
    if links and links["devices"]:
        lines += ["", "Copies in GB/s, from the row's card to the column's:"]
        for name, rates in zip(links["devices"], links["gbps"]):
            lines.append(f"  {name:<8}" + "".join(f"{rate or '-':>7}" for rate in rates))
    if links and "left_out" in links:
        lines += ["", f"Copies between cards were left out: {links['left_out']}"]
    return lines


def _summary(report: Report) -> list[str]:
    lines = [line for device in (report["probe"]["devices"] if report["probe"] else []) for line in ("", *device_lines(device))]
    if report["probe"]:
        lines += _together(report["probe"])
    if report["comparisons"]:
        lines += ["", "Our rate over torch.utils.benchmark's, which should be near 1:"]
    for each in report["comparisons"]:
        lines.append(
            f"  {each['device']} {each['number_format']:<10}{each['ratio']:.2f} ({each['ours']:g} against {each['reference']:g} TFLOP/s)"
        )
    if any(each["code"] == "device_busy" for each in report["problems"]):
        lines += ["", "To test a card that is in use: make hardware-check ARGS=--even-if-busy"]
    return lines + problem_lines(report["problems"])


def main() -> int:
    options, host = _options(), Host()
    accelerator = detect(host)
    models = ", ".join(card["model"] for card in accelerator["devices"]) or "no accelerator"
    print(f"Found: {models} ({accelerator['vendor']}, {accelerator['state']})", flush=True)
    listing = nvidia_driver.smi(host, "-q", "-x") if accelerator["vendor"] == "nvidia" else None
    report: Report = {
        "format": FORMAT,
        "status": "fail",
        "commit": process.run(["git", "-C", str(ROOT), "rev-parse", "HEAD"], 30).stdout.strip() or None,
        "system": platform.platform(),
        "python": platform.python_version(),
        "engine": None,
        "accelerator": accelerator,
        "nvidia_smi": redaction.without_identities(listing.output) if listing else None,
        "probe": None,
        "comparisons": [],
        "problems": list(accelerator["problems"]),
    }
    try:
        _test(report, options)
    except Failure as failure:
        report["problems"] = without_repeats([*report["problems"], failure.problem])
    if errors(report["problems"]):
        report["status"] = "fail"

    print("\n".join(_summary(report)))
    try:
        options.output.write_text(json.dumps(redaction.redacted(report, redaction.secrets_of(accelerator)), indent=1) + "\n", "utf-8")
    except OSError as error:
        sys.exit(f"Cannot write {options.output}: {error.strerror}")
    print(f"\n{report['status'].upper()}. Attach {options.output} to your report. It has no host name, user name, serial number or UUID.")
    return 0 if report["status"] in COMPUTED else 1


if __name__ == "__main__":
    sys.exit(main())
