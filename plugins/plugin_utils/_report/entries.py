"""Turns what a run knows of a node into its entry in report.json, and groups the entries' problems by cause."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...module_utils._engines.known import engine_of
from ...module_utils._health import findings, network
from ...module_utils._health.checks import timestamp
from ...module_utils._health.judging import without_repeats
from ...module_utils._node import evidence
from ...module_utils._node.state import build_of
from ...module_utils._problems import COMPUTED, OF_HEALTH, problem, status_of, subject_of, without_ignored
from ...module_utils._system.masking import masked
from ...module_utils._types import Accelerator, DeviceResult, Finding, Problem
from .._state.history import STATUSES
from .._state.host import Host
from .._state.plan import PlannedImage
from .._state.records import ReportEntry, ReportImage
from .._state.run import Run
from .._state.version import Version

FORMAT = 2
FAILED = STATUSES[:2]


def _devices(version: Version, problems: list[Problem]) -> list[DeviceResult]:
    """List every device: those that were tested, those that were not, and those that cannot be."""
    accelerator = version.facts["accelerator"]
    if version.result and version.result["devices"]:
        devices = version.result["devices"]
    else:
        devices = [evidence.untested(unit["device"], unit) for unit in (version.plan.spec["units"] if version.plan.spec else [])]
    return evidence.with_evidence([*devices, *evidence.unprobed_cards(devices, accelerator)], accelerator, problems)


def hardware(accelerator: Accelerator) -> str:
    models = Counter(card["model"] for card in accelerator["devices"] if card["vendor"] == accelerator["vendor"])
    return ", ".join(f"{count} x {model}" for model, count in models.items()) or "CPU"


def status(problems: list[Problem], devices: list[DeviceResult]) -> str:
    if any(each["code"] in ("unreachable", "no_answer") for each in problems):
        return "unreachable"
    return status_of(problems, devices)


def _image(image: PlannedImage) -> ReportImage:
    return {
        "name": image.name,
        "digest": image.digest or None,
        "local_reference": image.local_reference or None,
        "created": image.created,
        "recipe": image.recipe,
    }


def _outdated(torch_version: str) -> list[Problem]:
    """Warn of CVE-2025-32434 and CVE-2026-24747. NVIDIA's builds named 2.10.0a0 are from before the last fix."""
    found = re.match(r"([0-9]+)\.([0-9]+)(\.0(?:a|b|\.dev))?", torch_version)
    if not found or (int(found[1]), int(found[2]), not found[3]) >= (2, 10, True):
        return []
    return [problem("torch_outdated", f"PyTorch {torch_version} lets a model's file run code, even with weights_only (CVE-2026-24747)")]


def _problems(version: Version) -> list[Problem]:
    """Return each problem once. The survey's wording wins, for what the probe and the comparison have found again."""
    surveyed = set(map(subject_of, version.plan.problems))
    own = [each for each in version.problems if each["code"] not in OF_HEALTH or subject_of(each) not in surveyed]
    of_probe = version.result["problems"] if version.result else []
    if version.result and version.result["torch"]:
        own += _outdated(version.result["torch"]["version"])
    problems = without_ignored(without_repeats([*own, *version.plan.problems, *of_probe]), version.settings.ignore_checks)
    if version.result and all(device["status"] in COMPUTED for device in version.result["devices"]):
        return [each for each in problems if each["code"] != "compatibility_unknown"]  # It is known now.
    return problems


def _was_passed_over(version: Version) -> bool:
    """Say whether the node keeps another image than the planned one, which is not merely staged."""
    planned, active = version.plan.image, version.active
    if planned is None or active is None or (version.ready and (version.to_switch or version.switched)):
        return False
    return (planned.name, planned.build) != (active["image"]["name"], build_of(active["image"]))


def unsurveyed_entry(problem: Problem, now: str) -> ReportEntry:
    return {
        "status": status([problem], []), "checked_at": now, "vendor": None, "accelerator": "-", "cpu": None,
        "driver_version": None, "engine": None, "namespace": None, "image": None, "active_digest": None,
        "active_recipe": None, "rejected_images": [], "run_flags": [], "verify_level": None, "torch_version": None,
        "torch_file": None, "devices": [], "allreduce": None, "network_allreduce": None, "problems": [problem],
        "findings": [], "candidate_image": None, "versions": {},
    }  # fmt: skip


