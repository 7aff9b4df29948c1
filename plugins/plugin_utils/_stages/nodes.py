"""The stages that run on each node. Each runs one module at most, and carries failure as data."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ...module_utils._engines.known import engine_of
from ...module_utils._node.state import build_of, image_key
from ...module_utils._problems import Failure, errors
from ...module_utils._system.fileio import fingerprint
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import parse_address
from ...module_utils._vendors.known import VENDORS
from .. import _payload
from .._context import Context, skipped, stop
from .._planning import choice, environments
from .._settings import endpoints
from .._settings.reading import Settings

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
    "apptainer_args",
    "site_image",
    "binds",
    "network_address",
    "verify_level",
    "canary",
    *environments.SETTINGS,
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


def _suit_engine(node: Record, settings: Settings) -> None:
    wishes, engine = node["wishes"], node["facts"]["engine"]
    wishes["pip"] = endpoints.package_sources(settings)["pip"]
    if not engine or engine["name"] != "apptainer":
        wishes["site_image"] = None
    elif settings["hub"].startswith("~"):
        raise Failure("bad_setting", "pytorch_hub must be an absolute path for Apptainer, which is set up as root")
    elif (wishes["site_image"] or {}).get("base"):
        wishes["images"] = {vendor: [wishes["site_image"]["base"]] for vendor in VENDORS}


def survey(context: Context, prepare: bool = False, environment: bool = False) -> Record:
    settings = context.settings
    node: Record = {"name": context.host, "ready": True, "problems": [], "facts": None, "plan": None, "result": None}
    changed = False
    try:
        settings.check_all()
        node["wishes"] = settings.pick(*WISHES)
        answer = context.execute(
            "_survey",
            engine=settings["env_tool" if environment else "engine"],
            engine_options={
                "namespace": settings["containerd_namespace"],
                "address": settings["containerd_address"],
                **settings.pick("hub", "apptainer_program"),
            },
            vendor=None if settings["vendor"] == "auto" else settings["vendor"],
            ignore_devices=settings["ignore_devices"],
            timeout=settings["detect_timeout"],
            install_toolkit=prepare and settings["install_nvidia_toolkit"],
            install_pigz=prepare and settings["install_pigz"],
        )
        node["facts"], changed = answer["facts"], answer["changed"]
        node["active"] = node["facts"]["state"]["active"]
        _suit_engine(node, settings)
        history = context.history.get(context.host)
        last_errors = {entry["code"] for entry in errors(history.get("report", {}).get("problems", []))}
        node.update(
            worked_before=node["active"]["vendor"] if node["active"] else history.get("vendor"),
            failed_before=bool(last_errors),
            saw_corruption="blob_corrupt" in last_errors,
            pipelining=context.pipelining(),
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
    in_hub = ("recipe", "torch", "platform", "env", "programs", "vendor") if engine_of(node["facts"]["engine"]).uses_hub else ()
    return {
        "image": {key: plan["image"][key] for key in ("name", "digest", "local_reference", *in_hub) if key in plan["image"]},
        "pip": node["wishes"]["pip"],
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


def _tell_progress(context: Context, text: str) -> None:
    done = sum(context.scratch.has(f"pulled {host}") for host in context.hosts)
    context.show(f"{done} of {len(context.hosts)} nodes done. {context.host}: {text}")


@node_stage
def _pull(context: Context, node: Record) -> Record:
    image, registry = node["plan"]["image"], context.shared()["registry"]
    if not image["digest"] or not registry["ready"]:  # Check mode on a fresh cluster, or an outage that this node can sit out.
        return {"changed": image.get("local_reference") not in node["facts"]["present"]}
    endpoint = endpoints.reader(context)
    if node["result"] or _has_pulled(node, endpoint):
        return {"changed": False}
    answer = context.follow(
        "_pull",
        functools.partial(_tell_progress, context),
        engine=node["facts"]["engine"],
        image={key: image[key] for key in ("name", "digest", "local_reference", "layers")},
        registry=endpoint,
        timeout=context.settings["transfer_timeout"],
        retries=context.settings["retries"],
    )
    node["problems"] += answer["problems"]
    return {"changed": answer["changed"], "pulled": answer["pulled"]}


def pull(context: Context, canaries: bool = False) -> Record:
    result = _pull(context, canaries)
    if not canaries or not result.get("skipped"):
        context.scratch.put(f"pulled {context.host}", {})
    return result


def run_probe(context: Context, node: Record, **options: object) -> Record:
    settings = context.settings
    slurm = {"wait": settings["slurm_wait"], "args": settings["slurm_args"]} if settings["verify_through"] == "slurm" else None
    answer = context.execute(
        "_verify",
        deployment={**deployment(node), "user": settings["verify_user"], "slurm": slurm},
        payload=_payload.container_files(),
        level=settings["verify_level"],
        timeout=settings["verify_timeout"],
        **options,
    )
    return {**answer["result"], "level": settings["verify_level"]}


@node_stage
def verify(context: Context, node: Record) -> Record:
    if context.check or context.settings["verify_level"] == "none":
        return skipped("Nothing is verified in check mode or with pytorch_verify_level=none.")
    if node["result"]:
        return skipped("This node was verified as a canary.")
    old = node["active"] and node["active"]["image"]
    replaced = old and build_of(old) != build_of(node["plan"]["image"]) and old["local_reference"] in node["facts"]["present"]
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
    if not choice.may_activate(deployment(node), node["active"], node["result"]):
        return skipped("The image did not prove itself on this node.")
    return _switch(context, node, going_back=False)


@node_stage
def switch_back(context: Context, node: Record) -> Record:
    """Without verifying first: the image was verified before, and busy devices must not hold up a rollback."""
    return _switch(context, node, going_back=True) if node["going_back"] else skipped("This node has nothing to go back to.")
