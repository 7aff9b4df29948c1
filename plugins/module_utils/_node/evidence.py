"""Adds to each device's result what its card and the node's problems say of it. All pure."""

from __future__ import annotations

from .._problems import errors, place_of
from .._types import Accelerator, Card, DeviceResult, Evidence, Problem, Unit


def problems_of(device: DeviceResult, problems: list[Problem]) -> list[Problem]:
    """Return the problems of a device, and of its whole card. Those of another partition do not count."""
    of_its_card = [each for each in problems if place_of(each) == place_of(device)]
    return [each for each in of_its_card if not device.get("partition") or each["device"] in (None, device["device"])]


def untested(name: str | None, source: Card | Unit, status: str = "untested") -> DeviceResult:
    return {
        "device": name,
        "pci_address": source["pci_address"],
        "uuid": source["uuid"],
        "model": source["model"],
        "status": status,
        "matmul_tflops": {},
    }


def unprobed_cards(listed: list[DeviceResult], accelerator: Accelerator) -> list[DeviceResult]:
    """Return an entry for each card that is not among the listed devices. One that its driver cannot use has failed."""
    addresses, is_sick = {device["pci_address"] for device in listed}, accelerator["state"] in ("degraded", "broken")
    return [
        untested(None, card, "fail" if is_sick and not card["usable"] and card["vendor"] == accelerator["vendor"] else "untested")
        for card in accelerator["devices"]
        if card["pci_address"] not in addresses
    ]


def _evidence(card: Card, driver_version: str | None) -> Evidence:
    return {
        "model": card["model"],
        "pci_address": card["pci_address"],
        "pci_id": card["pci_id"],
        "serial": card.get("serial"),
        "uuid": card["uuid"],
        "part_number": card.get("part_number"),
        "firmware": card.get("firmware"),
        "driver_version": driver_version,
        "counters": card.get("signals", {}),
        "log": card.get("log", []),
        "findings": [],
    }


def _of_hardware(device: DeviceResult, problems: list[Problem]) -> list[Problem]:
    return [each for each in problems_of(device, problems) if each["category"] == "hardware"]


def _with_status(device: DeviceResult, problems: list[Problem]) -> DeviceResult:
    own = _of_hardware(device, problems)
    if errors(own):
        return {**device, "status": "fail"}
    return {**device, "status": "warn"} if own and device["status"] == "pass" else device


def _with_card(device: DeviceResult, card: Card, driver_version: str | None, problems: list[Problem]) -> DeviceResult:
    result, signals = device.copy(), card.get("signals", {})
    width, watts = signals.get("link_width"), signals.get("power_limit")
    if "serial" in card:
        result["serial"] = card["serial"]
    if "firmware" in card:
        result["firmware"] = card["firmware"]
    if isinstance(width, int):
        result["link_width"] = width
    if isinstance(watts, int):
        result["power_limit_watts"] = watts

    own = _of_hardware(device, problems)
    if own:  # Evidence that it has already was read after the probe, and so is the later.
        earlier = device.get("evidence") or _evidence(card, driver_version)
        result["evidence"] = {**earlier, "findings": [f"{each['code']}: {each['message']}" for each in own]}
    return result


def with_evidence(devices: list[DeviceResult], accelerator: Accelerator, problems: list[Problem]) -> list[DeviceResult]:
    """Return the devices with their cards' identity. One that a problem names is no longer green, and gets the evidence."""
    cards = {card["pci_address"]: card for card in accelerator["devices"]}
    return [
        _with_card(device, cards[device["pci_address"]], accelerator["driver_version"], problems)
        if device["pci_address"] in cards
        else device
        for device in [_with_status(each, problems) for each in devices]
    ]