def _version_entry(version: Version, now: str, is_plan: bool) -> ReportEntry:
    """Describe one version on a node. In a plan, as of check mode, its image is the one that it would get."""
    accelerator, engine, result = version.facts["accelerator"], version.facts["engine"], version.result
    problems = _problems(version)
    devices = _devices(version, problems)
    image, candidate = _image(version.plan.image) if version.plan.image else None, None
    torch = result["torch"] if result else None
    if version.active and _was_passed_over(version) and not is_plan:
        image, candidate, torch = _image(PlannedImage.from_node(version.active["image"])), image, None
    flags = engine_of(engine).spec_flags(version.plan.spec) if engine and version.plan.spec else []
    found: ReportEntry = {
        "status": status(problems, devices),
        "checked_at": now,
        "vendor": accelerator["vendor"],
        "accelerator": hardware(accelerator),
        "cpu": version.facts["cpu"],
        "driver_version": accelerator["driver_version"],
        "engine": engine["name"] if engine else None,
        "namespace": engine.get("namespace") if engine else None,
        "image": image,
        "candidate_image": candidate,
        "active_digest": version.active["image"]["digest"] if version.active else None,
        "active_recipe": version.active["image"].get("recipe") if version.active else None,
        "rejected_images": version.plan.rejected,
        "run_flags": [masked(flag) for flag in flags],
        "verify_level": result["level"] if result else None,
        "torch_version": torch["version"] if torch else None,
        "torch_file": torch["file"] if torch else None,
        "devices": devices,
        "allreduce": result["allreduce"] if result else None,
        "network_allreduce": version.host.network,
        "problems": problems,
        "findings": [],
        "versions": {},
        "active_ports": len(network.active(accelerator.get("ports", []))),
    }
    if result and "links" in result:
        found["links"] = result["links"]
    if version.host.drain_reason:
        found["drain_reason"] = version.host.drain_reason
    if version.name:
        found["version"] = version.name
    return found


def entry(node: Host, now: str, is_plan: bool = False) -> ReportEntry:
    """Describe a node by its first version, with an entry for each one that has a name."""
    named = {each.name: _version_entry(each, now, is_plan) for each in node.versions if each.name}
    return {**_version_entry(node.lead, now, is_plan), "versions": named}


def other_versions(node: ReportEntry) -> dict[str, ReportEntry]:
    """Return the entries of the versions that the node's own keys do not describe."""
    return {name: each for name, each in node["versions"].items() if name != node.get("version")}


def worst_status(node: ReportEntry) -> str:
    return min((each["status"] for each in (node, *other_versions(node).values())), key=STATUSES.index)


def has_failed(node: ReportEntry) -> bool:
    """Say whether any of the node's versions has."""
    return worst_status(node) in FAILED


def label(host: str, version: str | None) -> str:
    return f"{host} ({version})" if version else host


def unvisited_entry() -> ReportEntry:
    return unsurveyed_entry(problem("not_visited", "No run has surveyed or tested it yet"), timestamp())


def of_run(run: Run) -> dict[str, ReportEntry]:
    """Return the entry of every node that took part, in the play's order, with only what this run has found."""
    now, found = timestamp(), {}
    for host in run.roster.hosts:
        if host in run.nodes:
            found[host] = entry(run.nodes[host], now, run.check_mode)
        elif host in run.roster.unsurveyed:
            found[host] = unsurveyed_entry(run.roster.unsurveyed[host], now)
    return found


def _reminded(entry: ReportEntry, open_now: list[Finding], node: Host | None) -> ReportEntry:
    problems = [*entry["problems"], *findings.reminders(open_now, entry["problems"])]
    devices = evidence.with_evidence(entry["devices"], node.facts["accelerator"], problems) if node else []
    return {**entry, "status": status(problems, devices), "devices": devices, "problems": problems, "findings": open_now}


