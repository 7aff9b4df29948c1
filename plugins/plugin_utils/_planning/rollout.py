"""Who tries a new image first, who may follow, and what a rollback returns to. All pure."""

from __future__ import annotations

from collections import defaultdict

from ...module_utils._node.state import build_of, has_no_base
from ...module_utils._problems import errors, problem
from ...module_utils._system.numbers import Record
from .choice import usable_cards


def kind(node: Record) -> str:
    """Nodes of one kind get the same image on the same hardware and driver, so one can speak for all."""
    facts, plan = node["facts"], node["plan"]
    models = sorted({card["model"] for card in usable_cards(facts, plan["vendor"])}) or [facts["cpu"]]
    return repr((build_of(plan["image"]), models, facts["accelerator"]["driver_version"], facts["engine"]["name"]))


def changes_image(node: Record) -> bool:
    return bool(node["ready"] and node["active"] and build_of(node["active"]["image"]) != build_of(node["plan"]["image"]))


def choose_canaries(nodes: list[Record]) -> list[Record]:
    """For each kind, the admin's choice, or else the first node that is idle and sound."""
    kinds = defaultdict(list)
    for node in nodes:
        if changes_image(node) and node["wishes"]["verify_level"] != "none":
            kinds[kind(node)].append(node)

    def reluctance(node: Record) -> tuple[bool, int, bool, bool]:
        return not node["wishes"]["canary"], len(node["facts"]["busy"]), bool(errors(node["plan"]["problems"])), node["failed_before"]

    return [min(members, key=reluctance) for members in kinds.values()]


def objection(canary: Record) -> str | None:
    """Why this canary approves nothing. A card that fails in the old image as well is no fault of the new."""
    result = canary["ready"] and canary["result"]
    statuses = {device["status"] for device in result["devices"]} if result else {"fail"}
    if "pass" not in statuses:
        return "failed" if "fail" in statuses else "could not be tested"
    return "failed" if result.get("regressed") or ("allreduce" in result and not result["allreduce"]) else None


def holds(nodes: list[Record], moved: set[str]) -> dict[str, Record]:
    """Host -> why it must keep its image. moved are the names whose pin this run would change.

    The lock file has one digest for a name, so a moved name waits for the canaries of all its kinds.
    """
    held = {}
    for canary in (node for node in nodes if node.get("canary")):
        why, name, its_kind = objection(canary), canary["plan"]["image"]["name"], kind(canary)
        for node in nodes if why else []:
            if node["ready"] and (kind(node) == its_kind or (name in moved and node["plan"]["image"]["name"] == name)):
                held[node["name"]] = problem("rollout_held", f"Not switched to the new {name}, because the canary {canary['name']} {why}")
    return held


def pins_to_keep(pins: Record, moved: set[str], accepted: list[Record], any_held: bool) -> Record:
    """accepted are the plans of the nodes that will switch or stay. A pin moves only with a node that stands behind it."""
    used = {image["name"] for plan in accepted for image in (plan["image"], *plan["rejected"])}
    return {name: entry for name, entry in pins.items() if name in used or not (name in moved or any_held)}


def rollback_target(state: Record, entry: Record | None, platform: str) -> tuple[Record | None, list[Record]]:
    """The image that a node goes back to, or None if it stays. entry is the lock's for its active name."""
    active, previous = state["active"], state["previous"]
    if not active:
        return None, []
    now, before = ((side or {}).get("platforms", {}).get(platform, {}).get("digest") for side in (entry, (entry or {}).get("previous")))
    digest = active["image"]["digest"]
    if (
        previous
        and previous["image"]["name"] == active["image"]["name"]
        and (previous["image"]["digest"] == digest or has_no_base(active["image"]))
    ):
        message = "pytorch_site_image still describes the image that was given up, so the next run would switch to it again"
        return previous["image"], [problem("drift", message, "Put back the earlier definition or packages.")]
    if digest == before:  # It missed the upgrade.
        return None, []
    if previous and previous["vendor"] == active["vendor"] and previous["image"]["name"] != active["image"]["name"]:
        message = f"The settings still name {active['image']['name']}, so the next pytorch.yml would switch to it again"
        return previous["image"], [problem("drift", message, "Put the old name back in pytorch_images or pytorch_catalog.")]
    wanted = before if digest == now else now  # In the second case, the lock file has been rolled back already.
    if previous and previous["image"]["digest"] == wanted:
        return previous["image"], []
    remedy = "Run pytorch.yml, which brings the node to the lock file's digest."
    return None, [problem("no_previous", "It does not have the image that the lock file returns to", remedy)] if wanted else []


def is_locked(active: Record | None, locked: Record, platform: str) -> bool:
    pinned = active and locked.get(active["image"]["name"], {}).get("platforms", {}).get(platform)
    return bool(active and pinned and pinned["digest"] == active["image"]["digest"])
