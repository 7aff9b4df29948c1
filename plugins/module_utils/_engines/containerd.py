"""What containerd's process tells, and no API does. nerdctl and Docker both keep their images there."""

from __future__ import annotations

import contextlib
import os
import socket
import struct

from .._system.host import Host

USUAL_SOCKET = "/run/containerd/containerd.sock"
# containerd's database, under its root folder.
METADATA = "/io.containerd.metadata.v1.bolt/meta.db"


def process_folder(address: str) -> str:
    """Return the folder in /proc of the daemon behind this socket. It does not exist if nobody listens."""
    pid = 0
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as link:
        link.settimeout(5)
        link.connect(address)
        pid, _uid, _gid = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return f"/proc/{pid}"


def root_folder(address: str) -> str:
    """Return the daemon's root folder, from the database that it has open."""
    host, daemon = Host(), process_folder(address)
    for fd in host.names(f"{daemon}/fd"):
        path = host.link(f"{daemon}/fd/{fd}")
        if path.endswith(METADATA):
            return path.removesuffix(METADATA)
    return "/var/lib/containerd"


def program_folder(address: str) -> str:
    """Return the folder of the daemon's program, which k3s and RKE2 keep off PATH. Empty if nobody listens."""
    return os.path.dirname(Host().link(f"{process_folder(address)}/exe"))


def environment(address: str) -> dict[str, str]:
    """Return the variables with which the daemon was started."""
    entries = Host().read(f"{process_folder(address)}/environ").split("\0")
    return {name: value for name, _equals, value in (entry.partition("=") for entry in entries)}
