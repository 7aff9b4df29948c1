"""Finds the slow device in a fleet. All pure; docs/reference/verification.md explains the thresholds."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...module_utils._problems import COMPUTED, ERROR, of_device, problem
from ...module_utils._system.probing import label
from ...module_utils._types import Allreduce, DeviceResult, Problem, Training
from .._settings.groups import NodeSettings
from .._state.records import ReportEntry
from .._state.suspicion import Comparison, Suspicion
from . import rates
from .datasheet import ATTAINABLE
from .oddities import Fleet
from .rates import Measurement, PeerKey

FEWEST_PEERS = 3
FEWEST_FOR_QUARTILE = 4  # so that two devices reach it, and one fast one accuses nobody
REMEMBERED = 5  # values of each rate
MAD_TO_SIGMA = 1.4826
# Of a normal distribution, in standard deviations: the upper quartile's distance from the median, and the upper half's MAD.
QUARTILE_SIGMAS, UPPER_MAD = 0.6745, 0.399
MOST_NOISE = 0.5  # of the median. A few noisy peers would otherwise excuse any rate.

RateHistory = dict[str, list[float]]  # Measurement.history_key -> its latest rates


class Norm(NamedTuple):
    """What is usual among peers."""

    median: float
    sigma: float  # the standard deviation, as the median absolute deviation estimates it
    upper: float | None  # the upper quartile, which is a healthy rate even if half of the peers are slow
    upper_sigma: float  # the standard deviation, as the faster half alone estimates it

    @classmethod
    def of(cls, values: Sequence[float]) -> Norm:
        median = statistics.median(values)
        faster = sorted(values)[len(values) // 2 :]
        upper = statistics.median_low(faster)
        return cls(
            median,
            MAD_TO_SIGMA * statistics.median(abs(value - median) for value in values),
            upper if len(values) >= FEWEST_FOR_QUARTILE else None,
            statistics.median(abs(value - upper) for value in faster) / UPPER_MAD,
        )

    def floor(self, name: str, settings: NodeSettings) -> float:
        """Return the lowest rate of this name that is not slow."""
        shortfall = max(settings.slow_peer_shortfall, rates.kind_of(name).least_shortfall)
        noise = min(self.sigma * settings.slow_peer_deviations, self.median * MOST_NOISE)
        return self.median - max(self.median * shortfall, noise)

    def comparisons(self, code: str, name: str, peers: str, settings: NodeSettings) -> Iterator[Comparison]:
        """Yield the median and the upper quartile. Healthy rates lie further from that, so it allows a further shortfall."""
        yield Comparison(code, self.floor(name, settings), self.median, f"the median of {peers}")
        if self.upper:
            shortfall = max(settings.slow_peer_shortfall, rates.kind_of(name).least_shortfall) + settings.slow_peer_shortfall
            noise = min(self.upper_sigma * (settings.slow_peer_deviations + QUARTILE_SIGMAS), self.upper * MOST_NOISE)
            yield Comparison(code, self.upper - max(self.upper * shortfall, noise), self.upper, f"the upper quartile of {peers}")


def against_history(code: str, name: str, past_rates: Sequence[float], settings: NodeSettings) -> Comparison:
    usual = statistics.median(past_rates)
    floor = usual * (1 - max(settings.slow_history_shortfall, rates.kind_of(name).least_shortfall))
    return Comparison(code, floor, usual, "its own earlier rate")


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
        yield from norm.comparisons("slow_against_peers", name, "its peers", settings)

    past_rates = earlier.get(measurement.history_key)
    if past_rates:
        yield against_history("slow_against_history", name, past_rates, settings)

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


def shortfall_text(name: str, rate: float, comparison: Comparison, how: str = " at best of two") -> str:
    below = f"{1 - rate / comparison.expected:.0%} below {comparison.basis} ({rates.figure(comparison.expected)})"
    return f"{rates.figure(rate)} {rates.kind_of(name).unit}{how}, {below}"


def slow_problem(subject: str, name: str, rate: float, comparison: Comparison, is_error: bool, how: str = " at best of two") -> Problem:
    message = f"{subject}{rates.kind_of(name).title} reaches {shortfall_text(name, rate, comparison, how)}"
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


def _same_model(first: Training | None, again: Training | None) -> bool:
    return first is not None and again is not None and first["parameters"] == again["parameters"]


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
        is_same_work = name != rates.TRAINING or _same_model(device.get("training"), second[suspicion.device].get("training"))
        if name in repeated and is_same_work:
            best = max(rates.of_device(device)[name], repeated[name])
            rates.set_rate(device, name, best)
            problems += _accuse_device(device, suspicion, best, is_error)
    return problems


def _still_slow(name: str, rate: float, suspected: list[Suspicion], is_error: bool) -> list[Problem]:
    """Return the problem of a rate of all devices together, if it has one."""
    comparisons = [comparison for suspicion in suspected if suspicion.rate_name == name for comparison in suspicion.failed]
    still_failed = [comparison for comparison in comparisons if rate < comparison.floor]
    return [slow_problem("The ", name, rate, still_failed[0], is_error)] if still_failed else []


def accuse_allreduce(first: Allreduce | None, suspected: list[Suspicion], again: Allreduce | None, is_error: bool) -> list[Problem]:
    """Like accuse, for the all-reduce within the node."""
    if not first or not again or first["ranks"] != again["ranks"]:
        return []
    first["bus_gbps"] = max(first["bus_gbps"], again["bus_gbps"])
    found = _still_slow(rates.ALLREDUCE, first["bus_gbps"], suspected, is_error)
    if found:
        first["slow"] = True
    return found


def accuse_training(first: Allreduce | None, suspected: list[Suspicion], again: Allreduce | None, is_error: bool) -> list[Problem]:
    """Like accuse, for the training on all of the node's devices together."""
    if not first or not again or first["ranks"] != again["ranks"] or not _same_model(first.get("training"), again.get("training")):
        return []
    first["training"] = max(first["training"], again["training"], key=lambda training: training["tokens_per_second"])
    found = _still_slow(rates.TRAINING_TOGETHER, first["training"]["tokens_per_second"], suspected, is_error)
    if found:
        first["slow_training"] = True
    return found


def remembered(entry: ReportEntry, earlier: RateHistory) -> RateHistory:
    """Return the node's history after this run.

    A slow result is left out, or the norm would sink with the device. New rates replace those of other images.
    """
    measured = [each for each in (*rates.measurements(entry), rates.between_nodes(entry)) if each]
    new_rates = {each.history_key: each.rate for each in measured if not each.is_slow and not (each.device and each.device.get("slow"))}
    new_rates.update({link.history_key: link.rate for link in rates.links(entry) if not link.is_slow})
    if not new_rates:
        return dict(earlier)
    history = {key: values for key, values in earlier.items() if rates.tested_digest(entry) in key}
    for key, rate in new_rates.items():
        history[key] = [*history.get(key, []), rate][-REMEMBERED:]
    return history
