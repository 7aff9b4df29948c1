"""What makes a run slower than it need be. None of it counts against a node."""

from __future__ import annotations

from ...module_utils._system.numbers import Record
from .._report.text import names

LARGE = 20  # nodes


def speed_warnings(nodes: list[Record], forks: int) -> list[str]:
    found = []
    if len(nodes) >= LARGE and 0 < forks < min(len(nodes) / 2, 50):
        waves = -(-len(nodes) // forks)
        found.append(
            f"With {forks} forks, {len(nodes)} nodes take {waves} turns at every step. Pass --forks={min(len(nodes), 50)} or more."
        )
    if len(nodes) >= LARGE and not all(node["pipelining"] for node in nodes):
        found.append("Pipelining is off, so every step on a node takes several ssh commands instead of one. Set ansible_pipelining=true.")
    pulling = [node for node in nodes if node["ready"] and node["plan"]["image"].get("local_reference") not in node["facts"]["present"]]
    if slow := [node["name"] for node in pulling if node["facts"]["lacks_pigz"]]:
        found.append(f"Images unpack faster with pigz, which is missing on {names(slow)}. pytorch_install_pigz=true installs it.")
    return found
