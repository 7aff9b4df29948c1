"""The stages of the all-reduce across nodes."""

from __future__ import annotations

import secrets
from collections import defaultdict

from ...module_utils._node.allreduce import can_join
from ...module_utils._node.state import build_of
from ...module_utils._problems import Failure, problem
from ...module_utils._system.numbers import Record
from ...module_utils._system.probing import GRACE
from .. import _payload
from .._context import Context, skipped
from .nodes import deployment, node_stage


def form_groups(context: Context) -> Record:
    """Nodes with the same image, whose devices all computed correctly just now, form a group."""
    groups = defaultdict(list)
    for node in context.nodes():
        spec = node["ready"] and node["result"] and node["plan"]["spec"]
        if spec and can_join(spec, spec["units"]) and all(device["status"] in ("pass", "warn") for device in node["result"]["devices"]):
            groups[spec["backend"], build_of(node["plan"]["image"])].append(node)
    for members in groups.values():
        names, token = [node["name"] for node in members], secrets.token_hex(6)
        master = members[0]["wishes"]["network_address"] or context.host_variable(names[0], "ansible_host") or names[0]
        for rank, node in enumerate(members):
            if len(members) == 1:
                node["problems"].append(problem("allreduce_untested", "No other working node in this run has the same image"))
            else:
                place = {"nodes": len(members), "node_rank": rank, "master": master, "port": context.settings["network_port"]}
                node["group"] = {"token": token, "place": place}
        context.save(*members)
    return {"groups": [[node["name"] for node in members] for members in groups.values()]}


def _attend(context: Context, node: Record, patience: int) -> None:
    group, timeout = node["group"], context.settings["network_timeout"]
    arguments = {"deployment": {**deployment(node), "user": context.settings["verify_user"]}, "payload": _payload.container_files()}
    answer = context.execute("_allreduce", job=group["token"], patience=patience, timeout=timeout, place=group["place"], **arguments)
    group["result"] = answer.get("result")


@node_stage
def join_group(context: Context, node: Record) -> Record:
    """Without waiting, since all nodes must run at once however few forks Ansible has."""
    if "group" not in node:
        return skipped("This node is in no group.")
    _attend(context, node, 0)
    return {}


@node_stage
def await_group(context: Context, node: Record) -> Record:
    if "group" not in node:
        return skipped("This node is in no group.")
    if not node["group"]["result"]:
        _attend(context, node, 3 * context.settings["network_timeout"] + 2 * GRACE)
    if not node["group"]["result"]:
        raise Failure("allreduce_failed", "The all-reduce across nodes left no result")
    return {}


def absentees(results: list[Record | None]) -> list[int]:
    """The node ranks to blame, from each node's own view. If rank 0 heard from nobody of several, it is the one cut off."""
    missing = results[0].get("missing", []) if results[0] else [0]
    if (len(missing) == len(results) - 1 > 1) or (not missing and any(result and result.get("missing") for result in results)):
        return [0]
    return list(missing)


def judge_groups(context: Context) -> Record:
    groups = defaultdict(list)
    for node in context.nodes():
        if "group" in node:
            groups[node["group"]["token"]].append(node)
    for members in groups.values():
        results = [node["group"].get("result") for node in members]
        absent, place = absentees(results), members[0]["group"]["place"]
        who = ", ".join(f"rank {rank} ({members[rank]['name']})" for rank in absent)
        for rank, (node, result) in enumerate(zip(members, results)):
            node["problems"] += (result or {}).get("problems", [])
            if rank in absent:
                where = f"{place['master']}:{place['port'] + 1} within {context.settings['network_timeout']} s"
                node["problems"].append(problem("rank_missing", f"Rank {rank} of {len(members)} did not join the all-reduce at {where}"))
            elif absent:
                node["problems"].append(problem("allreduce_untested", f"The all-reduce across nodes did not start, for lack of {who}"))
            elif result and "bus_gbps" in result:
                node["result"]["network"] = {"nodes": len(members), **{key: result[key] for key in ("ranks", "library", "bus_gbps")}}
        context.save(*members)
    return {}
