"""Says what can explain slow or broken traffic between devices. All pure.

ACS and the IOMMU are common on healthy nodes, so each is named only for traffic that it touches. The sources are NCCL's
troubleshooting guide (PCI Access Control Services), and ROCm's page on the IOMMU, by which XGMI does not use PCIe.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._types import LinkPath, Links, PciSettings, Problem

Pair = tuple[int, int]  # the places of a source and a target in Links
MOST_NAMED = 4
REMEDY = "Reseat the cards and the bridges or cables between them, and look for errors of NVLink, XGMI or PCIe in the kernel's log."


class Cause(NamedTuple):
    text: str
    remedy: str


IOMMU = Cause("the IOMMU translates the cards' addresses", "On x86, boot with iommu=pt, or turn the IOMMU off.")
ACS_UNREAD = Cause("ACS may be on, which only root can read", "Look for ReqRedir+ in the switches' ACSCtl in lspci -vv, as root.")
NO_PEER_ACCESS = Cause("peer access is off, so copies go through the host's memory", "Check that the BIOS allows large BARs.")


def some(names: Sequence[str]) -> str:
    """Name the first few, and count the rest."""
    named = ", ".join(names[:MOST_NAMED])
    return f"{named} and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else named


def pairs_of(links: Links) -> dict[Pair, LinkPath]:
    """Return the pairs that were tried, each with its path."""
    cells = {(source, target): cell for source, row in enumerate(links["path"]) for target, cell in enumerate(row)}
    return {pair: links["paths"][cell] for pair, cell in cells.items() if cell is not None}


def pair_names(pairs: Iterable[Pair], labels: Sequence[str]) -> str:
    """Name pairs, each once if both of its directions are among them."""
    given, names = sorted(pairs), []
    for source, target in given:
        if (target, source) not in given:
            names.append(f"from {labels[source]} to {labels[target]}")
        elif source < target:
            names.append(f"between {labels[source]} and {labels[target]}")
    return some(names)


def _acs(bridges: Iterable[str]) -> list[Cause]:
    named = some(sorted(set(bridges)))
    text = f"ACS is on at {named}, and sends the cards' traffic through the CPU"
    return [Cause(text, "Turn ACS off on the PCIe switches, in the BIOS, unless the node runs virtual machines.")] if named else []


def of_bus(links: Links, pairs: Iterable[Pair]) -> list[Cause]:
    """Return the settings that touch copies between these pairs."""
    pci, paths = links.get("pci"), pairs_of(links)
    routes = {pair: paths[pair]["route"] for pair in pairs if paths[pair]["peer_access"]}
    if not pci or set(routes.values()) <= {"direct", "fabric"}:
        return []
    switched = [pair for pair, route in routes.items() if route == "switch"]
    if pci["acs"] is None:
        causes = [ACS_UNREAD] if switched else []
    else:  # A port that is above both cards is beyond the turn.
        above = [set(pci["acs"].get(address, [])) for address in links["pci_addresses"]]
        causes = _acs(bridge for source, target in switched for bridge in above[source] ^ above[target])
    return [*causes, IOMMU] if pci["iommu"] == "translated" else causes


def of_peer_access(links: Links, pairs: Iterable[Pair]) -> list[Cause]:
    paths = pairs_of(links)
    return [] if all(paths[pair]["peer_access"] for pair in pairs) else [NO_PEER_ACCESS]


def of_network(pci: PciSettings) -> list[Cause]:
    """Return the settings that touch traffic between the cards and the network adapters, which is always over PCIe."""
    causes = [ACS_UNREAD] if pci["acs"] is None else _acs(bridge for bridges in pci["acs"].values() for bridge in bridges)
    return [*causes, IOMMU] if pci["iommu"] == "translated" else causes


def of_firmware(odd: Mapping[str, str], devices: Iterable[str]) -> list[Cause]:
    """odd is device -> how its firmware differs from that of like cards."""
    alike: dict[str, list[str]] = {}
    for device in devices:
        if device in odd:
            alike.setdefault(odd[device], []).append(device)
    return [Cause(f"the firmware of {some(names)} {how}", "Give like cards the same firmware.") for how, names in alike.items()]


def explained(found: Problem, causes: Sequence[Cause], links: Links | None = None) -> Problem:
    """Return a problem with what can explain it. That is noted beside the matrix too, if one is given."""
    if not causes:
        return found
    if links:
        links["causes"] = list(dict.fromkeys([*links.get("causes", []), *(cause.text for cause in causes)]))
    message = f"{found['message']}. What can explain it: {'; '.join(cause.text for cause in causes)}"
    return {**found, "message": message, "remedy": " ".join(dict.fromkeys([*(cause.remedy for cause in causes), found["remedy"]]))}
