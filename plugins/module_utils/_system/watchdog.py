"""Ends a download whose server has fallen silent.

Engines and skopeo wait for minutes on a host that has lost its power, and for ever on a server that is frozen.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import ssl
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

from .._problems import Failure
from .host import Host

PAUSE, TIMEOUT = 5, 10  # seconds between two looks, and for one
MOST_MISSES = 3  # in a row


def answers(address: str) -> bool:
    """Tell whether a TLS server is at work on host:port. Nothing is sent to it, so its certificate does not matter."""
    parts, context = urlsplit(f"//{address}"), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with socket.create_connection((parts.hostname, parts.port or 443), TIMEOUT) as link, context.wrap_socket(link):
            return True
    except OSError:
        return False


def _watch(address: str, ended: threading.Event, fired: threading.Event) -> None:
    misses = 0
    while not ended.wait(PAUSE):
        misses = 0 if answers(address) else misses + 1
        if misses >= MOST_MISSES and not ended.is_set():
            fired.set()
            for pid in Host().children():
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGTERM)


@contextlib.contextmanager
def watching(address: str) -> Iterator[None]:
    """End this process's children if the server stops answering, and give that as the cause of their failure."""
    ended, fired = threading.Event(), threading.Event()
    threading.Thread(target=_watch, args=[address, ended, fired], daemon=True).start()
    try:
        yield
    except Failure as failure:
        if fired.is_set():
            raise Failure("registry_unreachable", f"{address} stopped answering") from failure
        raise
    finally:
        ended.set()
