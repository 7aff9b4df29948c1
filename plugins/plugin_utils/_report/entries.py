"""A node's record at the end of a run -> its entry in report.json."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ...module_utils._engines.known import engine_of
from ...module_utils._problems import errors
from ...module_utils._system.numbers import Record

FORMAT = 1
STATUSES = ("fail", "unreachable", "warn", "untested", "pass")  # worst first
FAILED = STATUSES[:2]


def _devices(node: Record) -> list[Record]:
    """Every device is listed: those that were tested, those that were not, and those that cannot be."""
    spec = (node["plan"] or {}).get("spec") or {"units": []}
    accelerator = node["facts"]["accelerator"] if node["facts"] else {"devices": [], "state": None}
    keys = ("device", "pci_address", "uuid", "model")
    blank: Record = {"status": "untested", "matmul_tflops": {}}
    devices = (node["result"] or {}).get("devices") or [{**{key: unit[key] for key in keys}, **blank} for unit in spec["units"]]
    listed = {device["pci_address"] for device in devices}
    rest = [card for card in accelerator["devices"] if card["pci_address"] not in listed]
    bad = accelerator["state"] in ("degraded", "broken")
    return devices + [
        {
            **{key: card.get(key) for key in keys},
            **blank,
            **({"status": "fail"} if bad and not card["usable"] and card["vendor"] == accelerator["vendor"] else {}),
        }
        for card in rest
    ]


def hardware(facts: Record | None) -> str:
    if not facts:
        return "-"
    cards = [card for card in facts["accelerator"]["devices"] if card["vendor"] == facts["accelerator"]["vendor"]]
    return ", ".join(f"{count} x {model}" for model, count in Counter(card["model"] for card in cards).items()) or "CPU"


def status(problems: list[Record], devices: list[Record]) -> str:
    if any(entry["code"] == "unreachable" for entry in problems):
        return "unreachable"
    if errors(problems):
        return "fail"
    if not any(device["status"] in ("pass", "warn") for device in devices):
        return "untested"
    return "warn" if problems else "pass"


def _image(image: Record | None) -> Record | None:
    return image and {key: image.get(key) for key in ("name", "digest", "local_reference", "created", "recipe")}


def entry(node: Record, now: str) -> Record:
    facts, plan, result = node["facts"], node["plan"] or {}, node["result"] or {}
    accelerator, engine = (facts["accelerator"], facts["engine"]) if facts else ({}, None)
    devices = _devices(node)
    problems = node["problems"] + plan.get("problems", []) + result.get("problems", [])
    if result and all(device["status"] in ("pass", "warn") for device in result["devices"]):
        problems = [each for each in problems if each["code"] != "compatibility_unknown"]  # It is known now.
    return {
        "status": status(problems, devices),
        "checked_at": now,
        "vendor": accelerator.get("vendor"),
        "accelerator": hardware(facts),
        "cpu": facts and facts["cpu"],
        "driver_version": accelerator.get("driver_version"),
        "engine": engine and engine["name"],
        "namespace": engine and engine.get("namespace"),
        "image": _image(plan.get("image")),
        "active_digest": node["active"]["image"]["digest"] if node.get("active") else None,
        "active_recipe": node["active"]["image"].get("recipe") if node.get("active") else None,
        "rejected_images": plan.get("rejected", []),
        "run_flags": engine_of(engine).spec_flags(plan["spec"]) if engine and plan.get("spec") else [],
        "verify_level": result.get("level"),
        "torch_version": (result.get("torch") or {}).get("version"),
        "torch_file": (result.get("torch") or {}).get("file"),
        "devices": devices,
        "allreduce": result.get("allreduce") or None,
        "network_allreduce": result.get("network"),
        "problems": problems,
    }


def causes(nodes: dict[str, Record], shared: list[Record]) -> list[Record]:
    """Problems grouped by cause, errors first: {code, severity, remedy, messages: {message: [node]}}."""
    groups: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    pairs = [(None, each) for each in shared] + [(name, each) for name, node in nodes.items() for each in node["problems"]]
    for name, each in pairs:
        hosts = groups.setdefault((each["severity"], each["code"], each["remedy"]), {}).setdefault(each["message"], [])
        if name is not None:
            hosts.append(name)
    return [{"severity": key[0], "code": key[1], "remedy": key[2], "messages": groups[key]} for key in sorted(groups)]


def tally(nodes: Mapping[Any, Record]) -> str:
    counts = Counter(node["status"] for node in nodes.values())
    return ", ".join(f"{counts[name]} {name}" for name in STATUSES if counts[name])
