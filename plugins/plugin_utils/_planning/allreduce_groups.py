"""Forms the groups of the all-reduce across nodes, and finds who is to blame when one does not start. All pure."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils._node.allreduce import can_join
from ...module_utils._problems import COMPUTED
from ...module_utils._types import RankResult
from .._state.host import Host
from .._state.version import Version


def _computes(version: Version) -> bool:
    """Say whether every device of the node's deployment has just passed."""
    passed = [device for device in version.result["devices"] if device["status"] in COMPUTED] if version.result else []
    return bool(passed) and len(passed) == len(version.deployment["spec"]["units"])


def form(nodes: list[Host]) -> list[list[Host]]:
    """Group the nodes that ask for the test by their image, leaving out any with a device that did not just pass."""
    groups = defaultdict(list)
    for node in nodes:
        spec = node.lead.plan.spec
        if node.settings.verify_network and spec and _computes(node.lead) and can_join(spec, spec["units"]):
            groups[spec["backend"], node.lead.image.build].append(node)
    return list(groups.values())


def absentees(results: list[RankResult | None]) -> list[int]:
    """Return the node ranks to blame, given each node's own view. None is a node that gave no result."""
    first = results[0]
    if first is None:
        return [0]
    others = len(results) - 1
    if others > 1 and len(first["missing"]) == others:  # It heard from none of several, so it is the one cut off.
        return [0]
    if not first["missing"] and any(result and result["missing"] for result in results):
        return [0]
    return first["missing"]
