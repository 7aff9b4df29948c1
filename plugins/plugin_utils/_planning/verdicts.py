"""Finds the slow device and the odd node in a fleet. All pure; docs/verification.md explains the thresholds."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from ...module_utils._problems import ERROR, problem
from ...module_utils._system.numbers import Record
from ...module_utils._system.probing import label
from .datasheet import ATTAINABLE

FEWEST_PEERS = 3
REMEMBERED = 5
MAD_TO_SIGMA = 1.4826
MOST_NOISE = 0.5  # of the median. A few noisy peers would otherwise excuse any rate.
THRESHOLDS = ("slow_peer_shortfall", "slow_peer_deviations", "slow_history_shortfall", "slow_datasheet_fraction")

# model, partition, image digest, number format, matrix size
PeerKey = tuple[str, str, str, str, int]
Fleet = dict[str, Record]  # host -> report entry


def measurements(node: Record) -> Iterator[tuple[PeerKey, Record, float]]:
    for device in node["devices"]:
        if device["status"] in ("pass", "warn") or device.get("slow"):
            # A CPU's matrix size follows its usable threads, and one that has lost threads must stay with its peers.
            size = 0 if device["device"] == "cpu" else device["matrix_size"]
            for name, rate in device["matmul_tflops"].items():
                yield (device["model"] or "", device["partition"] or "", node["image"]["digest"], name, size), device, rate


def peer_groups(fleet: Fleet) -> dict[PeerKey, list[tuple[str, Record, float]]]:
    groups = defaultdict(list)
    for host, node in fleet.items():
        for key, device, rate in measurements(node):
            groups[key].append((host, device, rate))
    return groups


def peer_norms(fleet: Fleet) -> dict[PeerKey, tuple[float, float]]:
    """Each group's median, and its standard deviation as the median absolute deviation estimates it."""
    norms = {}
    for key, members in peer_groups(fleet).items():
        if len(members) >= FEWEST_PEERS:
            median = statistics.median(rate for _host, _device, rate in members)
            norms[key] = median, MAD_TO_SIGMA * statistics.median(abs(rate - median) for _host, _device, rate in members)
    return norms


def _history_key(key: PeerKey, device: Record) -> str:
    return " ".join(map(str, (device["pci_address"], device["uuid"], device["device"], *key)))


def suspicions(node: Record, norms: dict[PeerKey, tuple[float, float]], earlier: dict[str, list[float]], limits: Record) -> list[Record]:
    """One for each rate that is too low, with the most telling comparison that it fails."""
    found = []
    for key, device, rate in measurements(node):
        tests = []
        if key in norms:
            median, sigma = norms[key]
            noise = min(sigma * limits["slow_peer_deviations"], median * MOST_NOISE)
            floor = median - max(median * limits["slow_peer_shortfall"], noise)
            tests.append(("slow_against_peers", floor, median, "the median of its peers"))
        if past := earlier.get(_history_key(key, device)):
            usual = statistics.median(past)
            tests.append(("slow_against_history", usual * (1 - limits["slow_history_shortfall"]), usual, "its own earlier rate"))
        if not device["partition"] and (attainable := ATTAINABLE.get((device["pci_id"], key[3]))):
            tests.append(
                ("slow_against_datasheet", attainable * limits["slow_datasheet_fraction"], attainable, "what this model can reach")
            )
        if failed := [dict(zip(("code", "floor", "expected", "basis"), test)) for test in tests if rate < test[1]]:
            found.append({"device": device["device"], "format": key[3], "tests": failed})
    return found


def accuse(devices: list[Record], suspected: list[Record], again: list[Record], is_error: bool) -> list[Record]:
    """Judge suspects by the better of two measurements, updating devices. One that could not be measured again is not accused."""
    first, second = ({device["device"]: device for device in each} for each in (devices, again))
    problems = []
    for suspicion in suspected:
        device, repeat, name = first[suspicion["device"]], second[suspicion["device"]], suspicion["format"]
        if repeat["status"] == "fail":
            device["status"] = "fail"
        if repeat["status"] != "pass" or name not in repeat["matmul_tflops"]:
            continue
        rate = device["matmul_tflops"][name] = max(device["matmul_tflops"][name], repeat["matmul_tflops"][name])
        test = next((test for test in suspicion["tests"] if rate < test["floor"]), None)
        if test and not device.get("slow"):
            shortfall = f"{1 - rate / test['expected']:.0%} below {test['basis']} ({test['expected']:.3g})"
            message = f"{label(device)}: {name} matmul reaches {rate:.3g} TFLOP/s at best of two, {shortfall}"
            problems.append(problem(test["code"], message, severity=ERROR if is_error else None))
        if test:
            device.update(status="fail" if is_error else "warn", slow=[*device.get("slow", []), name])
    return problems


def remembered(node: Record, earlier: dict[str, list[float]]) -> dict[str, list[float]]:
    """The history after this run. A slow result is left out, or the norm would sink with the device."""
    digest = str((node["image"] or {}).get("digest"))
    fresh = {_history_key(key, device): rate for key, device, rate in measurements(node) if not device.get("slow")}
    kept = {key: rates for key, rates in earlier.items() if not fresh or digest in key}
    return {**kept, **{key: [*kept.get(key, []), rate][-REMEMBERED:] for key, rate in fresh.items()}}


def oddities(fleet: Fleet) -> dict[str, list[Record]]:
    """Host -> how it differs from at least two thirds of the nodes with the same CPU and model of card."""
    alike = defaultdict(list)
    for host, node in fleet.items():
        cards = {device["pci_address"]: device["model"] for device in node["devices"] if device["pci_address"]}
        if cards:
            traits = {"odd_driver": node["driver_version"], "odd_card_count": len(cards)}
            alike[node["cpu"], Counter(cards.values()).most_common(1)[0][0]].append((host, traits))
    found = defaultdict(list)
    for (_cpu, model), members in alike.items():
        for code, wording in (("odd_driver", "driver {}"), ("odd_card_count", "{} cards")):
            usual, count = Counter(traits[code] for _host, traits in members).most_common(1)[0]
            for host, traits in members if 3 * count >= 2 * len(members) else []:
                if traits[code] and usual and traits[code] != usual:
                    others = f"{count} of {len(members)} nodes with {model} have {wording.format(usual)}"
                    found[host].append(problem(code, f"It has {wording.format(traits[code])}, while {others}"))
    return found
