"""Makes sure that nothing else has our registry's ports."""

from __future__ import annotations

import contextlib
import errno
import socket
import ssl

from .._problems import Failure
from . import omnia_registry, service

STEP = 10  # between the ports that are suggested, which keeps clear of the other listener's
UNKNOWN_ISSUER = (18, 19, 20)  # OpenSSL's codes for a self-signed certificate or chain, and for an unknown CA


def _can_bind(address: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((address, port))
        except OSError as error:
            if not address and error.errno != errno.EADDRINUSE:
                raise Failure("registry_failed", f"Port {port} on the registry host cannot be used: {error.strerror}") from error
            return False
    return True


def _accepts(address: str, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((address, port), timeout=2):
        return True
    return False


def is_taken(port: int, name: str) -> bool:
    """Tell whether something has this port. name is the one under which nodes reach this host.

    A container's port may be published by a rule of the firewall alone, as Omnia's registry is. Binding it then succeeds.
    """
    own_addresses = ["127.0.0.1", name] if _can_bind(name, 0) else ["127.0.0.1"]
    return not _can_bind("", port) or any(_accepts(address, port) for address in own_addresses)


def _is_answered_by_another(port: int) -> bool:
    """Tell whether a port that we have configured shows a certificate which our CA did not sign."""
    try:
        context = ssl.create_default_context(cafile=service.CERTIFICATES.ca)
        with socket.create_connection(("127.0.0.1", port), timeout=2) as link, context.wrap_socket(link, server_hostname="127.0.0.1"):
            return False
    except OSError as error:
        return isinstance(error, ssl.SSLCertVerificationError) and error.verify_code in UNKNOWN_ISSUER


def _clash(port: int, other_port: int, name: str, setting: str) -> Failure:
    """Return the failure for a port that is taken, with a free one."""
    candidates = (each for each in range(port + STEP, 65536, STEP) if each != other_port and not is_taken(each, name))
    free = next(candidates, None)
    remedy = f"Set {setting} to a free port, such as {free}." if free else f"Change {setting}."
    whose = "Omnia's registry" if port == omnia_registry.PORT and omnia_registry.on_this_host() else "another program"
    return Failure("registry_failed", f"Port {port} on the registry host is taken by {whose}", remedy)


def _is_configured(port: int) -> bool:
    """Look for the text, so that a configuration which is damaged elsewhere still counts."""
    paths = [service.config_path(unit) for unit in (service.READER, service.WRITER)]
    return any(f':{port}"' in path.read_text() for path in paths if path.exists())


def require_free(port: int, push_port: int, name: str) -> None:
    """Fail if another program has one of the ports. This comes first, so that a bad port does not stop a working registry."""
    if not _is_configured(port) and is_taken(port, name):
        raise _clash(port, push_port, name, "pytorch_registry_port")
    if not _is_configured(push_port) and is_taken(push_port, "127.0.0.1"):
        raise _clash(push_port, port, "127.0.0.1", "pytorch_registry_push_port")


def require_unshadowed(port: int, push_port: int, name: str) -> None:
    """Fail if our registry has started, and yet another answers on its port, to which the firewall sends all connections."""
    if _is_answered_by_another(port):
        raise _clash(port, push_port, name, "pytorch_registry_port")


def orphans() -> list[str]:
    """Return the units of ours that have lost their configuration. They still hold their ports."""
    units = (service.READER, service.WRITER)
    return [unit for unit in units if service.unit_path(unit).exists() and not service.config_path(unit).exists()]
