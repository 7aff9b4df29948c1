"""A node's InfiniBand and RoCE ports, as sysfs shows them, and what is wrong with them."""

from __future__ import annotations

from .._problems import problem
from .._system.host import Host
from .._system.numbers import number_in
from .._types import Port, Problem

ADAPTERS = "/sys/class/infiniband"
# A link goes down once or twice in a boot or a restart of its switch. Sources: Azure's NHC (check_ib_link_flapping); gpud.
MOST_DROPS = 5
# The adapters that cards show for their own ports, most of which lead to other cards or nowhere. make docs writes this from the vendors.
OF_CARDS = ("hbl_", "hlib_")


def _state(text: str) -> str:
    """Return the word of a state such as "4: ACTIVE"."""
    return text.rpartition(": ")[2]


def read_ports(host: Host) -> list[Port]:
    ports: list[Port] = []
    for adapter in host.names(ADAPTERS):
        if adapter.startswith(OF_CARDS):
            continue
        for number in host.names(f"{ADAPTERS}/{adapter}/ports"):
            folder = f"{ADAPTERS}/{adapter}/ports/{number}"
            port: Port = {
                "name": f"{adapter}:{number}",
                "board": host.read(f"{ADAPTERS}/{adapter}/board_id"),
                "link_layer": host.read(f"{folder}/link_layer") or "InfiniBand",
                "state": _state(host.read(f"{folder}/state")),
                "physical_state": _state(host.read(f"{folder}/phys_state")),
                "gbps": number_in(host.read(f"{folder}/rate")),
                "drops": number_in(host.read(f"{folder}/counters/link_downed")) or 0,
            }
            ports.append(port)
    return ports


def active(ports: list[Port]) -> list[Port]:
    return [port for port in ports if port["state"] == "ACTIVE"]


def _fault(port: Port, ports: list[Port]) -> str | None:
    """Say what is wrong with a port. One that has never been up counts as not cabled, which is common."""
    if port["state"] != "ACTIVE":
        states = f"it is {port['state']} ({port['physical_state']})"
        if port["physical_state"] == "LinkUp":
            return f"{states}: it has a link, but no subnet manager has set it up"
        if port["drops"] or port["physical_state"] == "LinkErrorRecovery":
            return f"{states}, and has been up before"
        return None
    if port["drops"] > MOST_DROPS:
        return f"its link has gone down {port['drops']} times"
    alike = [other for other in active(ports) if (other["board"], other["link_layer"]) == (port["board"], port["link_layer"])]
    faster = [other["gbps"] for other in alike if port["gbps"] and other["gbps"] and other["gbps"] > port["gbps"]]
    if 2 * len(faster) >= len(alike):
        return f"it runs at {port['gbps']} Gb/s, and like ports of this node at {max(faster)}"
    return None


def judge_ports(ports: list[Port]) -> list[Problem]:
    faults = [(port, _fault(port, ports)) for port in ports]
    return [
        {**problem("network_degraded", f"The {port['link_layer']} port {port['name']}: {fault}"), "device": port["name"]}
        for port, fault in faults
        if fault
    ]
