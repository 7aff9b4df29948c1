"""Keeps a node on its image after a rollback of only some nodes, until somebody asks for the lock file's. All pure."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._node.state import has_no_base
from ...module_utils._problems import problem
from ...module_utils._types import DeployedImage, Hold, Problem
from .._settings.groups import HELD
from .._state.lock_file import Entries
from .._state.node import Node, Plan, PlannedImage
from .choice import Choice
from .plans import pinned_image, plan_with


def away_from(image: DeployedImage, locked: Entries, platform: str) -> Hold:
    """Return the hold that keeps a node from whatever the lock file pins for this image's name."""
    pinned = pinned_image(locked, image["name"], platform)
    return {"name": image["name"], "digest": None if has_no_base(image) else (pinned or image)["digest"]}


def warning(node: Node) -> list[Problem]:
    if not node.hold or "node_held" in node.settings.ignore_checks:
        return []
    return [problem("node_held", f"It is held back from {node.hold['name']} {(node.hold['digest'] or '')[7:19]}".strip())]


def is_in_force(hold: Hold, locked: Entries, platform: str) -> bool:
    """A hold lapses once the lock file has moved on from its image."""
    pinned = pinned_image(locked, hold["name"], platform)
    return pinned is None or hold["digest"] in (None, pinned["digest"])


def respected(node: Node, plan: Plan, update: Collection[str]) -> Plan:
    """Return the plan with the node's own image, if its hold applies to the planned one. Otherwise lift the hold."""
    hold, planned = node.hold, plan.image
    if not hold or not planned or not node.active:
        return plan
    is_asked = HELD in update or plan.vendor in update or plan.vendor != node.active["vendor"]
    has_other_name = planned.name != hold["name"] and not planned.environment  # That gets its name only once it is built.
    if is_asked or has_other_name or hold["digest"] not in (None, planned.digest):
        node.hold = None
        return plan
    image = node.active["image"]
    if not node.has_image(image["local_reference"]):
        message = f"It is held on an image of {image['name']} that is gone from {node.engine['name']}"
        return Plan(plan.vendor, problems=[problem("not_deployed", message, "Run pytorch.yml with -e pytorch_update=held.")])
    return plan_with(node, lambda _vendor: Choice(PlannedImage.from_node(image), problems=warning(node)))
