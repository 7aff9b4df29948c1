"""Names what makes a run slower than it need be. None of it counts against a node."""

from __future__ import annotations

import math

from .._state.node import Node
from .text import names

LARGE = 20  # nodes


def speed_warnings(nodes: list[Node], forks: int) -> list[str]:
    warnings, count = [], len(nodes)
    if count >= LARGE and 0 < forks < min(count / 2, 50):
        rounds = math.ceil(count / forks)
        warnings.append(f"With {forks} forks, {count} nodes take {rounds} turns at every step. Pass --forks={min(count, 50)} or more.")
    if count >= LARGE and not all(node.pipelining for node in nodes):
        warnings.append(
            "Pipelining is off, so every step on a node takes several ssh commands instead of one. Set ansible_pipelining=true."
        )
    pulling = [node for node in nodes if node.ready and not node.has_image(node.image.local_reference)]
    lacking = [node.name for node in pulling if node.facts["lacks_pigz"]]
    if lacking:
        warnings.append(f"Images unpack faster with pigz, which is missing on {names(lacking)}. pytorch_install_pigz=true installs it.")
    return warnings
