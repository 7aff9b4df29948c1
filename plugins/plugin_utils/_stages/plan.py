"""The stages that decide which images are needed, and that record the decision in the lock file."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._engines.known import engine_of
from ...module_utils._node.state import has_no_base
from ...module_utils._problems import WARNING, Failure, errors, problem
from ...module_utils._system.numbers import Record
from .._context import Context, skipped, stop
from .._planning import advice, catalog, choice, rollout
from .._planning.resolver import Resolver
from .._settings import endpoints, inventory
from .._state import lock_file, run_lock


def begin(context: Context, changing: bool = False, **values: object) -> None:
    """Start the record that a run's shared stages pass on. A run that changes things first takes its turn."""
    if changing and not context.check:
        run_lock.take(context.state_dir)
    empty: Record = {"images": [], "pins": {}, "moved": [], "heard": [], "problems": []}
    context.scratch.put("shared", {**empty, "has_turn": changing and not context.check, **values})


def _resolver(context: Context, deployed: Collection[str] = ()) -> Resolver:
    return Resolver(
        context, lock_file.load(context.lock_path) or {}, context.settings["update"], deployed, lock_file.load(context.imported_path)
    )


def distinct(images: list[Record]) -> list[Record]:
    return list({(image["name"], image["digest"]): image for image in images}.values())


def find_builder(context: Context, nodes: list[Record]) -> str | None:
    """None if no node needs the hub."""
    working = [node["name"] for node in nodes if node["ready"] and engine_of(node["facts"]["engine"]).uses_hub]
    builder = inventory.builder(context.groups, context.settings["builder"], working) if working else None
    context.share(builder=builder)
    return builder


def _locate(node: Record, address: str) -> None:
    image, active = node["plan"]["image"], node["active"] and node["active"]["image"]
    image["local_reference"] = image["source"] = endpoints.local_reference(address, image)
    # The builder will say where the SIF is. Until then, the node's own counts, so that it can sit out an outage of the registry.
    if active and engine_of(node["facts"]["engine"]).uses_hub and active["digest"] == image["digest"]:
        image["local_reference"] = active["local_reference"]


def plan(context: Context) -> Record:
    begin(context, changing=True)
    nodes = [node for node in context.nodes() if node["facts"]]
    if not nodes:
        return skipped("No node could be surveyed.")
    try:
        resolver = _resolver(context, {node["active"]["image"]["name"] for node in nodes if node["active"]})
        address = endpoints.registry_address(context)
    except Failure as failure:
        for node in nodes:
            stop(node, failure.problem)
        context.save(*nodes)
        return {"msg": str(failure)}
    plans = resolver.settle(lambda: [choice.plan_node(n["facts"], n["wishes"], n["worked_before"], resolver.lookup) for n in nodes])
    for node, planned in zip(nodes, plans):
        node.update(plan=planned, ready=node["ready"] and planned["ready"])
        if planned["image"] and planned["image"]["digest"]:
            _locate(node, address)
    context.save(*nodes)
    context.share(
        images=distinct([node["plan"]["image"] for node in nodes if node["ready"] and not has_no_base(node["plan"]["image"])]),
        **resolver.outcome,
        registry={"address": address, "ready": True},
        scrub=any(node["saw_corruption"] for node in nodes),
    )
    for warning in advice.speed_warnings(nodes, context.forks):
        context.warn(warning)
    builder = find_builder(context, nodes)
    # Whether a site image changes is known only once its recipe has been worked out, on the builder.
    changing = any(rollout.changes_image(node) or (node["active"] and node["wishes"]["site_image"]) for node in nodes)
    detours = {"convert": builder, "canary": changing and not context.check}
    return {"changed": resolver.changed, "builder": builder, "detours": [name for name, needed in detours.items() if needed]}


def plan_active(context: Context) -> Record:
    """For verify.yml, which tests whatever each node has."""
    begin(context)
    nodes = [node for node in context.nodes() if node["facts"]]
    try:
        locked = lock_file.load(context.lock_path)
    except Failure as failure:
        locked = None
        context.share(problems=[failure.problem])
    for node in nodes:
        node["plan"] = choice.plan_active(node["facts"], node["wishes"], node["worked_before"], locked)
        node["ready"] &= node["plan"]["ready"]
    context.save(*nodes)
    return {}


def stock(context: Context, resolver: Resolver) -> tuple[list[Record], list[Record]]:
    """With no hardware to judge by, every candidate of the wanted vendors and platforms is needed."""
    settings, images, problems = context.settings, [], []
    kinds: list[tuple[str, str | None]] = [(vendor, None) for vendor in settings["mirror_vendors"] if vendor != "gaudi"]
    kinds += [("gaudi", version) for version in settings["mirror_gaudi_versions"] or [None] * ("gaudi" in settings["mirror_vendors"])]
    for vendor, version in kinds:
        try:
            names = catalog.candidates(vendor, {"accelerator": {"driver_version": version}}, settings.pick("images", "catalog"), False)
            for platform in settings["mirror_platforms"]:
                entries = {name: resolver.lookup(name, platform, vendor) for name in names}
                fitting = [name for name, entry in entries.items() if not entry or platform in entry["platforms"]]
                images += [
                    choice.describe(name, entry, platform) if (entry := entries[name]) else {"name": name, "digest": None}
                    for name in fitting
                ]
                if not fitting:
                    problems.append(
                        problem("wrong_platform", f"No {vendor} image is built for {platform}: {', '.join(names)}", severity=WARNING)
                    )
        except Failure as failure:
            remedy = {"remedy": "Set pytorch_mirror_gaudi_versions."} if vendor == "gaudi" and not version else {}
            problems.append({**failure.problem, **remedy})
    if not images and not errors(problems):
        problems.append(
            problem("no_image", "The settings select no image to mirror", "Check pytorch_mirror_vendors and pytorch_mirror_platforms.")
        )
    return images, problems


def plan_stock(context: Context) -> Record:
    """For local_repo.yml, which has settings where the main flow has nodes."""
    context.settings.check_all()
    begin(context, changing=True)
    resolver = _resolver(context)
    images, problems = resolver.settle(lambda: stock(context, resolver))
    context.share(
        without_nodes=True,
        images=distinct(images),
        **resolver.outcome,
        problems=problems,
        registry={"address": endpoints.registry_address(context), "ready": True},
    )
    return {"changed": resolver.changed}
