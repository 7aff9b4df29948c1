"""Decides where an image is looked for, and in what order. All pure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypedDict

from .._system.reference import Reference, upstream_host
from .._types import Endpoint
from .endpoints import EndpointParams, endpoint_at


class UpstreamParams(EndpointParams):
    host: str | None


class SourceParams(TypedDict):
    """The options SOURCES of _module.py, as they arrive."""

    upstreams: list[UpstreamParams]
    proxy: str | None
    no_proxy: list[str]
    retries: int


@dataclass(frozen=True)
class Proxy:
    """Without a URL, the host's own proxy settings apply."""

    url: str | None = None
    bypass: str | None = None  # the hosts that go around it, with commas between them


@dataclass(frozen=True)
class Source:
    """One repository that may have an image."""

    endpoint: Endpoint
    repository: str
    proxy: Proxy = Proxy()


def sources_of(name: Reference, params: SourceParams) -> list[Source]:
    """Return the upstreams that are for any host or for the image's own, in order.

    If none names the image's host, that host itself comes last. Only the last source is reached through the proxy.
    """
    endpoints: list[Endpoint] = []
    host_is_named = False
    for number, upstream in enumerate(params["upstreams"]):
        host = upstream["host"]
        if host and upstream_host(host) != upstream_host(name.host):
            continue
        host_is_named = host_is_named or bool(host)
        endpoints.append(endpoint_at(upstream["address"] or host, upstream, f"upstreams[{number}]"))
    if not host_is_named:
        endpoints.append({"address": name.host})

    proxy = Proxy(params["proxy"], ",".join(params["no_proxy"]))
    return [*(Source(each, name.repository) for each in endpoints[:-1]), Source(endpoints[-1], name.repository, proxy)]
