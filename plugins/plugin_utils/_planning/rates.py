"""The rates in a node's entry, in one form, so that all are judged alike. All pure."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...module_utils._node.link_causes import pairs_of
from ...module_utils._problems import COMPUTED
from ...module_utils._types import Allreduce, DeviceResult, LinkPath
from .._state.records import ReportEntry

ALLREDUCE, NETWORK, TRAINING, TRAINING_TOGETHER = "allreduce", "network", "training", "training_together"
LINK, LINK_THROUGH_HOST = "link", "link_through_host"


class Kind(NamedTuple):
    """A kind of rate."""

    title: str
    unit: str
    least_shortfall: float = 0  # by which it must fall short, whatever the settings say


# Rates that pass through the host vary with the NUMA node and with what shares their switch. Half the lanes still show.
# A small model waits for the CPU that starts its kernels, so its training is such a rate too.
KINDS = {
    "memory": Kind("memory bandwidth", "GB/s"),
    "host_to_device": Kind("bandwidth from the host", "GB/s", 0.3),
    "burn_in": Kind("matmul under sustained load", "TFLOP/s"),
    ALLREDUCE: Kind("all-reduce within the node", "GB/s", 0.3),
    NETWORK: Kind("all-reduce with another node", "GB/s", 0.3),
    TRAINING: Kind("training", "tokens/s", 0.3),
    TRAINING_TOGETHER: Kind("training on all devices together", "tokens/s", 0.3),
    LINK: Kind("copy", "GB/s", 0.3),
    LINK_THROUGH_HOST: Kind("copy", "GB/s", 0.5),
}


def figure(rate: float) -> str:
    """Write a rate to three digits, without an exponent."""
    rounded = float(f"{rate:.3g}")
    return f"{rounded:,.0f}" if rounded >= 1000 else f"{rounded:g}"


def kind_of(name: str) -> Kind:
    """Any other name is a number format of the matmul."""
    return KINDS.get(name) or Kind(f"{name} matmul", "TFLOP/s")


class PeerKey(NamedTuple):
    """What two rates must have in common to be compared. The history's keys hold these fields, in this order."""

    model: str
    partition: str
    image_digest: str
    name: str  # a number format, or one of KINDS
    size: int  # of the matrix, or whatever else the rate depends on


@dataclass(frozen=True)
class Measurement:
    """One rate of a device, or of all of a node's devices together."""

    key: PeerKey
    device: DeviceResult | None
    rate: float
    is_slow: bool  # whether it has been judged so

    @property
    def subject(self) -> str:
        return str(self.device["device"]) if self.device else ALLREDUCE

    @property
    def history_key(self) -> str:
        identity = (self.device["pci_address"], self.device["uuid"], self.device["device"]) if self.device else ()
        return " ".join(map(str, (*identity, *self.key)))


class Link(NamedTuple):
    """The rate of copies from one card to another."""

    pair: tuple[str, str]  # the devices
    addresses: tuple[str, str]
    path: LinkPath
    rate: float
    is_slow: bool  # whether it has been judged so
    history_key: str  # It lacks the path, which is another once a link has failed.


def tested_digest(entry: ReportEntry) -> str:
    image = entry["candidate_image"] or entry["image"]
    return (image["digest"] or "") if image else ""


def of_device(device: DeviceResult) -> dict[str, float]:
    """Return name -> rate."""
    rates = dict(device["matmul_tflops"])
    if "memory_gbps" in device:
        rates["memory"] = device["memory_gbps"]
    if "host_to_device_gbps" in device:
        rates["host_to_device"] = device["host_to_device_gbps"]
    if "training" in device:
        rates[TRAINING] = device["training"]["tokens_per_second"]
    if "burn_in" in device and "tflops" in device["burn_in"]:
        rates["burn_in"] = device["burn_in"]["tflops"]
    return rates


def set_rate(device: DeviceResult, name: str, rate: float) -> None:
    if name == "memory":
        device["memory_gbps"] = rate
    elif name == "host_to_device":
        device["host_to_device_gbps"] = rate
    elif name == TRAINING:
        device["training"]["tokens_per_second"] = rate
    elif name in device["matmul_tflops"]:
        device["matmul_tflops"][name] = rate


def _key(entry: ReportEntry, device: DeviceResult, name: str) -> PeerKey:
    model = device["model"] or ""
    # A CPU's matrix size follows its usable threads, and one that has lost threads must stay with its peers.
    size = 0 if device["device"] == "cpu" else device.get("matrix_size", 0)
    if name == "host_to_device":  # The CPU stands for the generation of the bus.
        model = f"{model} with {entry['cpu']}"
    if name == TRAINING:  # Models of two sizes have unlike rates, even on a CPU.
        model = model if device["device"] == "cpu" else f"{model} with {entry['cpu']}"
        size = device["training"]["parameters"]
    if name == "burn_in":  # A card that has run for an hour is warmer than after ten seconds.
        size = round(math.log(max(1, device["burn_in"]["seconds"]), 4))
    return PeerKey(model, device.get("partition") or "", tested_digest(entry), name, size)


def _together(entry: ReportEntry, name: str, test: Allreduce, rate: float, ranks: int) -> Measurement:
    key = PeerKey(f"{entry['accelerator']} with {entry['cpu']}", "", tested_digest(entry), name, ranks)
    return Measurement(key, None, rate, test.get("slow", False))


def _training_together(entry: ReportEntry, test: Allreduce) -> Measurement:
    training = test["training"]
    model, ranks = f"{entry['accelerator']} with {entry['cpu']}", f"{test['ranks']} ranks"
    key = PeerKey(model, ranks, tested_digest(entry), TRAINING_TOGETHER, training["parameters"])
    return Measurement(key, None, training["tokens_per_second"], test.get("slow_training", False))


def between_nodes(entry: ReportEntry) -> Measurement | None:
    """Return the node's best all-reduce with one other node. A larger group's rate is that of its slowest member."""
    test = entry["network_allreduce"]
    if not test or not (test["nodes"] == 2 or "pair_gbps" in test):
        return None
    return _together(entry, NETWORK, test, test.get("pair_gbps", test["bus_gbps"]), test["ranks"] // test["nodes"])


def links(entry: ReportEntry) -> Iterator[Link]:
    """Yield the links over which copies were right, slow ones included."""
    if "links" not in entry:
        return
    matrix, digest = entry["links"], tested_digest(entry)
    devices, addresses, slow = matrix["devices"], matrix["pci_addresses"], matrix.get("slow", [])
    for (source, target), path in pairs_of(matrix).items():
        rate, ends = matrix["gbps"][source][target], (addresses[source], addresses[target])
        if rate is not None:
            yield Link((devices[source], devices[target]), ends, path, rate, [source, target] in slow, " ".join((*ends, digest, LINK)))


def measurements(entry: ReportEntry) -> Iterator[Measurement]:
    """Yield the rates of what computed correctly within the node, slow ones included."""
    for device in entry["devices"]:
        if device["status"] in COMPUTED or device.get("slow"):
            for name, rate in of_device(device).items():
                yield Measurement(_key(entry, device, name), device, rate, name in device.get("slow", []))
    within = entry["allreduce"]
    if within:
        yield _together(entry, ALLREDUCE, within, within["bus_gbps"], within["ranks"])
    if within and "training" in within:
        yield _training_together(entry, within)
