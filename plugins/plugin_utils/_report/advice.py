"""Names what makes a run slower than it need be. None of it counts against a node."""

from __future__ import annotations

import math

from ...module_utils._system.numbers import duration_text, size_text
from .._planning import spreading
from .._planning.room import bytes_to_download
from .._state.host import Host
from .._state.version import Version
from .text import names

LARGE = 20  # nodes


def speed_warnings(nodes: list[Host], forks: int) -> list[str]:
    warnings, count = [], len(nodes)
    if count >= LARGE and 0 < forks < min(count / 2, 50):
        rounds = math.ceil(count / forks)
        warnings.append(f"With {forks} forks, {count} nodes take {rounds} turns at every step. Pass --forks={min(count, 50)} or more.")
    if count >= LARGE and not all(node.pipelining for node in nodes):
        warnings.append(
            "Pipelining is off, so every step on a node takes several ssh commands instead of one. Set ansible_pipelining=true."
        )
    pulling = [node for node in nodes if node.lead.ready and not node.lead.has_image(node.lead.image.local_reference)]
    lacking = [node.name for node in pulling if node.facts["lacks_pigz"]]
    if lacking:
        warnings.append(f"Images unpack faster with pigz, which is missing on {names(lacking)}. pytorch_install_pigz=true installs it.")
    return warnings


def link_warning(versions: list[Version], replicas: int) -> list[str]:
    """Say that the pulls will take long for lack of links, if more replicas would help."""
    lacking = [each for each in versions if not each.uses_hub and not each.has_image(each.image.local_reference)]
    count = len({each.host for each in lacking})
    total = sum(bytes_to_download(each.facts, each.image.layers) for each in lacking)
    needed = spreading.replicas_needed(count, total / count) if count else 0
    if needed <= replicas:
        return []
    now, then = (duration_text(spreading.seconds_needed(count, total / count, each)) for each in (replicas, needed))
    links = f"the links of {replicas} replicas" if replicas > 1 else "one link"
    return [
        f"{count} nodes are to pull {size_text(total)} through {links}, which takes {now} at 10 Gbit/s. "
        f"With {needed} hosts in the group pytorch_registry_replicas it would take {then}."
    ]
