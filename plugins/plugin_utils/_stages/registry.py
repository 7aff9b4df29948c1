"""The stages that run on the mirror host."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._problems import Failure
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import mirror_tag, parse_reference, stored_as
from .._context import Context, skipped, stop
from .._planning.resolver import on_mirror_host
from .._settings import endpoints


def _deprive(context: Context, problem_of: Callable[[Record], Record | None]) -> None:
    """Record that images cannot be had from the registry. Nodes that already hold theirs go on."""
    shared = context.shared()
    for node in [] if shared.get("without_nodes") else context.nodes():
        image = node["ready"] and node["plan"]["image"]
        if image and (entry := problem_of(image)) and image.get("local_reference") not in node["facts"]["present"]:
            stop(node, entry)
            context.save(node)
    lost = {image["name"]: entry for image in shared["images"] if (entry := problem_of(image))}
    context.share(
        images=[image for image in shared["images"] if not problem_of(image)],
        pins={name: entry for name, entry in shared["pins"].items() if name not in lost},
        problems=shared["problems"] + list({entry["message"]: entry for entry in lost.values()}.values()),
    )


def _outage(context: Context, failure: Failure) -> Record:
    entry = on_mirror_host(context, failure.problem)
    _deprive(context, lambda _image: entry)
    context.share(registry={**context.shared()["registry"], "ready": False})
    return {"msg": entry["message"]}


def _sources(context: Context, image: Record) -> list[Record]:
    if bundle := context.shared().get("bundle"):
        return [{"blobs": bundle["blobs"], "digest": image["digest"]}]
    return endpoints.upstreams(context, parse_reference(image["name"]))


def serve(context: Context) -> Record:
    settings, shared = context.settings, context.shared()
    if shared and not shared["images"]:
        return skipped("No image is needed.")
    if settings["registry"]:
        return skipped("The site has its own registry.")
    bundle = shared.get("bundle", {})
    sources = _sources(context, bundle["registry_image"]) if bundle.get("registry_image") else None
    try:
        answer = context.execute(
            "_registry",
            name=endpoints.registry_name(context),
            port=settings["registry_port"],
            push_port=settings["registry_push_port"],
            storage=settings["registry_storage"].rstrip("/"),
            image=settings["registry_image"],
            sources=sources or endpoints.upstreams(context, parse_reference(settings["registry_image"])),
        )
    except Failure as failure:
        if not shared:  # The role was used alone, so no report follows.
            raise
        return _outage(context, failure)
    if shared:
        context.share(registry={**shared["registry"], **{key: answer[key] for key in ("ready", "ca")}})
    return {"changed": answer["changed"]}


def mirror(context: Context) -> Record:
    shared = context.shared()
    if not shared["images"]:
        return skipped("No image is needed.")
    if not shared["registry"]["ready"] or not all(image["digest"] for image in shared["images"]):
        return {"changed": True}  # check mode, before there is a registry or a skopeo to ask
    images = [
        {
            **{key: image[key] for key in ("name", "digest", "config", "layers")},
            "sources": _sources(context, image),
            "donors": image.get("donors"),
            "path": parse_reference(image["name"]).mirror_path,
            "tag": mirror_tag(image["name"], image["platform"], image["digest"]),
        }
        for image in shared["images"]
    ]
    try:
        answer = context.follow(
            "_mirror",
            images=images,
            timeout=context.settings["transfer_timeout"],
            retries=context.settings["retries"],
            push=(context.settings["registry"] or {"push": True})["push"],
            scrub=shared.get("scrub", False),
            **endpoints.writer(context),
        )
    except Failure as failure:
        return _outage(context, failure)
    if answer["problems"]:
        _deprive(context, lambda image: answer["problems"].get(stored_as(image)))
    return {"changed": answer["changed"], "copied": answer["copied"]}
