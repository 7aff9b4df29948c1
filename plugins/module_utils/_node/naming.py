"""The usual name of an image on a node: the tag under which users know it."""

from __future__ import annotations

from .._engines.base import Engine
from .._engines.known import engine_of
from .._system.reference import parse_reference
from . import state as node_state
from .state import GivenName, NodeState


def usual_name(engine: Engine, name: str) -> str | None:
    """Return the usual name for an upstream name. Files in the hub have none, and neither has a name without a tag."""
    return None if engine.uses_hub else parse_reference(name).usual_name


def is_named(engine: Engine, upstream_name: str, image_id: str | None) -> bool:
    """Tell whether the image with this id has its usual name. The id is None if the node lacks the image."""
    if not image_id:
        return False
    name = usual_name(engine, upstream_name)
    return not name or engine.image_id(name) == image_id


def _ids_on_record(engine: Engine, state: NodeState) -> set[str | None]:
    """Return the engine's ids of the images that the node has pulled or run through us."""
    references = {image["local_reference"] for image in state["images"].values() if image["engine"]["name"] == engine.name}
    references.update(image["local_reference"] for image in node_state.held_images(state))
    return {engine.image_id(reference) for reference in references if not reference.startswith("/")} - {None}


def give_name(engine: Engine, reference: str, name: str, state: NodeState) -> None:
    """Record a name as ours, and point it at an image. Somebody else's image that has the name is kept under another."""
    key, holder = node_state.image_key(engine.facts, name), engine.image_id(name)
    is_foreign = holder is not None and (key not in state["names"] or holder not in _ids_on_record(engine, state))
    given = state["names"].setdefault(key, {"name": name, "engine": engine.facts, "displaced": None})
    if is_foreign:
        given["displaced"] = f"{name}-before-torchyard"
        engine.tag(name, f"{name}-before-torchyard")
    node_state.save(state, check=False)
    engine.tag(reference, name)


def take_back(given: GivenName) -> None:
    """Remove a name of ours, and return it to the image that had it before."""
    engine, displaced = engine_of(given["engine"]), given["displaced"]
    engine.remove_image(given["name"])
    if displaced and engine.image_id(displaced):
        engine.tag(displaced, given["name"])
        engine.remove_image(displaced)
