"""Finds the kind of path between two cards. Only pairs with the same kind can be expected to copy at the same rate."""

from __future__ import annotations

import itertools
import os
import re
from typing import NamedTuple

from .._system.host import PCI_DEVICES, Host
from .._system.numbers import number_in
from .._types import Unit
from .._vendors import amd
from .pci_settings import is_guest

MOST_NEIGHBOURS = 4  # that a card reaches by NVLink without a switch, as in the DGX-1's cube mesh
# From Linux's drivers/gpu/drm/amd/amdkfd: the type of an XGMI link in kfd_crat.h, and the weight of one hop in kfd_crat.c.
XGMI, XGMI_HOP = 11, 15


class Way(NamedTuple):
    name: str
    route: str  # as in LinkPath


UNKNOWN = Way("an unknown path", "unknown")
Ways = dict[tuple[int, int], Way]  # by the two cards' places in a list of units


def parse_matrix(text: str) -> dict[tuple[int, int], str]:
    """Read nvidia-smi topo -m. Returns two cards' numbers -> what joins them, such as NV12 or SYS."""
    lines = [re.sub(r"\x1b\[[0-9;]*m", "", line).split() for line in text.splitlines()]  # The header is underlined, even in a pipe.
    rows = {int(words[0][3:]): words[1:] for words in lines if words and re.fullmatch(r"GPU[0-9]{1,3}", words[0]) and "X" in words}
    return {(one, other): cell for one, cells in rows.items() for other, cell in zip(rows, cells) if one != other}


def _nvlinks(host: Host, units: list[Unit]) -> Ways | None:
    outcome = host.tool("nvidia-smi", "topo", "-m")
    cells = parse_matrix(outcome.stdout) if outcome and outcome.ok else {}
    linked = {pair: cell[2:] for pair, cell in cells.items() if re.fullmatch(r"NV[0-9]+", cell)}
    sources = [one for one, _other in linked]
    # Behind a switch all pairs ought to be alike, so a card that has lost links is not a kind of its own.
    is_switched = any(sources.count(number) > MOST_NEIGHBOURS for number in sources)
    ways = {}
    for one, other in itertools.permutations(range(len(units)), 2):
        numbers = units[one]["number"], units[other]["number"]
        if numbers not in cells:
            return None
        if is_switched or numbers in linked:
            ways[one, other] = Way("NVSwitch" if is_switched else f"NVLink x{linked[numbers]}", "direct")
    return ways


def _xgmi_way(link: dict[str, int]) -> Way:
    """The driver gives a rate only for neighbours. Others go through further cards, at the rate of whichever links those have."""
    if link.get("max_bandwidth") and link.get("weight", 0) <= XGMI_HOP:
        return Way(f"XGMI of {link['max_bandwidth'] / 1000:g} GB/s", "direct")
    return Way("XGMI", "fabric")


def _xgmi_links(host: Host, units: list[Unit]) -> Ways | None:
    root = next((folder for folder in amd.TOPOLOGY if host.exists(folder)), amd.TOPOLOGY[0])
    nodes = amd.kfd_nodes(host)
    slots = [(unit["pci_address"] or "").rpartition(".")[0] for unit in units]
    if not all(slot in nodes for slot in slots):
        return None
    places, ways = {nodes[slot][0].index: place for place, slot in enumerate(slots)}, {}
    for node, place in places.items():
        for name in host.names(f"{root}/{node}/io_links"):
            link = amd.parse_properties(host.read(f"{root}/{node}/io_links/{name}/properties"))
            if link.get("type") == XGMI and link.get("node_to") in places:
                ways[place, places[link["node_to"]]] = _xgmi_way(link)
    return ways


# Backend -> how to find the vendor's own links between cards. That gives None if the driver does not tell.
OWN_LINKS = {"cuda": _nvlinks, "rocm": _xgmi_links}


class _Slot(NamedTuple):
    """Where a card is on the PCI bus."""

    host_bridge: str
    root_port: str
    socket: str
    width: int  # that it could have


def _slot(host: Host, address: str) -> _Slot | None:
    way, width = host.pci_way(address), host.link_widths(address)[1]
    # A socket may have several NUMA nodes, so a card's numa_node does not tell it.
    cpu = number_in(host.read(f"{PCI_DEVICES}/{address}/local_cpulist"))
    socket = host.read(f"/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id")
    if len(way) < 2 or not width or not socket:
        return None
    return _Slot(os.path.dirname(os.path.realpath(host.path(f"{PCI_DEVICES}/{way[0]}"))), way[0], socket, width)


def _over_pcie(one: _Slot | None, other: _Slot | None) -> Way:
    if not one or not other:
        return UNKNOWN
    pcie = f"PCIe x{min(one.width, other.width)}"
    if one.root_port == other.root_port:
        return Way(f"{pcie} through a switch", "switch")
    if one.host_bridge == other.host_bridge:
        return Way(f"{pcie} through a host bridge", "cpu")
    return Way(f"{pcie} {'within a socket' if one.socket == other.socket else 'between sockets'}", "cpu")


def ways_between(host: Host, backend: str, units: list[Unit]) -> Ways:
    """Return the way from each of these whole cards to each other one."""
    pairs = list(itertools.permutations(range(len(units)), 2))
    own = OWN_LINKS[backend](host, units)
    if own is None:  # Any pair may have a link of its own, and would make the others look slow.
        return dict.fromkeys(pairs, UNKNOWN)
    is_made_up = is_guest(host)
    slots = [None if is_made_up else _slot(host, unit["pci_address"] or "") for unit in units]
    return {(one, other): own.get((one, other)) or _over_pcie(slots[one], slots[other]) for one, other in pairs}
