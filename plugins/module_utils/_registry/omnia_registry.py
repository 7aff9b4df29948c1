"""Finds the registry that Omnia's local_repo.yml runs on this host.

Source: the role configure_registry of Omnia 1.6 and 1.7. Its self-signed certificate has only the host's name.
"""

from __future__ import annotations

import re
import socket
from pathlib import Path

from .._system.reference import HOST
from .._types import Endpoint

CERTIFICATE = Path("/opt/omnia/nerdctl-registry/certs/domain.crt")
PORT = 5001


def on_this_host() -> Endpoint | None:
    """Return how to reach it, or None if Omnia has not set one up here. It may be stopped all the same."""
    try:
        text = CERTIFICATE.read_text(encoding="ascii", errors="ignore")
    except OSError:
        return None
    certificate, name = re.search(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", text), socket.gethostname()
    if not certificate or not re.fullmatch(HOST, name):
        return None
    return {"address": f"{name}:{PORT}", "ca_cert": f"{certificate[0]}\n"}
