"""The stages that run on each node. Each makes one remote execution at most, and carries failure as data."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ...module_utils._engines.known import engine_of
from ...module_utils._files import fingerprint
from ...module_utils._node.state import image_key
from ...module_utils._problems import Failure, errors
from ...module_utils._records import Record
from ...module_utils._reference import parse_address
from .. import _endpoints, _payload, _planning
from .._context import Context, skipped, stop

# The settings that may differ from node to node, and that the shared stages therefore need from each.
WISHES = (
    "catalog",
    "images",
    "vendor",
    "require_accelerator",
    "ignore_checks",
    "launch_flags",
    "shm_size",
    "engine_args",
    "binds",
    "network_address",
    "verify_level",
    "canary",
)


def node_stage(work: Callable[[Context, Record], Record]) -> Callable[..., Record]:
    @functools.wraps(work)
    def stage(context: Context, canaries: bool = False) -> Record:
        node = context.node()
        if canaries and not node.get("canary"):
            return skipped("This node is not a canary.")
        if not node["ready"]:
            return skipped("An earlier step stopped this node; the report says why.")
        try:
            result = work(context, node)
        except Failure as failure:
            stop(node, failure.problem)
            result = {"msg": str(failure)}
        context.save(node)
        return result

    return stage


def survey(context: Context, prepare: bool = False) -> Record:
    settings = context.settings
    node: Record = {"name": context.host, "ready": True, "problems": [], "facts": None, "plan": None, "result": None}
    changed = False
    try:
        settings.check_all()
        node["wishes"] = settings.pick(*WISHES)
        answer = context.execute(
            "_survey",
            engine=settings["engine"],
            namespace=settings["containerd_namespace"] or None,
            address=settings["containerd_address"] or None,
            vendor=None if settings["vendor"] == "auto" else settings["vendor"],
            ignore_devices=settings["ignore_devices"],
            timeout=settings["detect_timeout"],
            install_toolkit=prepare and settings["install_nvidia_toolkit"],
        )
        node["facts"], changed = answer["facts"], answer["changed"]
        node["active"] = node["facts"]["state"]["active"]
        history = context.history.get(context.host)
        last_errors = {entry["code"] for entry in errors(history.get("report", {}).get("problems", []))}
        node.update(
            worked_before=node["active"]["vendor"] if node["active"] else history.get("vendor"),
            failed_before=bool(last_errors),
            saw_corruption="blob_corrupt" in last_errors,
        )
        if answer["problems"]:
            stop(node, *answer["problems"])
    except Failure as failure:
        node["facts"] = None
        stop(node, failure.problem)
    context.save(node)
    return {"changed": changed}


def deployment(node: Record) -> Record:
    """What a node needs to run an image, and keeps once that image is active."""
    plan = node["plan"]
    image = {key: plan["image"][key] for key in ("name", "digest", "local_reference")}
    return {
        "image": image,
        "vendor": plan["vendor"],
        "engine": node["facts"]["engine"],
        "spec": plan["spec"],
        "binds": node["wishes"]["binds"],
    }


def holds(node: Record, files: dict[str, str]) -> bool:
    return all(node["facts"]["files"].get(path) == fingerprint(text.strip()) for path, text in files.items())


def _has_pulled(node: Record, endpoint: Record) -> bool:
    """Whether the survey already showed that a pull would do nothing, which saves a remote execution."""
    facts, reference = node["facts"], node["plan"]["image"]["local_reference"]
    trust = engine_of(facts["engine"]).trust_files(parse_address(endpoint["address"], "The registry's address"), endpoint["ca"])
    recorded = facts["state"]["images"].get(image_key(facts["engine"], reference), {})
    return reference in facts["present"] and recorded.get("engine") == facts["engine"] and holds(node, trust)


@node_stage
def pull(context: Context, node: Record) -> Record:
    image, registry = node["plan"]["image"], context.shared()["registry"]
    if not image["digest"] or not registry["ready"]:  # Check mode on a fresh cluster, or an outage that this node can sit out.
        return {"changed": image.get("local_reference") not in node["facts"]["present"]}
    endpoint = _endpoints.site_registry(context) or {"address": registry["address"], "ca": registry["ca"]}
    if node["result"] or _has_pulled(node, endpoint):
        return {"changed": False}
    answer = context.execute(
        "_pull",
        engine=node["facts"]["engine"],
        image={key: image[key] for key in ("name", "digest", "local_reference", "layers")},
        registry=endpoint,
        timeout=context.settings["transfer_timeout"],
        retries=context.settings["retries"],
    )
    node["problems"] += answer["problems"]
    return {"changed": answer["changed"], "pulled": answer["pulled"]}


def run_probe(context: Context, node: Record, **options: object) -> Record:
    level, timeout = context.settings["verify_level"], context.settings["verify_timeout"]
    answer = context.execute(
        "_verify", deployment=deployment(node), payload=_payload.container_files(), level=level, timeout=timeout, **options
    )
    return {**answer["result"], "level": level}


@node_stage
def verify(context: Context, node: Record) -> Record:
    if context.check or context.settings["verify_level"] == "none":
        return skipped("Nothing is verified in check mode or with pytorch_verify_level=none.")
    if node["result"]:
        return skipped("This node was verified as a canary.")
    old = node["active"] and node["active"]["image"]
    replaced = old and old["digest"] != node["plan"]["image"]["digest"] and old["local_reference"] in node["facts"]["present"]
    node["result"] = run_probe(context, node, fallback=old if replaced else None)
    return {"devices": {device["device"]: device["status"] for device in node["result"]["devices"]}}


def _switch(context: Context, node: Record, going_back: bool) -> Record:
    wanted, state = deployment(node), node["facts"]["state"]
    launcher = _payload.launcher_files(node["facts"]["python"])
    current = holds(node, launcher)
    if current and node["active"] == wanted and node["facts"]["named"] and not engine_of(wanted["engine"]).needs_protection:
        return {"changed": False}
    answer = context.execute("_activate", deployment=wanted, launcher=None if current else launcher, going_back=going_back)
    node["problems"] += [entry for entry in answer["problems"] if entry not in node["problems"]]
    if not context.check:
        node["active"] = wanted
        state.update(answer["deployments"])
    return {"changed": answer["changed"]}


@node_stage
def activate(context: Context, node: Record) -> Record:
    if not node["plan"]["image"]["digest"]:
        return {"changed": True}
    if not _planning.may_activate(deployment(node), node["active"], node["result"]):
        return skipped("The image did not prove itself on this node.")
    return _switch(context, node, going_back=False)


@node_stage
def switch_back(context: Context, node: Record) -> Record:
    """Without verifying first: the image was verified before, and busy devices must not hold up a rollback."""
    return _switch(context, node, going_back=True) if node["going_back"] else skipped("This node has nothing to go back to.")
