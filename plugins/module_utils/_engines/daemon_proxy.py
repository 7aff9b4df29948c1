"""The proxy of a daemon that downloads images itself, and so never sees the variables that we give its client."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from .._system import process
from .._system.host import Host
from .._system.masking import masked
from .._system.reference import Address


@dataclass(frozen=True)
class DaemonProxy:
    unit: str
    http: str
    https: str
    no_proxy: str
    config_file: str | None = None  # the daemon's own, if that sets them in place of its unit

    @classmethod
    def from_environment(cls, unit: str, variables: Mapping[str, str]) -> DaemonProxy:
        def value(name: str) -> str:
            return variables.get(name) or variables.get(name.lower(), "")

        return cls(unit, value("HTTP_PROXY"), value("HTTPS_PROXY"), value("NO_PROXY"))


@dataclass(frozen=True)
class Detour:
    """Says that a daemon reaches a registry through its proxy, and how to end that."""

    message: str
    remedy: str


def _is_in(host: str, network: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    return False


def is_exempt(host: str, port: int, no_proxy: str) -> bool:
    """Tell whether a Go program goes around its proxy for this host. Source: Go's package httpproxy."""
    if host == "localhost" or _is_in(host, "127.0.0.0/8") or _is_in(host, "::1"):
        return True
    for typed in no_proxy.lower().split(","):
        entry = typed.strip()
        if entry == "*" or _is_in(host, entry):
            return True
        name = entry.removesuffix(f":{port}").strip("[]").removeprefix("*")
        is_address = _is_in(host, host)
        if name and (host == name or (not is_address and host.endswith(f".{name.removeprefix('.')}"))):
            return True
    return False


def _file_that_sets_it(proxy: DaemonProxy) -> str:
    if proxy.config_file:
        return proxy.config_file
    shown = process.run(["systemctl", "show", "--property=FragmentPath,DropInPaths,EnvironmentFiles", proxy.unit], 30).stdout
    paths = [path for path in re.findall(r"/\S+", shown) if "_proxy" in Host().read(path).lower()]
    return max(paths, key=lambda path: "no_proxy" in Host().read(path).lower(), default=f"the environment of {proxy.unit}.service")


def detour(proxy: DaemonProxy, registry: Address) -> Detour | None:
    """Return None if the daemon reaches this registry directly."""
    url, parts = proxy.http if registry.plain_http else proxy.https, urlsplit(f"//{registry.host}")
    host, port = parts.hostname or "", parts.port or (80 if registry.plain_http else 443)
    if not url or is_exempt(host, port, proxy.no_proxy):
        return None
    key = "no-proxy" if proxy.config_file else "NO_PROXY"
    return Detour(
        f"{proxy.unit} sends its requests for {registry.host} to the proxy {masked(url)}",
        f"Add {host} to {key} in {_file_that_sets_it(proxy)}, and run: systemctl daemon-reload && systemctl restart {proxy.unit}",
    )
