"""The stages that run on the mirror host."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._problems import Failure
from ...module_utils._records import Record
from ...module_utils._reference import parse_reference
from .. import _endpoints, _planning
from .._context import Context, skipped, stop
from .._resolver import on_mirror_host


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


def serve(context: Context) -> Record:
    settings, shared = context.settings, context.shared()
    if shared and not shared["images"]:
        return skipped("No image is needed.")
    if settings["registry"]:
        return skipped("The site has its own registry.")
    image = parse_reference(settings["registry_image"])
    try:
        answer = context.execute(
            "_registry",
            name=_endpoints.registry_name(context),
            port=settings["registry_port"],
            push_port=settings["registry_push_port"],
            storage=settings["registry_storage"].rstrip("/"),
            image={**_endpoints.upstream(context, image), "repository": str(image).partition("/")[2]},
        )
    except Failure as failure:
        if not shared:  # The role was used alone, so no report follows.
            raise
        return _outage(context, failure)
    if shared:
        context.share(registry={**shared["registry"], **{key: answer[key] for key in ("ready", "ca", "cert_dir")}})
    return {"changed": answer["changed"]}


def writer(context: Context) -> Record:
    """The arguments with which a module on the mirror host can write to the registry."""
    settings, site = context.settings, _endpoints.site_registry(context)
    if site:
        return {"registry": site, "storage": None, "push": settings["registry"]["push"]}
    endpoint = {"address": f"127.0.0.1:{settings['registry_push_port']}", "cert_dir": context.shared()["registry"]["cert_dir"]}
    return {"registry": endpoint, "storage": settings["registry_storage"], "push": True}


def mirror(context: Context) -> Record:
    shared = context.shared()
    if not shared["images"]:
        return skipped("No image is needed.")
    if not shared["registry"]["ready"] or not all(image["digest"] for image in shared["images"]):
        return {"changed": True}  # check mode, before there is a registry or a skopeo to ask
    images = [
        {
            **{key: image[key] for key in ("name", "digest", "layers")},
            "source": _endpoints.upstream(context, parse_reference(image["name"])),
            "path": parse_reference(image["name"]).mirror_path,
            "tag": _planning.mirror_tag(image),
        }
        for image in shared["images"]
    ]
    try:
        answer = context.execute(
            "_mirror", images=images, timeout=context.settings["transfer_timeout"], retries=context.settings["retries"], **writer(context)
        )
    except Failure as failure:
        return _outage(context, failure)
    if answer["problems"]:
        _deprive(context, lambda image: answer["problems"].get(f"{parse_reference(image['name']).mirror_path}@{image['digest']}"))
    return {"changed": answer["changed"], "copied": answer["copied"]}
