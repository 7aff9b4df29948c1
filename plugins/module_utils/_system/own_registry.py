"""How a client tells one of our registries, and lets its images past the site's signature policy."""

from __future__ import annotations

import base64
import json
import os
import re
from pathlib import Path

from . import fileio

CA_SUBJECT = "Torchyard registry CA"
# Where skopeo and podman look for the policy. The first that exists counts.
POLICIES = ("~/.config/containers/policy.json", "/etc/containers/policy.json")


def is_its_ca(ca_cert: str | None) -> bool:
    """Tell whether a PEM text is the CA of a registry that Torchyard runs. A certificate has its subject in plain letters."""
    found = re.search(r"-----BEGIN CERTIFICATE-----(.*?)-----END", ca_cert or "", re.DOTALL)
    try:
        return found is not None and CA_SUBJECT.encode() in base64.b64decode(found[1])
    except ValueError:
        return False


def site_policy() -> Path | None:
    return next((Path(path) for path in map(os.path.expanduser, POLICIES) if os.path.exists(path)), None)


def policy_accepting(transport: str, scope: str, scratch: Path) -> Path | None:
    """Write a copy of the site's policy that accepts this one scope, unless the site has a rule for it, and return its path.

    Our copies carry no signatures, so a policy that rejects by default could never pass them. It has had its say when they were
    copied from their upstream. None means that there is no policy to copy, or a damaged one, of which the tool will complain.
    """
    path = site_policy()
    if not path:
        return None
    try:
        policy = json.loads(path.read_bytes())
        policy.setdefault("transports", {}).setdefault(transport, {}).setdefault(scope, [{"type": "insecureAcceptAnything"}])
    except (OSError, ValueError, AttributeError):
        return None
    fileio.write(scratch / "policy.json", json.dumps(policy))
    return scratch / "policy.json"
