"""The stages that offer the hub's builds to researchers, and that clean it."""

from __future__ import annotations

from ...module_utils._engines.known import engine_of
from ...module_utils._hub import layout
from ...module_utils._node.state import held_images
from ...module_utils._problems import WARNING, Failure
from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record
from .._context import Context, skipped
from .._hub import files, releases
from .cleanup import require_all_gone
from .nodes import holds, node_stage


def on_builder(context: Context, entry: Record) -> Record:
    """A problem of the builder, worded so that nobody takes it for the node's own."""
    code = "step_failed" if entry["code"] == "unreachable" else entry["code"]
    return {**entry, "code": code, "message": f"On the builder {context.shared()['builder']}: {entry['message']}"}


def _fail(context: Context, failure: Failure) -> Record:
    context.share(problems=[*context.shared()["problems"], on_builder(context, failure.problem)])
    return {"msg": str(failure)}


def publish(context: Context) -> Record:
    kinds: dict[str, Record] = {}
    for node in context.nodes():
        active = node["ready"] and node["active"]
        if active and engine_of(active["engine"]).uses_hub:
            kinds.setdefault(active["engine"]["name"], {})[node["facts"]["hostname"]] = active
    if not kinds:
        return skipped("No node has anything in the hub to offer.")
    settings, changed = context.settings, False
    try:
        for kind, offers in kinds.items():
            hub = context.execute("_hub_info", hub=settings["hub"])
            release = releases.updated(releases.newest(hub["releases"]).get(kind), offers)
            wanted = files.publication(hub, release, offers, settings.pick("module_default", "schedulers", "job"))
            changed |= context.execute("_hub_files", hub=settings["hub"], files=wanted, remove=[])["changed"]
        fileio.write(context.hub_path, layout.text({"hub": settings["hub"], "builder": context.shared()["builder"]}), check=context.check)
    except Failure as failure:
        return _fail(context, failure)
    closing = f"Module pytorch/{release['name']} is in {hub['root']}/modulefiles. Researchers' page: {hub['root']}/README.md"
    context.share(hub=hub["root"], closing=[closing])
    return {"changed": changed, "module": f"pytorch/{release['name']}"}


@node_stage
def announce(context: Context, node: Record) -> Record:
    hub = context.shared().get("hub")
    if not hub or context.settings["hub"].startswith("~") or not engine_of(node["facts"]["engine"]).uses_hub:
        return skipped("There is nothing to announce, or no root to do it with.")
    text = files.profile(hub)
    return {"changed": not holds(node, {layout.PROFILE: text}) and context.execute("_profile", text=text)["changed"]}


def clean_hub(context: Context, everything: bool = False) -> Record:
    place, with_data = context.shared()["hub"], everything and context.settings["remove_registry_data"]
    try:
        hub = context.execute("_hub_info", hub=place)
        if everything:
            require_all_gone(context, "hub")
            doomed = files.PUBLISHED + [layout.PROFILE] * hub["privileged"] + [*releases.builds_in(hub), ".cache"] * with_data
        else:
            states = [node["facts"]["state"] for node in context.nodes() if node["facts"]]
            doomed = [*releases.unused(hub, {image["local_reference"] for state in states for image in held_images(state)}), ".cache"]
        answer = context.execute("_hub_files", hub=place, files=[], remove=doomed)
    except Failure as failure:
        if failure.problem["code"] != "registry_kept":
            return _fail(context, failure)
        context.share(problems=[*context.shared()["problems"], {**failure.problem, "severity": WARNING}])
        return {"msg": str(failure)}
    if with_data and not context.check:
        context.hub_path.unlink()
    context.share(hub_cleaned=answer)
    return {"changed": answer["changed"], "removed": answer["removed"]}
