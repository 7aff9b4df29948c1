"""Finds the slow device and the odd node in a fleet. All pure; docs/verification.md explains the thresholds."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils._problems import ERROR, problem
from ...module_utils._system.probing import label
from ...module_utils._types import DeviceResult, Problem
from .._settings.groups import NodeSettings
from .._state.node import Comparison, Suspicion
from .._state.records import ReportEntry
from .datasheet import ATTAINABLE

FEWEST_PEERS = 3
REMEMBERED = 5  # rates for each device and number format
MAD_TO_SIGMA = 1.4826
MOST_NOISE = 0.5  # of the median. A few noisy peers would otherwise excuse any rate.

Fleet = Mapping[str, ReportEntry]  # by host
RateHistory = dict[str, list[float]]  # Measurement.history_key -> its latest rates


class PeerKey(NamedTuple):
    """What two rates must have in common to be compared. The history's keys hold these fields, in this order."""

    model: str
    partition: str
    image_digest: str
    number_format: str
    matrix_size: int


class Norm(NamedTuple):
    """What is usual among peers."""

    median: float
    sigma: float  # the standard deviation, as the median absolute deviation estimates it


@dataclass(frozen=True)
class Measurement:
    """One device's matmul rate in one number format."""

    key: PeerKey
    device: DeviceResult
    rate: float

    @property
    def history_key(self) -> str:
        parts = (self.device["pci_address"], self.device["uuid"], self.device["device"], *self.key)
        return " ".join(map(str, parts))


def _tested_digest(entry: ReportEntry) -> str:
    image = entry["candidate_image"] or entry["image"]
    return (image["digest"] or "") if image else ""


def measurements(entry: ReportEntry) -> Iterator[Measurement]:
    """Yield the rates of the devices that computed correctly, slow ones included."""
    digest = _tested_digest(entry)
    for device in entry["devices"]:
        if device["status"] not in ("pass", "warn") and not device.get("slow"):
            continue
        # A CPU's matrix size follows its usable threads, and one that has lost threads must stay with its peers.
        size = 0 if device["device"] == "cpu" else device.get("matrix_size", 0)
        for number_format, rate in device["matmul_tflops"].items():
            key = PeerKey(device["model"] or "", device.get("partition") or "", digest, number_format, size)
            yield Measurement(key, device, rate)


def peer_groups(fleet: Fleet) -> dict[PeerKey, list[tuple[str, Measurement]]]:
    """Group the rates that can be compared, each with its host."""
    groups = defaultdict(list)
    for host, entry in fleet.items():
        for measurement in measurements(entry):
            groups[measurement.key].append((host, measurement))
    return groups


def peer_norms(fleet: Fleet) -> dict[PeerKey, Norm]:
    """Return the norm of each group that is large enough to have one."""
    norms = {}
    for key, members in peer_groups(fleet).items():
        rates = [measurement.rate for _host, measurement in members]
        if len(rates) >= FEWEST_PEERS:
            median = statistics.median(rates)
            norms[key] = Norm(median, MAD_TO_SIGMA * statistics.median(abs(rate - median) for rate in rates))
    return norms


def _comparisons(
    measurement: Measurement, norms: Mapping[PeerKey, Norm], earlier: RateHistory, settings: NodeSettings
) -> Iterator[Comparison]:
    """Yield all that a rate can be compared with, the most telling first."""
    norm = norms.get(measurement.key)
    if norm:
        noise = min(norm.sigma * settings.slow_peer_deviations, norm.median * MOST_NOISE)
        floor = norm.median - max(norm.median * settings.slow_peer_shortfall, noise)
        yield Comparison("slow_against_peers", floor, norm.median, "the median of its peers")

    past_rates = earlier.get(measurement.history_key)
    if past_rates:
        usual = statistics.median(past_rates)
        floor = usual * (1 - settings.slow_history_shortfall)
        yield Comparison("slow_against_history", floor, usual, "its own earlier rate")

    device = measurement.device
    attainable = ATTAINABLE.get((device.get("pci_id") or "", measurement.key.number_format))
    if attainable and not device["partition"]:
        floor = attainable * settings.slow_datasheet_fraction
        yield Comparison("slow_against_datasheet", floor, attainable, "what this model can reach")


