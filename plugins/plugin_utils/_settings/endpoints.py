"""Where images come from and where nodes find them."""

from __future__ import annotations

import contextlib
import socket

from ...module_utils._registry.service import writer_endpoint
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import Reference, parse_address, stored_as
from .._context import Context
from . import inventory
from .reading import Settings

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _proxy(settings: Settings) -> Record:
    return {"proxy": settings["proxy"] or None, "no_proxy": ",".join(settings["no_proxy"])}


def upstreams(context: Context, reference: Reference) -> list[Record]:
    """Where to fetch an image, in order. Omnia looks in its user registries first, under the same repository."""
    settings = context.settings
    last = {**settings["upstreams"].get(reference.host, {"address": reference.host}), **_proxy(settings)}
    return [{**endpoint, "repository": reference.repository} for endpoint in (*settings["omnia_input"]["registries"], last)]


def site_registry(context: Context) -> Record | None:
    site = context.settings["registry"]
    return site and {key: value for key, value in site.items() if key != "push"}


def reader(context: Context) -> Record:
    """How nodes reach the registry."""
    registry = context.shared()["registry"]
    return site_registry(context) or {"address": registry["address"], "ca": registry.get("ca")}


def package_sources(settings: Settings) -> Record:
    """Where conda and pip look."""
    index, wheels = settings["pip_index"], settings["wheel_dir"]
    pip = {
        "PIP_INDEX_URL": index,
        "PIP_FIND_LINKS": wheels,
        "PIP_NO_INDEX": "1" if wheels and not index and not settings["torch_index"] else "",
    }
    return {
        "channels": settings["conda_channels"],
        "conda_program": settings["conda_program"],
        "pip": {name: value for name, value in pip.items() if value},
        **_proxy(settings),
    }


def writer(context: Context) -> Record:
    """The arguments with which a module on the mirror host reaches the registry."""
    if site := site_registry(context):
        return {"registry": site, "storage": None}
    return {"registry": writer_endpoint(context.settings["registry_push_port"]), "storage": context.settings["registry_storage"]}


def sources(context: Context, reference: Reference) -> list[Record]:
    """Where to resolve a name. A site that only pulls may have no way to the upstream, so its registry is asked first."""
    site = site_registry(context)
    first = [{**site, "repository": reference.mirror_path}] if site and not context.settings["registry"]["push"] else []
    return [*first, *upstreams(context, reference)]


def _reachable_as(context: Context, host: str) -> str | None:
    """None for the controller itself."""
    address = str(context.host_variable(host, "ansible_host") or host)
    return None if address in LOOPBACK or context.host_variable(host, "ansible_connection") == "local" else address


def _own_address(context: Context) -> str:
    """The controller's address on the way to the nodes. Its host name is often unknown to them."""
    remote = (address for host in inventory.nodes(context.groups) if (address := _reachable_as(context, host)))
    target = next(remote, None)
    if target is None:
        return "localhost"
    with contextlib.suppress(OSError):
        family, kind, _protocol, _name, where = socket.getaddrinfo(target, 22, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as route:
            route.connect(where)  # picks a route; sends nothing
            return str(route.getsockname()[0])
    return socket.getfqdn()


def registry_name(context: Context) -> str:
    """The name under which nodes reach our own registry."""
    name = context.settings["registry_address"] or _reachable_as(context, inventory.mirror_host(context.groups)) or _own_address(context)
    return f"[{name}]" if ":" in name and not name.startswith("[") else str(name)


def registry_address(context: Context) -> str:
    site = site_registry(context)
    return str(site["address"]) if site else f"{registry_name(context)}:{context.settings['registry_port']}"


def local_reference(address: str, image: Record) -> str:
    return parse_address(address, "The registry's address").locate(stored_as(image))
