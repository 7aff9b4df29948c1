"""The stages that let a new image in by way of canaries, record it in the lock file, and take it back."""

from __future__ import annotations

from ...module_utils._problems import Failure, problem
from ...module_utils._system.numbers import Record
from .._context import Context, skipped, stop
from .._planning import choice, rollout
from .._state import lock_file
from .nodes import deployment
from .plan import begin, find_builder


def choose_canaries(context: Context) -> Record:
    canaries = rollout.choose_canaries(context.nodes())
    context.save(*({**node, "canary": True} for node in canaries))
    return {"canaries": [node["name"] for node in canaries]}


def judge_canaries(context: Context) -> Record:
    nodes = context.nodes()
    held = rollout.holds(nodes, set(context.shared()["moved"]))
    for node in nodes:
        if node["name"] in held:
            own_fault = node.get("canary") and rollout.objection(node) == "failed"
            stop(node, *([] if own_fault else [held[node["name"]]]))
            context.save(node)
    context.share(any_held=any(node.get("canary") and rollout.objection(node) for node in nodes))
    return {"held": list(held)}


def pin(context: Context) -> Record:
    """Before any node switches, so that what a node runs is always in the lock file."""
    shared = context.shared()
    nodes, pins = [] if shared.get("without_nodes") or not shared["pins"] else context.nodes(), shared["pins"]
    if nodes:
        going = [node for node in nodes if node["ready"] and node["plan"]["image"]["digest"]]
        accepted = [node["plan"] for node in going if choice.may_activate(deployment(node), node["active"], node["result"])]
        pins = rollout.pins_to_keep(pins, set(shared["moved"]), accepted, shared.get("any_held", False))
    if not pins:
        return {"changed": False}
    try:
        before = lock_file.load(context.lock_path) or {}
        result: Record = {"changed": lock_file.save(context.lock_path, {**before, **pins}, context.check)}
        # What a bundle brought is no longer the newest once the upstream has been heard.
        imported = lock_file.load(context.imported_path) or {}
        lock_file.save(
            context.imported_path,
            {name: entry for name, entry in imported.items() if name not in set(pins) & set(shared["heard"])},
            context.check,
        )
    except Failure as failure:
        for node in nodes:
            stop(node, failure.problem)
        context.save(*nodes)
        context.share(problems=[*shared["problems"], failure.problem])
        return {"msg": str(failure)}
    if context.diff:
        old = lock_file.summary({name: before[name] for name in pins if name in before})
        result["diff"] = {
            "before": old,
            "after": lock_file.summary(pins),
            **dict.fromkeys(("before_header", "after_header"), str(context.lock_path)),
        }
    return result


def _going_back(node: Record, locked: Record) -> tuple[Record | None, list[Record]]:
    facts = node["facts"]
    entry = node["active"] and locked.get(node["active"]["image"]["name"])
    target, problems = rollout.rollback_target(facts["state"], entry, facts["platform"])
    if target and target["local_reference"] not in facts["present"]:
        return None, [problem("no_previous", f"Its previous image, {target['local_reference']}, has been removed from it")]
    return target, problems


def plan_rollback(context: Context) -> Record:
    """From the nodes and the lock file alone. No registry is asked."""
    begin(context, changing=True)
    locked, pins = lock_file.load(context.lock_path) or {}, {}
    nodes = [node for node in context.nodes() if node["ready"]]
    targets = {node["name"]: _going_back(node, locked) for node in nodes}
    for node in nodes:
        target = targets[node["name"]][0]
        earlier = target and locked.get(target["name"], {}).get("previous")
        if target and earlier and earlier["platforms"].get(node["facts"]["platform"], {}).get("digest") == target["digest"]:
            pins[target["name"]] = earlier
    for node in nodes:
        target, problems = targets[node["name"]]
        name = node["active"] and node["active"]["image"]["name"]
        if not target and name not in pins and rollout.is_locked(node["active"], locked, node["facts"]["platform"]):
            problems = []  # Nothing is rolled back for its image, so it is where it should be.
        facts = {**node["facts"], "named": True, "state": {"active": {**node["active"], "image": target}}} if target else node["facts"]
        plan = choice.plan_active(facts, node["wishes"], node["worked_before"], {**locked, **pins})
        if not target:  # Its drift from the lock file, if any, is what the problems above explain.
            plan["problems"] = [entry for entry in plan["problems"] if not problems or entry["code"] != "drift"]
        node.update(plan=plan, ready=plan["ready"], going_back=bool(target), problems=node["problems"] + problems)
    context.save(*nodes)
    context.share(pins=pins, moved=list(pins))
    if not nodes:
        return skipped("No node could be surveyed.")
    return {"returning": [node["name"] for node in nodes if node["going_back"]], "builder": find_builder(context, nodes)}
