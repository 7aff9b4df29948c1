"""Finds the node that differs from those like it. All pure."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from ...module_utils._problems import problem
from ...module_utils._types import DeviceResult, Problem
from .._state.records import ReportEntry

Fleet = Mapping[str, ReportEntry]  # by host
Trait = TypeVar("Trait", int, str)


def _card_models(entry: ReportEntry) -> list[str | None]:
    """Return the model of each physical card. The partitions of one share its PCI address."""
    by_address = {device["pci_address"]: device["model"] for device in entry["devices"] if device["pci_address"]}
    return list(by_address.values())


def _usual(traits: Mapping[str, Trait | None]) -> tuple[Trait, str] | None:
    """Return the trait that two thirds of the hosts share, and in words how many those are."""
    usual, count = Counter(traits.values()).most_common(1)[0]
    return None if usual is None or 3 * count < 2 * len(traits) else (usual, f"{count} of {len(traits)} nodes")


def _different(code: str, traits: Mapping[str, str | None], model: str | None) -> Iterator[tuple[str, Problem]]:
    """Yield each host whose trait is not the usual one. A trait that is unknown is not odd."""
    usual = _usual(traits)
    for host, trait in traits.items():
        if usual and trait not in (None, usual[0]):
            yield host, problem(code, f"It has {trait}, while {usual[1]} with {model} have {usual[0]}")


def _lower_cards(fleet: Fleet, model: str | None, key: str, code: str, words: str) -> Iterator[tuple[str, Problem]]:
    """Yield each card whose figure is below even the lowest that like nodes usually have. This finds a node's only card too."""
    figures: dict[str, dict[str | None, int]] = {}
    for host, entry in fleet.items():
        of_devices = {device["pci_address"]: device.get(key) for device in entry["devices"] if device["model"] == model}
        figures[host] = {address: figure for address, figure in of_devices.items() if isinstance(figure, int)}
    usual = _usual({host: min(of_cards.values(), default=None) for host, of_cards in figures.items()})
    for host, of_cards in figures.items():
        for address, figure in of_cards.items():
            if usual and figure < usual[0]:
                found = problem(code, f"{address}: {words.format(figure, usual[0])} on {usual[1]} with {model}")
                yield host, {**found, "pci_address": address}


def _fewer_ports(fleet: Fleet, model: str | None) -> Iterator[tuple[str, Problem]]:
    """A port that has been down since the boot looks like one without a cable, but for this comparison."""
    counts = {host: entry.get("active_ports") for host, entry in fleet.items()}
    usual = _usual(counts)
    for host, count in counts.items():
        if usual and count is not None and count < usual[0]:
            yield host, problem("network_degraded", f"It has {count} active RDMA ports, while {usual[1]} with {model} have {usual[0]}")


def _among(alike: Fleet, model: str | None) -> Iterator[tuple[str, Problem]]:
    drivers = {host: f"driver {entry['driver_version']}" if entry["driver_version"] else None for host, entry in alike.items()}
    yield from _different("odd_driver", drivers, model)
    yield from _different("odd_card_count", {host: f"{len(_card_models(entry))} cards" for host, entry in alike.items()}, model)
    yield from _lower_cards(alike, model, "link_width", "link_degraded", "its PCIe link is x{}, and no card's is below x{}")
    yield from _lower_cards(alike, model, "power_limit_watts", "power_capped", "its power limit is {} W, and no card's is below {} W")
    yield from _fewer_ports(alike, model)


def _usual_firmware(devices: Iterable[DeviceResult]) -> dict[str | None, str]:
    """Return model -> the firmware that two thirds of these have."""
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for device in devices:
        if "firmware" in device:
            counts[device["model"]][device["firmware"]] += 1
    return {model: firmware for model, each in counts.items() for firmware, count in each.items() if 3 * count >= 2 * sum(each.values())}


def odd_firmware(fleet: Fleet) -> dict[str, dict[str, str]]:
    """Return host -> device -> how its firmware differs from that of the fleet's like cards, or else of its node's.

    That is no problem in itself, but it can explain one.
    """
    in_fleet = _usual_firmware(device for entry in fleet.values() for device in entry["devices"])
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for host, entry in fleet.items():
        usual = {**_usual_firmware(entry["devices"]), **in_fleet}
        for device in entry["devices"]:
            own, of_others = device.get("firmware"), usual.get(device["model"])
            if device["device"] and own and of_others and own != of_others:
                found[host][device["device"]] = f"is {own}, while most like cards have {of_others}"
    return found


def oddities(fleet: Fleet) -> dict[str, list[Problem]]:
    """Return, by host, how it differs from at least two thirds of the nodes with the same CPU and model of card."""
    alike: dict[tuple[str | None, str | None], dict[str, ReportEntry]] = defaultdict(dict)
    for host, entry in fleet.items():
        models = _card_models(entry)
        if models:
            main_model = Counter(models).most_common(1)[0][0]
            alike[entry["cpu"], main_model][host] = entry

    found = defaultdict(list)
    for (_cpu, model), entries in alike.items():
        for host, oddity in _among(entries, model):
            found[host].append(oddity)
    return found
