"""Decides where an image is looked for, and in what order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypedDict

from .._system.reference import Reference, parse_address, parse_reference, upstream_host
from .._types import Endpoint, Problem, Upstream
from . import omnia_registry, refusals
from .endpoints import EndpointParams, endpoint_at


class UpstreamParams(EndpointParams):
    host: str | None
    omnia: bool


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
    optional: bool = False  # Whatever goes wrong with it, the next is asked.


def as_upstream(registry: Endpoint, name: str, host: str | None) -> Upstream:
    """Return the cluster's registry as a source of the image with this name. With its host, no other source is asked."""
    reference = parse_reference(name)
    folder = reference.mirror_path.removesuffix(f"/{reference.repository}")
    return {**registry, "address": f"{registry['address'].rstrip('/')}/{folder}", "host": host}


def _omnia_source(name: Reference, upstream: UpstreamParams, option: str) -> list[Source]:
    """Return Omnia's registry, if there is one. Its name is kept off any proxy, as Omnia does."""
    endpoint = endpoint_at(upstream["address"], upstream, option) if upstream["address"] else omnia_registry.on_this_host()
    if not endpoint:
        return []
    host = parse_address(endpoint["address"], f"{option}.address").host
    return [Source(endpoint, name.repository, Proxy(bypass=host), optional=True)]


def sources_of(name: Reference, params: SourceParams) -> list[Source]:
    """Return the upstreams that are for any host or for the image's own, in order.

    If none but Omnia's registry names the image's host, that host itself comes last. Only the last source is reached
    through the proxy.
    """
    sources: list[Source] = []
    host_is_named = False
    for number, upstream in enumerate(params["upstreams"]):
        host, option = upstream["host"], f"upstreams[{number}]"
        if host and upstream_host(host) != upstream_host(name.host):
            continue
        if upstream["omnia"]:
            sources += _omnia_source(name, upstream, option)
        else:
            host_is_named = host_is_named or bool(host)
            sources.append(Source(endpoint_at(upstream["address"] or host, upstream, option), name.repository))
    if not host_is_named:
        sources.append(Source({"address": name.host}, name.repository))

    *earlier, last = sources
    return [*earlier, replace(last, proxy=Proxy(params["proxy"], ",".join(params["no_proxy"])))]


def is_passed_over(source: Source, problem: Problem) -> bool:
    """Say whether the next source is asked after this problem. An outage must not change which image a name means."""
    return source.optional or refusals.means_absent(problem)