def suspicions(entry: ReportEntry, norms: Mapping[PeerKey, Norm], earlier: RateHistory, settings: NodeSettings) -> list[Suspicion]:
    """Return a suspicion for each of the node's rates that is too low."""
    found = []
    for measurement in measurements(entry):
        comparisons = _comparisons(measurement, norms, earlier, settings)
        failed = [comparison for comparison in comparisons if measurement.rate < comparison.floor]
        if failed:
            found.append(Suspicion(str(measurement.device["device"]), measurement.key.number_format, failed))
    return found


def _slow_problem(device: DeviceResult, number_format: str, comparison: Comparison, is_error: bool) -> Problem:
    rate = device["matmul_tflops"][number_format]
    shortfall = f"{1 - rate / comparison.expected:.0%} below {comparison.basis} ({comparison.expected:.3g})"
    message = f"{label(device)}: {number_format} matmul reaches {rate:.3g} TFLOP/s at best of two, {shortfall}"
    return problem(comparison.code, message, severity=ERROR if is_error else None)


def accuse(devices: list[DeviceResult], suspected: list[Suspicion], again: list[DeviceResult], is_error: bool) -> list[Problem]:
    """Judge each suspect by the better of its two measurements, and return one problem for each slow device.

    This updates the rates and statuses in devices. One that could not be measured again is not accused.
    """
    first = {device["device"]: device for device in devices}
    second = {device["device"]: device for device in again}
    problems = []
    for suspicion in suspected:
        device, repeat, number_format = first[suspicion.device], second[suspicion.device], suspicion.number_format
        if repeat["status"] == "fail":
            device["status"] = "fail"
        if repeat["status"] != "pass" or number_format not in repeat["matmul_tflops"]:
            continue

        best = max(device["matmul_tflops"][number_format], repeat["matmul_tflops"][number_format])
        device["matmul_tflops"][number_format] = best
        still_failed = [comparison for comparison in suspicion.failed if best < comparison.floor]
        if not still_failed:
            continue
        if not device.get("slow"):
            problems.append(_slow_problem(device, number_format, still_failed[0], is_error))
        device["status"] = "fail" if is_error else "warn"
        device["slow"] = [*device.get("slow", []), number_format]
    return problems


def remembered(entry: ReportEntry, earlier: RateHistory) -> RateHistory:
    """Return the node's history after this run.

    A slow result is left out, or the norm would sink with the device. New rates replace those of other images.
    """
    new_rates = {each.history_key: each.rate for each in measurements(entry) if not each.device.get("slow")}
    if not new_rates:
        return dict(earlier)
    history = {key: rates for key, rates in earlier.items() if _tested_digest(entry) in key}
    for key, rate in new_rates.items():
        history[key] = [*history.get(key, []), rate][-REMEMBERED:]
    return history


def _card_models(entry: ReportEntry) -> list[str | None]:
    """Return the model of each physical card. The partitions of one share its PCI address."""
    by_address = {device["pci_address"]: device["model"] for device in entry["devices"] if device["pci_address"]}
    return list(by_address.values())


def _odd_ones(code: str, traits: dict[str, str | None], model: str | None) -> Iterator[tuple[str, Problem]]:
    """Yield each host whose trait differs from one that two thirds share. A trait that is unknown is not odd."""
    usual, count = Counter(traits.values()).most_common(1)[0]
    if usual is None or 3 * count < 2 * len(traits):
        return
    for host, trait in traits.items():
        if trait not in (None, usual):
            yield host, problem(code, f"It has {trait}, while {count} of {len(traits)} nodes with {model} have {usual}")


def oddities(fleet: Fleet) -> dict[str, list[Problem]]:
    """Return, by host, how it differs from at least two thirds of the nodes with the same CPU and model of card."""
    alike: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for host, entry in fleet.items():
        models = _card_models(entry)
        if models:
            main_model = Counter(models).most_common(1)[0][0]
            alike[entry["cpu"], main_model].append(host)

    found = defaultdict(list)
    for (_cpu, model), hosts in alike.items():
        drivers: dict[str, str | None] = {}
        card_counts: dict[str, str | None] = {}
        for host in hosts:
            version = fleet[host]["driver_version"]
            drivers[host] = f"driver {version}" if version else None
            card_counts[host] = f"{len(_card_models(fleet[host]))} cards"
        for host, oddity in (
            *_odd_ones("odd_driver", drivers, model),
            *_odd_ones("odd_card_count", card_counts, model),
        ):
            found[host].append(oddity)
    return found
