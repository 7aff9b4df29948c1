"""The stages of prune.yml and uninstall.yml."""

from __future__ import annotations

from ...module_utils._hub import layout
from ...module_utils._node.state import held_images
from ...module_utils._problems import Failure, errors, problem
from ...module_utils._system.numbers import Record, size_text
from ...module_utils._system.reference import stored_as
from ...module_utils._vendors.known import VENDORS
from .._context import Context, skipped, stop
from .._planning import catalog
from .._planning.resolver import on_mirror_host
from .._report import text
from .._settings import inventory
from .._state import lock_file
from .plan import begin
from .report import collect, conclude


def begin_cleanup(context: Context) -> Record:
    known = layout.read(context.hub_path) or {"hub": "", "builder": None}
    builder = known["builder"] and (context.settings["builder"] or known["builder"])
    begin(context, changing=True, hub=known["hub"], builder=builder)
    return {"builder": builder, "needs_root": not known["hub"].startswith("~")}


def clean_node(context: Context, everything: bool = False) -> Record:
    node = context.node()
    if not node["facts"]:
        return skipped("The node could not be surveyed.")
    node["problems"] = []  # An engine that is missing matters only if there is an image to remove from it.
    try:
        node["cleaned"] = context.execute("_node_cleanup", everything=everything)
        node["problems"] += node["cleaned"]["problems"]
        if everything and not context.check and not errors(node["problems"]):
            context.history.forget(node["name"])
    except Failure as failure:
        stop(node, failure.problem)
    context.save(node)
    return {key: node.get("cleaned", {}).get(key, False) for key in ("changed", "removed")}


def _retired_names(nodes: list[Record]) -> set[str]:
    """Names that nodes ran and have left behind, and that the settings no longer call for. An image that was only stocked is none."""
    pulled: set[str] = set()
    used: set[str] = set()
    for node in nodes:
        state = node["facts"]["state"]
        for image in state["images"].values():
            (used if image["digest"] in [each["digest"] for each in held_images(state)] else pulled).add(image["name"])
        for vendor in VENDORS:
            try:
                used.update(catalog.candidates(vendor, node["facts"], node["wishes"]))
            except Failure:  # Gaudi's name, on a node without that driver
                continue
    return pulled - used


def _to_keep(context: Context) -> list[str]:
    """Raises if that cannot be known."""
    surveyed = {node["name"]: node for node in context.nodes() if node["facts"]}
    keep = {stored_as(image) for node in surveyed.values() for image in held_images(node["facts"]["state"])}
    absent = {host: context.history.get(host) for host in inventory.nodes(context.groups) if host not in surveyed}
    if unknown := [host for host, history in absent.items() if "holds" not in history]:
        raise Failure("registry_kept", f"The registry was not pruned: nothing is known of what {text.names(unknown)} may use")
    keep.update(image for history in absent.values() for image in history["holds"])
    locked = lock_file.load(context.lock_path)
    if locked is None:
        raise Failure("registry_kept", f"The registry was not pruned: there is no {context.lock_path} to say what is current")
    retired = _retired_names(list(surveyed.values()))
    for entries in (locked, lock_file.load(context.imported_path) or {}):
        for name, entry in entries.items():
            stored = {f"{image['path']}@{image['digest']}" for image in lock_file.images({name: entry})}
            if name not in retired or stored & keep:
                keep |= stored
    return sorted(keep)


def require_all_gone(context: Context, what: str) -> None:
    gone = {node["name"] for node in context.nodes() if node.get("cleaned") and not errors(node["problems"])}
    if left := [host for host in inventory.nodes(context.groups) if host not in gone]:
        raise Failure("registry_kept", f"The {what} stays, because {text.names(left)} may still use it")


def clean_registry(context: Context, everything: bool = False) -> Record:
    settings = context.settings
    if settings["registry"]:
        return skipped("The site's own registry is left alone.")
    try:
        if everything:
            require_all_gone(context, "registry")
        answer = context.execute(
            "_registry_cleanup",
            keep=None if everything else _to_keep(context),
            storage=settings["registry_storage"].rstrip("/"),
            push_port=settings["registry_push_port"],
            image=settings["registry_image"],
            remove_data=settings["remove_registry_data"],
        )
    except Failure as failure:
        kept = failure.problem["code"] == "registry_kept"
        entry = problem("registry_kept", str(failure)) if kept else on_mirror_host(context, failure.problem)
        context.share(problems=[*context.shared()["problems"], entry])
        return {"msg": str(failure)}
    context.share(cleaned=answer)
    return {"changed": answer["changed"], "removed": answer["removed"]}


def report_cleanup(context: Context) -> Record:
    records, nodes = collect(context)
    shared = context.shared()
    places = {**{record["name"]: record.get("cleaned") for record in records}, "(registry)": shared.get("cleaned")}
    places.update({"(hub)": shared.get("hub_cleaned")} if shared["hub"] else {})
    rows = [(place, len(done["removed"]), size_text(done["freed"])) if done else (place, None, None) for place, done in places.items()]
    total = size_text(sum(done["freed"] for done in places.values() if done))
    header = ("WHERE", "WOULD REMOVE", "WOULD FREE AT LEAST") if context.check else ("WHERE", "REMOVED", "FREED")
    closing = f"Check mode: nothing was removed; at least {total} would be freed." if context.check else f"{total} freed."
    return conclude(
        context, [*text.table(header, rows), *text.problem_lines(nodes, shared["problems"]), "", closing], nodes, shared["problems"]
    )
