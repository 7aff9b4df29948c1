"""Gives a container's command the launcher's own stdout and stderr, so that its output does not pass through nerdctl.

When a container ends, "nerdctl run" closes the container's pipes without reading them to their end. With a slow reader or a busy
host, the last lines would be lost, and the exit status would still be 0. So init.py fetches our two descriptors from a socket.
"""

from __future__ import annotations

import os
import select
import socket
import sys

TARGET = "/.torchyard-output"  # init.py looks for it there


def is_possible() -> bool:
    """Return whether both are open. A folder in the place of one would lead out of the container."""
    return all(stream and not os.path.isdir(stream.fileno()) for stream in (sys.__stdout__, sys.__stderr__))


def listen(path: str) -> socket.socket:
    """Make the socket. Its folder must keep others out, since the container's user has to be able to connect."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    os.chmod(path, 0o666)
    listener.listen()
    return listener


def hand_over(listener: socket.socket, lifeline: int) -> None:
    """Wait for init.py and send it the descriptors, unless the launcher ends first."""
    if listener.fileno() in select.select([listener.fileno(), lifeline], [], [])[0]:
        with listener.accept()[0] as connection:
            socket.send_fds(connection, [b"."], [1, 2])
