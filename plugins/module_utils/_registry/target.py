"""The registry that images are copied into: a site's, or our own on this host."""

from __future__ import annotations

from dataclasses import dataclass

from .._problems import Failure
from .._system.reference import Reference, parse_address
from .._system.registry_errors import BUSY_REMEDY
from .._types import Blob, Endpoint, Problem
from . import refusals, service
from .skopeo import Skopeo, in_registry
from .storage import Storage


@dataclass(frozen=True)
class Presence:
    present: bool
    refusal: Problem | None = None  # if the registry would not say


@dataclass(frozen=True)
class Target:
    endpoint: Endpoint
    skopeo: Skopeo
    storage: Storage | None  # known only for our own registry

    def has(self, path: str, digest: str) -> bool:
        with in_registry(self.endpoint, f"{path}@{digest}") as place:
            return self.skopeo.has(place)

    def look_for(self, path: str, digest: str) -> Presence:
        """Like has, but a refusal counts as absence, since many registries refuse to speak of a new repository.

        A refusal that shows why no copy could succeed is raised.
        """
        try:
            return Presence(self.has(path, digest))
        except Failure as failure:
            if failure.problem["code"] == "rate_limited":
                raise Failure.of({**failure.problem, "remedy": BUSY_REMEDY}) from failure
            if not refusals.is_refusal(failure.problem):
                raise
            self.require_login(path)
            final = refusals.final_refusal(failure.problem)
            if final:
                raise Failure.of(final) from failure
            return Presence(False, failure.problem)

    def require_login(self, path: str) -> None:
        """Raise registry_denied if there is a login, and the registry rejects it."""
        if not self.endpoint.get("auth"):
            return
        with in_registry(self.endpoint, path) as place:
            if self.skopeo.rejects_login(place):
                message = f"{self.endpoint['address']} rejects the username and password"
                raise Failure("registry_denied", message, "Correct the username and password for this registry. They may have expired.")

    def acts_as_cache(self, name: Reference, digest: str) -> bool:
        """Say whether it serves the image under the upstream's own path, which lacks the host that we put before it."""
        try:
            return not self.storage and self.has(name.repository, digest)
        except Failure:
            return False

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
