"""Decides what each node and the lock file go back to. All pure; no registry is asked."""

from __future__ import annotations

from ...module_utils._node.state import has_no_base
from ...module_utils._problems import problem
from ...module_utils._types import DeployedImage, Deployment, Deployments, LockEntry, Problem
from .._state.lock_file import Entries
from .._state.node import Node
from .plans import pinned_image, plan_existing


def _digest_in(entry: LockEntry | None, platform: str) -> str | None:
    return entry["platforms"][platform]["digest"] if entry and platform in entry["platforms"] else None


def earlier_image(deployments: Deployments, entry: LockEntry | None, platform: str) -> tuple[DeployedImage | None, list[Problem]]:
    """Return the image that a node goes back to, or None if it stays. entry is the lock file's for its active name."""
    active, previous = deployments["active"], deployments["previous"]
    if not active:
        return None, []
    image = active["image"]
    pinned_now, pinned_before = _digest_in(entry, platform), _digest_in(entry.get("previous") if entry else None, platform)

    has_same_name = previous is not None and previous["image"]["name"] == image["name"]
    if previous and has_same_name and (previous["image"]["digest"] == image["digest"] or has_no_base(image)):
        message = "pytorch_site_image still describes the image that was given up, so the next run would switch to it again"
        return previous["image"], [problem("drift", message, "Put back the earlier definition or packages.")]
    if image["digest"] == pinned_before:  # It missed the upgrade.
        return None, []
    if previous and not has_same_name and previous["vendor"] == active["vendor"]:
        message = f"The settings still name {image['name']}, so the next pytorch.yml would switch to it again"
        return previous["image"], [problem("drift", message, "Put the old name back in pytorch_images or pytorch_catalog.")]

    # In the second case, the lock file has been rolled back already.
    wanted = pinned_before if image["digest"] == pinned_now else pinned_now
    if previous and previous["image"]["digest"] == wanted:
        return previous["image"], []
    if not wanted:
        return None, []
    remedy = "Run pytorch.yml, which brings the node to the lock file's digest."
    return None, [problem("no_previous", "It does not have the image that the lock file returns to", remedy)]


def _target(node: Node, locked: Entries) -> tuple[DeployedImage | None, list[Problem]]:
    entry = locked.get(node.active["image"]["name"]) if node.active else None
    image, problems = earlier_image(node.facts["deployments"], entry, node.facts["platform"])
    if image and not node.has_image(image["local_reference"]):
        return None, [problem("no_previous", f"Its previous image, {image['local_reference']}, has been removed from it")]
    return image, problems


def _is_unaffected(node: Node, locked: Entries, pins: Entries) -> bool:
    """Say whether the node runs what the lock file pins, and that pin stays."""
    if not node.active or node.active["image"]["name"] in pins:
        return False
    pinned = pinned_image(locked, node.active["image"]["name"], node.facts["platform"])
    return pinned is not None and pinned["digest"] == node.active["image"]["digest"]


def plan_rollback(nodes: list[Node], locked: Entries) -> tuple[list[Node], Entries]:
    """Give each node its plan. Return the nodes that go back, and the lock entries that do."""
    targets = {node.name: _target(node, locked) for node in nodes}
    pins: Entries = {}
    for node in nodes:
        image = targets[node.name][0]
        earlier = locked[image["name"]].get("previous") if image and image["name"] in locked else None
        if image and earlier and _digest_in(earlier, node.facts["platform"]) == image["digest"]:
            pins[image["name"]] = earlier

    returning = []
    for node in nodes:
        image, problems = targets[node.name]
        if image and node.active:
            deployment: Deployment = {**node.active, "image": image}
            node.follow(plan_existing(node, deployment, {**locked, **pins}, named=True))
            node.add_problems(*problems)
            returning.append(node)
            continue
        node.follow(plan_existing(node, node.active, {**locked, **pins}, node.facts["named"]))
        if problems and not _is_unaffected(node, locked, pins):
            node.plan.problems = [each for each in node.plan.problems if each["code"] != "drift"]  # These explain it.
            node.add_problems(*problems)
    return returning, pins
