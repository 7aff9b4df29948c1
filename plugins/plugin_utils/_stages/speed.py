"""The stages that compare rates: find suspects across the fleet, then measure each again before accusing it."""

from __future__ import annotations

import contextlib

from ...module_utils._problems import Failure
from ...module_utils._system.numbers import Record
from .._context import Context, skipped
from .._planning import verdicts
from .._report import entries
from .nodes import node_stage, run_probe


def compare(context: Context) -> Record:
    records = context.nodes()
    if not any(node["result"] for node in records):
        return skipped("Nothing was measured.")
    fleet = context.fleet({node["name"]: entries.entry(node, "") for node in records})
    norms, odd, limits = verdicts.peer_norms(fleet), verdicts.oddities(fleet), context.settings.pick(*verdicts.THRESHOLDS)
    for node in records:
        if node["result"]:
            earlier: Record = {}
            with contextlib.suppress(Failure):
                earlier = context.history.get(node["name"]).get("rates", {})
            node["suspicions"] = verdicts.suspicions(fleet[node["name"]], norms, earlier, limits)
            node["problems"] += [entry for entry in odd.get(node["name"], []) if entry["code"] not in node["wishes"]["ignore_checks"]]
    context.save(*records)
    suspects = [node["name"] for node in records if node.get("suspicions")]
    detours = {"again": suspects, "network": context.settings["verify_network"]}
    return {"suspects": suspects, "detours": [name for name, needed in detours.items() if needed]}


@node_stage
def measure_again(context: Context, node: Record) -> Record:
    if not node.get("suspicions"):
        return skipped("No device of this node is suspected.")
    again = run_probe(context, node, only=sorted({suspicion["device"] for suspicion in node["suspicions"]}))
    slow = verdicts.accuse(node["result"]["devices"], node["suspicions"], again["devices"], context.settings["slow_is_error"])
    node["result"]["problems"] += again["problems"] + slow
    return {"slow": [entry["message"] for entry in slow]}
