"""The stages that build in the hub: SIF files for Apptainer nodes, and environments."""

from __future__ import annotations

import json

from ...module_utils._node.state import has_no_base
from ...module_utils._problems import Failure, errors
from ...module_utils._system.fileio import fingerprint
from ...module_utils._system.numbers import Record
from ...module_utils._vendors.known import VENDORS
from .. import _payload
from .._context import Context, skipped, stop
from .._hub import releases
from .._planning import choice, environments
from .._settings import endpoints, site_image
from .hub import on_builder
from .nodes import deployment
from .plan import begin, find_builder


def _build(context: Context, module: str, needs: dict[str, list[Record]], options: Record, **arguments: object) -> tuple[Record, bool]:
    """needs is the key of a build -> its nodes. Stops those whose build fails, and returns the other builds by key."""
    settings = context.settings
    options = {"tmp": settings["build_tmp"], "timeout": settings["transfer_timeout"], **options}
    common = {"hub": settings["hub"], "sources": endpoints.package_sources(settings), "scripts": _payload.container_files()}
    try:
        answer = context.follow(module, options=options, **common, **arguments)
    except Failure as failure:
        answer = {"changed": False, "built": {}, "problems": dict.fromkeys(needs, failure.problem)}
    for key, entry in answer["problems"].items():
        for node in needs[key]:
            stop(node, on_builder(context, entry))
    return answer["built"], answer["changed"]


def _sif_wanted(node: Record, sources: Record, known: Record) -> Record:
    """known keeps the inputs of site images, which are read from files, for other nodes with the same."""
    image, site = node["plan"]["image"], node["wishes"]["site_image"]
    cuda = environments.cuda_of(next(iter(environments.fitting_builds(node["facts"], node["plan"]["vendor"], False)), "")) if site else ""
    key = json.dumps([image["name"], image["digest"], image["platform"], site, cuda if site and site.get("conda") else ""])
    if key not in known:
        known[key] = {
            **{name: image[name] for name in ("name", "digest", "platform")},
            "key": fingerprint(key),
            "reference": None if has_no_base(image) else image["source"],
            "size": sum(layer["size"] for layer in image["layers"]),
            "site": site and site_image.inputs(site, cuda, sources),
        }
    return dict(known[key])


def convert(context: Context) -> Record:
    settings, known = context.settings, dict[str, Record]()
    nodes = [node for node in context.nodes() if node["ready"] and node["facts"]["engine"]["name"] == "apptainer"]
    needs: dict[str, list[Record]] = {}
    sources = endpoints.package_sources(settings)
    for node in (node for node in nodes if node["plan"]["image"]["digest"]):
        try:
            needs.setdefault(_sif_wanted(node, sources, known)["key"], []).append(node)
        except Failure as failure:
            stop(node, failure.problem)
    options = {
        "program": settings["apptainer_program"],
        "build_args": settings["apptainer_build_args"],
        "run_args": settings["apptainer_args"],
        "allow_ram": "store_in_ram" in settings["ignore_checks"],
    }
    images = {each["key"]: each for each in known.values()}
    built, changed = _build(context, "_sif", needs, options, images=images, registry=endpoints.reader(context)) if needs else ({}, False)
    for key, sif in built.items():
        for image in (node["plan"]["image"] for node in needs[key]):
            digest = sif["recipe"] if has_no_base(image) else image["digest"]
            image.update(local_reference=sif["path"], digest=digest, recipe=sif["recipe"], torch=sif["torch"])
    context.save(*nodes)
    return {"changed": changed, "files": [sif["path"] for sif in built.values()]}


def plan_environments(context: Context) -> Record:
    begin(context, changing=True)
    nodes, sources = [node for node in context.nodes() if node["facts"]], endpoints.package_sources(context.settings)

    def choose(vendor: str) -> Record:
        try:
            return {"image": environments.recipe(node["facts"], vendor, node["wishes"], sources), "problems": []}
        except Failure as failure:
            return {"image": None, "problems": [failure.problem]}

    for node in nodes:
        plan = choice.plan_with(node["facts"], node["wishes"], node["worked_before"], choose)
        node.update(plan=plan, ready=node["ready"] and plan["ready"], active=None)
    context.save(*nodes)
    return {"builder": find_builder(context, nodes)}


def _adopt(node: Record, built: Record, latest: dict[str, Record]) -> None:
    """Give the node its new environment, and as its active one what the module gives it now."""
    facts, plan = node["facts"], node["plan"]
    image = plan["image"]
    image.update({key: built[key] for key in ("torch", "env", "programs")}, local_reference=built["path"])
    if built["solved"]:
        image["name"] = f"{image['tool']}/pytorch:{built['solved'].replace(' ', '-')}"
    if built["env"] is not None:
        cards = choice.usable_cards(facts, plan["vendor"])
        found = choice.overridden(VENDORS[plan["vendor"]].judge(cards, facts["accelerator"]["driver_version"], image), node["wishes"])
        plan["problems"] += [
            {**entry, "remedy": "Choose another pytorch_env_torch, or a source with more builds."} for entry in errors(found)
        ]
        node["ready"] = not errors(found)
    release = latest.get(image["tool"], {"hosts": {}})
    if given := release["hosts"].get(facts["hostname"]):
        node["active"] = {**deployment(node), "image": release["builds"][given["build"]], "vendor": given["vendor"]}
        facts["present"].append(node["active"]["image"]["local_reference"])


def build_environments(context: Context) -> Record:
    nodes, needs = [node for node in context.nodes() if node["ready"]], dict[str, list[Record]]()
    for node in nodes:
        needs.setdefault(node["plan"]["image"]["digest"], []).append(node)
    wanted = {key: members[0]["plan"]["image"] for key, members in needs.items()}
    built, changed = _build(context, "_environment", needs, {}, environments=wanted)
    latest = releases.newest(context.execute("_hub_info", hub=context.settings["hub"])["releases"]) if built else {}
    for key, environment in built.items():
        for node in needs[key]:
            _adopt(node, environment, latest)
    context.save(*nodes)
    return {"changed": changed, "environments": [each["path"] for each in built.values()]}


def accept_environments(context: Context) -> Record:
    """Nothing changes on a node. The hub's next release will give it what it has accepted."""
    nodes = [node for node in context.nodes() if node["ready"] and choice.may_activate(deployment(node), node["active"], node["result"])]
    if context.check or not nodes:
        return skipped("No node has accepted an environment.")
    context.save(*({**node, "active": deployment(node)} for node in nodes))
    return {}