def _builds(version: Version) -> list[str]:
    return [*([version.image.build] if version.plan.image else []), *([build_of(version.active["image"])] if version.active else [])]


def with_findings(run: Run, host: str, entry: ReportEntry) -> ReportEntry:
    """Return an entry with the node's open findings, which count whether or not this run could test for them.

    One that may be the fault of an image counts only for the version that has this image.
    """
    node = run.nodes.get(host)
    if not node:
        last = run.state.last_reports([host]).get(host)
        return _reminded(entry, last["findings"] if last else [], None)
    counting = findings.in_force(node.findings, entry["devices"], node.lead.settings)
    if not counting:
        return entry
    of_others = {build for version in node.others for build in _builds(version)} - set(_builds(node.lead))
    first = _reminded(entry, [each for each in counting if each["drains"] or each["image"] not in of_others], node)
    named: dict[str, ReportEntry] = {node.lead.name: {**first, "versions": {}}} if node.lead.name else {}
    for version in node.others:
        own = [each for each in counting if each["drains"] or each["image"] in (None, *_builds(version))]
        named[version.name] = _reminded(entry["versions"][version.name], own, node)
    return {**first, "findings": counting, "versions": named}


def untested_text(nodes: Iterable[ReportEntry]) -> str:
    """Say how many nodes and devices nothing is known of, or nothing if all were tested."""
    listed = list(nodes)
    node_count = sum(node["status"] == "untested" for node in listed)
    device_count = sum(device["status"] == "untested" and bool(device["device"]) for node in listed for device in node["devices"])
    counts = [f"{count} {noun}{'s' if count > 1 else ''}" for count, noun in ((node_count, "node"), (device_count, "device")) if count]
    return f"{' and '.join(counts)} not tested" if counts else ""


def _left_out_of(entry: ReportEntry) -> Iterator[tuple[str, str]]:
    for device in entry["devices"]:
        yield from device.get("left_out", {}).items()
    if entry["allreduce"]:
        yield from entry["allreduce"].get("left_out", {}).items()
    if "links" in entry and "left_out" in entry["links"]:
        yield "copies between cards", entry["links"]["left_out"]


def left_out(nodes: dict[str, ReportEntry]) -> dict[tuple[str, str], list[str]]:
    """Return a part of the tests and why it was left out -> the nodes on which it was."""
    found: dict[tuple[str, str], list[str]] = {}
    for host, node in nodes.items():
        for version in (node, *other_versions(node).values()):
            for part_and_reason in dict.fromkeys(_left_out_of(version)):
                found.setdefault(part_and_reason, []).append(label(host, version.get("version")))
    return found


@dataclass
class Cause:
    """The problems that share a code and a remedy."""

    severity: str
    code: str
    category: str
    remedy: str
    messages: dict[str, list[str]] = field(default_factory=dict)  # message -> the nodes that have it


def causes(nodes: dict[str, ReportEntry], shared: list[Problem]) -> list[Cause]:
    """Group the problems of the run and of its nodes, errors first."""
    found: dict[tuple[str, str, str, str], Cause] = {}

    def add(problem: Problem, host: str | None = None) -> None:
        key = problem["severity"], problem["code"], problem["category"], problem["remedy"]
        hosts = found.setdefault(key, Cause(*key)).messages.setdefault(problem["message"], [])
        if host and hosts[-1:] != [host]:  # Several of its cards may share one message.
            hosts.append(host)

    for each in shared:
        add(each)
    for host, node in nodes.items():
        versions = [node, *other_versions(node).values()]
        of_host = [each for each in node["problems"] if all(each in version["problems"] for version in versions)]
        for each in of_host:
            add(each, host)
        for version in versions:
            for each in version["problems"]:
                if each not in of_host:
                    add(each, label(host, version.get("version", "default")))
    return [found[key] for key in sorted(found)]


def tally(statuses: Iterable[str]) -> str:
    counts = Counter(statuses)
    return ", ".join(f"{counts[name]} {name}" for name in STATUSES if counts[name])
