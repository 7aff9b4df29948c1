"""Finds the slow device in a fleet. All pure; docs/reference/verification.md explains the thresholds."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...module_utils._problems import COMPUTED, ERROR, of_device, problem
from ...module_utils._system.probing import label
from ...module_utils._types import Allreduce, DeviceResult, Problem
from .._settings.groups import NodeSettings
from .._state.records import ReportEntry
from .._state.suspicion import Comparison, Suspicion
from . import rates
from .datasheet import ATTAINABLE
from .oddities import Fleet
from .rates import Measurement, PeerKey

FEWEST_PEERS = 3
REMEMBERED = 5  # values of each rate
MAD_TO_SIGMA = 1.4826
MOST_NOISE = 0.5  # of the median. A few noisy peers would otherwise excuse any rate.

RateHistory = dict[str, list[float]]  # Measurement.history_key -> its latest rates


class Norm(NamedTuple):
    """What is usual among peers."""

    median: float
    sigma: float  # the standard deviation, as the median absolute deviation estimates it

    @classmethod
    def of(cls, values: Sequence[float]) -> Norm:
        median = statistics.median(values)
        return cls(median, MAD_TO_SIGMA * statistics.median(abs(value - median) for value in values))

    def floor(self, name: str, settings: NodeSettings) -> float:
        """Return the lowest rate of this name that is not slow."""
        shortfall = max(settings.slow_peer_shortfall, rates.kind_of(name).least_shortfall)
        noise = min(self.sigma * settings.slow_peer_deviations, self.median * MOST_NOISE)
        return self.median - max(self.median * shortfall, noise)


def peer_groups(fleet: Fleet) -> dict[PeerKey, list[tuple[str, Measurement]]]:
    """Group the rates that can be compared, each with its host."""
    groups = defaultdict(list)
    for host, entry in fleet.items():
        for measurement in rates.measurements(entry):
            groups[measurement.key].append((host, measurement))
    return groups


def peer_norms(fleet: Fleet) -> dict[PeerKey, Norm]:
    """Return the norm of each group that is large enough to have one."""
    groups = {key: [measurement.rate for _host, measurement in members] for key, members in peer_groups(fleet).items()}
    return {key: Norm.of(values) for key, values in groups.items() if len(values) >= FEWEST_PEERS}


def _comparisons(
    measurement: Measurement, norms: Mapping[PeerKey, Norm], earlier: RateHistory, settings: NodeSettings
) -> Iterator[Comparison]:
    """Yield all that a rate can be compared with, the most telling first."""
    name, norm = measurement.key.name, norms.get(measurement.key)
    if norm:
        yield Comparison("slow_against_peers", norm.floor(name, settings), norm.median, "the median of its peers")

    past_rates = earlier.get(measurement.history_key)
    if past_rates:
        usual = statistics.median(past_rates)
        floor = usual * (1 - max(settings.slow_history_shortfall, rates.kind_of(name).least_shortfall))
        yield Comparison("slow_against_history", floor, usual, "its own earlier rate")

    device = measurement.device
    attainable = ATTAINABLE.get((device.get("pci_id") or "", name)) if device and not device.get("partition") else None
    if attainable:
        floor = attainable * settings.slow_datasheet_fraction
        yield Comparison("slow_against_datasheet", floor, attainable, "what this model can reach")


def failed_comparisons(
    measurement: Measurement, norms: Mapping[PeerKey, Norm], earlier: RateHistory, settings: NodeSettings
) -> list[Comparison]:
    return [comparison for comparison in _comparisons(measurement, norms, earlier, settings) if measurement.rate < comparison.floor]


def suspicions(entry: ReportEntry, norms: Mapping[PeerKey, Norm], earlier: RateHistory, settings: NodeSettings) -> list[Suspicion]:
    """Return a suspicion for each of the node's rates that is too low."""
    found = []
    for measurement in rates.measurements(entry):
        failed = failed_comparisons(measurement, norms, earlier, settings)
        if failed and not measurement.is_slow:
            found.append(Suspicion(measurement.subject, measurement.key.name, failed))
    return found


