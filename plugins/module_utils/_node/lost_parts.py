"""Asks a registry whether it has lost part of an image, from a node, which has no skopeo."""

from __future__ import annotations

import contextlib
import http.client
import json
import ssl

from .._system.reference import Address

MANIFESTS = "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"
INDEXES = "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json"
TIMEOUT = 30


def _connect(registry: Address, ca_cert: str | None) -> http.client.HTTPConnection:
    if registry.plain_http:
        return http.client.HTTPConnection(registry.host, timeout=TIMEOUT)
    return http.client.HTTPSConnection(registry.host, timeout=TIMEOUT, context=ssl.create_default_context(cadata=ca_cert))


def lost_part(reference: str, registry: Address, ca_cert: str | None, auth: str | None) -> str | None:
    """Return the digest of an image's manifest or blob that the registry says it lacks.

    An engine does not ask for what it has already. None also stands for no clear answer, as from a registry that wants a token.
    """
    place, _at, digest = reference.partition("@")
    host, _slash, repository = place.partition("/")
    if host != registry.host or not digest:
        return None
    headers = {"Accept": f"{MANIFESTS}, {INDEXES}", **({"Authorization": f"Basic {auth}"} if auth else {})}

    def ask(method: str, path: str) -> tuple[int, bytes]:
        with contextlib.closing(_connect(registry, ca_cert)) as link:
            link.request(method, f"/v2/{repository}/{path}", headers=headers)
            reply = link.getresponse()
            return reply.status, reply.read()

    with contextlib.suppress(OSError, http.client.HTTPException, ValueError, KeyError, TypeError):
        status, body = ask("GET", f"manifests/{digest}")
        if status == http.client.NOT_FOUND:
            return digest
        manifest = json.loads(body)
        for blob in (manifest["config"], *manifest["layers"]):
            if ask("HEAD", f"blobs/{blob['digest']}")[0] == http.client.NOT_FOUND:
                return str(blob["digest"])
    return None
