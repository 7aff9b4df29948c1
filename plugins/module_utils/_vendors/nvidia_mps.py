"""Asks NVIDIA's Multi-Process Service for its clients. nvidia-smi lists its server in their place, and an idle server too.

Sources: NVIDIA's manual of MPS; the man page of nvidia-cuda-mps-control.
"""

from __future__ import annotations

from .._system import process
from .._system.host import Host

SERVER, CONTROL = "nvidia-cuda-mps-server", "nvidia-cuda-mps-control"
PIPES, USUAL_PIPES = "CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"


def _pipes(host: Host, server: int) -> str:
    """Return the folder in which a server's control daemon listens. It may be inside a container."""
    variables = [each.partition("=") for each in host.read(f"/proc/{server}/environ").split("\0")]
    folder = next((value for name, _sign, value in variables if name == PIPES and value), USUAL_PIPES)
    return str(host.path(f"/proc/{server}/root{folder}" if folder.startswith("/") else f"/proc/{server}/cwd/{folder}"))


def _pids(host: Host, pipes: str, command: str) -> list[str] | None:
    """Return the processes that the control daemon lists, or None if it gives no list."""
    answer = process.run(["/bin/sh", "-c", f'echo "$1" | {CONTROL}', "sh", command], host.timeout, {PIPES: pipes})
    pids = answer.stdout.split()
    return pids if answer.ok and all(pid.isdecimal() for pid in pids) else None


def user(host: Host, server: int) -> str | None:
    """Say who uses a card through this server. None if its control daemon says that nobody does."""
    pipes = _pipes(host, server)
    servers = _pids(host, pipes, "get_server_list") or []  # In a container, the daemon knows its server by another number.
    clients = [_pids(host, pipes, f"get_client_list {each}") for each in servers]
    if any(clients):
        return f"clients of the MPS server, process {server}"
    if not servers or None in clients:
        return f"the MPS server, process {server}, whose clients {CONTROL} could not list"
    return None