def slow_problem(subject: str, name: str, rate: float, comparison: Comparison, is_error: bool, how: str = " at best of two") -> Problem:
    kind = rates.kind_of(name)
    shortfall = f"{1 - rate / comparison.expected:.0%} below {comparison.basis} ({comparison.expected:.3g})"
    message = f"{subject}{kind.title} reaches {rate:.3g} {kind.unit}{how}, {shortfall}"
    return problem(comparison.code, message, severity=ERROR if is_error else None)


def _accuse_device(device: DeviceResult, suspicion: Suspicion, rate: float, is_error: bool, how: str = " at best of two") -> list[Problem]:
    """Mark the device as slow if the rate still fails a comparison. It gets one problem, however many rates are slow."""
    still_failed = [comparison for comparison in suspicion.failed if rate < comparison.floor]
    if not still_failed:
        return []
    is_first = not device.get("slow")
    device["status"] = "fail" if is_error or device["status"] == "fail" else "warn"
    device["slow"] = [*device.get("slow", []), suspicion.rate_name]
    found = slow_problem(f"{label(device)}: ", suspicion.rate_name, rate, still_failed[0], is_error, how)
    return [of_device(device, found)] if is_first else []


def accuse_after_burn_in(devices: list[DeviceResult], suspected: list[Suspicion], is_error: bool) -> list[Problem]:
    """Judge the rates under sustained load. Those are medians over a long time among loaded neighbours, and need no repeat."""
    by_name = {device["device"]: device for device in devices}
    problems = []
    for suspicion in suspected:
        if suspicion.rate_name == "burn_in":
            device = by_name[suspicion.device]
            problems += _accuse_device(device, suspicion, device["burn_in"]["tflops"], is_error, how="")
    return problems


def accuse(devices: list[DeviceResult], suspected: list[Suspicion], again: list[DeviceResult], is_error: bool) -> list[Problem]:
    """Judge each suspect by the better of its two measurements, and return one problem for each slow device.

    This updates the rates and statuses in devices. One that could not be measured again is not accused.
    """
    first = {device["device"]: device for device in devices}
    second = {device["device"]: device for device in again}
    for name, repeat in second.items():
        if repeat["status"] == "fail" and name in first:
            first[name]["status"] = "fail"
    problems = []
    for suspicion in suspected:
        name = suspicion.rate_name
        if suspicion.device not in second or second[suspicion.device]["status"] not in COMPUTED:
            continue
        device, repeated = first[suspicion.device], rates.of_device(second[suspicion.device])
        if name in repeated:
            best = max(rates.of_device(device)[name], repeated[name])
            rates.set_rate(device, name, best)
            problems += _accuse_device(device, suspicion, best, is_error)
    return problems


def accuse_allreduce(first: Allreduce | None, suspected: list[Suspicion], again: Allreduce | None, is_error: bool) -> list[Problem]:
    """Like accuse, for the all-reduce within the node."""
    if not first or not again or first["ranks"] != again["ranks"]:
        return []
    first["bus_gbps"] = max(first["bus_gbps"], again["bus_gbps"])
    comparisons = [comparison for suspicion in suspected if suspicion.rate_name == rates.ALLREDUCE for comparison in suspicion.failed]
    still_failed = [comparison for comparison in comparisons if first["bus_gbps"] < comparison.floor]
    if not still_failed:
        return []
    first["slow"] = True
    return [slow_problem("The ", rates.ALLREDUCE, first["bus_gbps"], still_failed[0], is_error)]


def remembered(entry: ReportEntry, earlier: RateHistory) -> RateHistory:
    """Return the node's history after this run.

    A slow result is left out, or the norm would sink with the device. New rates replace those of other images.
    """
    measured = [each for each in (*rates.measurements(entry), rates.between_nodes(entry)) if each]
    new_rates = {each.history_key: each.rate for each in measured if not each.is_slow and not (each.device and each.device.get("slow"))}
    if not new_rates:
        return dict(earlier)
    history = {key: values for key, values in earlier.items() if rates.tested_digest(entry) in key}
    for key, rate in new_rates.items():
        history[key] = [*history.get(key, []), rate][-REMEMBERED:]
    return history
