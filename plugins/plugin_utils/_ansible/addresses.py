"""Finds the address under which nodes can reach a host of the inventory."""

from __future__ import annotations

import contextlib
import socket
from collections.abc import Iterable, Mapping

LOOPBACK = ("localhost", "127.0.0.1", "::1")
HostVars = Mapping[str, Mapping[str, str]]  # as far as they are read here


def _remote_address(host: str, hostvars: HostVars) -> str | None:
    """Return the address by which Ansible reaches a host, or None if that is this machine."""
    variables = hostvars[host] if host in hostvars else {}  # noqa: SIM401 (the get of Ansible's hostvars ignores its default)
    address = str(variables.get("ansible_host") or host)
    is_local = str(variables.get("ansible_connection")).rpartition(".")[2] == "local"
    return None if is_local or address in LOOPBACK else address


def with_brackets(address: str) -> str:
    return f"[{address}]" if ":" in address and not address.startswith("[") else address


def own_address(hostvars: HostVars, peers: Iterable[str]) -> str:
    """Return this machine's address on the route to the first remote peer, or localhost if there is none.

    This machine's host name is often unknown to the nodes.
    """
    target = next(filter(None, (_remote_address(peer, hostvars) for peer in peers)), None)
    if target is None:
        return "localhost"
    with contextlib.suppress(OSError):
        family, kind, _protocol, _name, where = socket.getaddrinfo(target, 22, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as route:
            route.connect(where)  # picks a route; sends nothing
            return with_brackets(route.getsockname()[0])
    return socket.getfqdn()


def address_of(host: str, hostvars: HostVars, peers: Iterable[str]) -> str:
    """Return the address under which peers reach a host. One of IPv6 is in brackets, so that a port can follow."""
    address = _remote_address(host, hostvars)
    return with_brackets(address) if address else own_address(hostvars, peers)
