"""The stages that begin and end a run on the controller."""

from __future__ import annotations

import time

from ...module_utils._node.state import held_images
from ...module_utils._problems import Failure, errors
from ...module_utils._system.numbers import Record, size_text
from ...module_utils._system.reference import stored_as
from .._context import Context
from .._planning import choice, verdicts
from .._planning.resolver import Resolver
from .._report import entries, files, text
from .._settings import endpoints, inventory
from .._state import lock_file, run_lock


def guard(context: Context) -> Record:
    """Ansible would skip a play that has no hosts, and exit 0."""
    nodes, groups = inventory.nodes(context.groups), ", ".join(inventory.node_groups(context.groups))
    if not nodes:
        return {
            "failed": True,
            "msg": f"The inventory is empty: it has no host in {groups}. Check the path after -i, and list the nodes in [pytorch_nodes].",
        }
    if not set(nodes) & set(context.hosts):
        return {"failed": True, "msg": f"--limit leaves no node. The nodes are the hosts in {groups}."}
    return {}


def collect(context: Context) -> tuple[list[Record], dict[str, Record]]:
    """The batch's records and their report entries, which are kept for the verdict."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    records = context.nodes()
    nodes = {record["name"]: entries.entry(record, now) for record in records}
    for name, node in nodes.items():
        context.scratch.put(f"entry {name}", node)
    return records, nodes


def conclude(context: Context, lines: list[str], nodes: dict[str, Record], problems: list[Record]) -> Record:
    """A problem of the run as a whole fails it here, unless a node is about to."""
    context.show("\n".join(["", *lines, ""]))
    if context.shared().get("has_turn"):
        run_lock.give_up(context.state_dir)
    context.scratch.put("shared", {})
    if errors(problems) and not any(node["status"] in entries.FAILED for node in nodes.values()) and context.settings["fail_on_error"]:
        return {"failed": True, "msg": errors(problems)[0]["message"]}
    return {"summary": lines}


def _remember(context: Context, record: Record, node: Record) -> None:
    try:
        history = context.history.get(record["name"])
    except Failure:  # The survey has reported it, and it is not overwritten.
        return
    if record["facts"]:
        history["holds"] = [stored_as(image) for image in held_images(record["facts"]["state"])]
    vendor = record["active"]["vendor"] if record.get("active") else history.get("vendor")
    context.history.put(
        record["name"], {**history, "report": node, "vendor": vendor, "rates": verdicts.remembered(node, history.get("rates", {}))}
    )


def report(context: Context) -> Record:
    records, nodes = collect(context)
    problems = context.shared().get("problems", [])
    if context.check:
        return conclude(
            context, [*text.plan(nodes, problems), "", "Check mode: nothing was changed, verified or written."], nodes, problems
        )
    try:
        files.write(context.report_dir, context.fleet(nodes), problems)
        for record in records:
            _remember(context, record, nodes[record["name"]])
        closing = f"{entries.tally(nodes)}. Report: {context.report_dir / 'report.html'}"
    except Failure as failure:
        problems, closing = [*problems, failure.problem], f"{entries.tally(nodes)}."
    return conclude(context, [*text.results(nodes, problems), "", *context.shared().get("closing", []), closing], nodes, problems)


def report_survey(context: Context) -> Record:
    """Plans from the lock file alone, to show what would stand in a deployment's way."""
    resolver = Resolver(context, lock_file.load(context.lock_path) or {}, [])
    for node in context.nodes():
        if node["facts"]:
            context.save({**node, "plan": choice.plan_node(node["facts"], node["wishes"], node["worked_before"], resolver.lookup)})
    records, nodes = collect(context)
    shared = context.shared()
    closing = ["", f"Request for a bundle: {shared['request']}"] if "request" in shared else []
    return conclude(context, text.survey(records, nodes, shared["problems"]) + closing, nodes, [])


def report_stock(context: Context) -> Record:
    shared = context.shared()
    rows = [
        (
            image["name"],
            image["platform"],
            size_text(sum(layer["size"] for layer in image["layers"])),
            endpoints.local_reference(shared["registry"]["address"], image),
        )
        if image["digest"]
        else (image["name"], None, None, "(not resolved yet)")
        for image in shared["images"]
    ]
    lines = text.table(("IMAGE", "PLATFORM", "SIZE", "IN THE REGISTRY AS"), rows) + text.problem_lines({}, shared["problems"])
    return conclude(context, lines, {}, shared["problems"])


def verdict(context: Context) -> Record:
    node = context.scratch.get(f"entry {context.host}")
    result: Record = {"ansible_facts": {"pytorch_result": node}}
    if node["status"] in entries.FAILED and context.settings["fail_on_error"]:
        return {"failed": True, "msg": " ".join(f"{each['message']}. {each['remedy']}" for each in errors(node["problems"])[:3])}
    return result
