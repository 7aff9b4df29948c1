"""The registry that images are copied into: a site's, or our own on this host."""

from __future__ import annotations

from dataclasses import dataclass

from .._system.reference import parse_address
from .._types import Blob, Endpoint
from . import service
from .skopeo import Skopeo, in_registry
from .storage import Storage


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    skopeo: Skopeo
    storage: Storage | None  # known only for our own registry

    def has(self, path: str, digest: str) -> bool:
        with in_registry(self.endpoint, f"{path}@{digest}") as place:
            return self.skopeo.has(place)

    def damaged(self, blobs: list[Blob], read: bool = False) -> list[str]:
        """Return the blobs that are missing or damaged on disk, as far as that can be seen from here."""
        return self.storage.damaged(blobs, read) if self.storage else []


def find_target(site: Endpoint | None, retries: int = 0, timeout: float = 3600) -> Target | None:
    """Return the site's registry if there is one, and else our own. None if this host has no registry of ours."""
    if site:
        endpoint, storage = site, None
    else:
        ours = service.configured(service.WRITER)
        if not ours:
            return None
        endpoint, storage = service.writer_endpoint(ours.port), Storage(ours.storage)
    host = parse_address(endpoint["address"], "The registry's address").host
    return Target(endpoint, Skopeo(retries, timeout, host), storage)
