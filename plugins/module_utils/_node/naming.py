"""The names under which users know the active image on a node."""

from __future__ import annotations

import itertools

from .._engines.base import Engine
from .._engines.known import engine_of
from .._system.reference import parse_reference
from . import state as node_state
from .state import GivenName, NodeState

# The same on every node, whatever its vendor. It is not "latest", for which kubelet would ask a registry, and no registry has it.
NAME_FOR_PODS = "localhost/pytorch:active"


def names_for(engine: Engine, upstream_name: str) -> list[str]:
    """Return the names that an active image gets. Files in the hub have no usual name, and neither has a name without a tag."""
    usual = None if engine.uses_hub else parse_reference(upstream_name).usual_name
    names = [usual] if usual else []
    return [*names, NAME_FOR_PODS] if engine.serves_pods else names


def lacking_names(engine: Engine, upstream_name: str, image_id: str | None) -> list[str]:
    """Return those of its names that do not point at the image with this id."""
    return [name for name in names_for(engine, upstream_name) if not image_id or engine.image_id(name) != image_id]


def is_named(engine: Engine, upstream_name: str, image_id: str | None) -> bool:
    """Tell whether the image with this id has all its names. The id is None if the node lacks the image."""
    return bool(image_id) and not lacking_names(engine, upstream_name, image_id)


def _ids_on_record(engine: Engine, state: NodeState) -> set[str | None]:
    """Return the engine's ids of the images that the node has pulled or run through us."""
    references = {image["local_reference"] for image in state["images"].values() if image["engine"]["name"] == engine.name}
    for version in node_state.versions_in(state).values():
        references.update(image["local_reference"] for image in node_state.held_images(version))
    return {engine.image_id(reference) for reference in references if not reference.startswith("/")} - {None}


def keep(engine: Engine, name: str) -> str:
    """Give the image that has this name a second one, which no image has yet, and return that."""
    candidates = (f"{name}-before-torchyard{f'-{number}' if number > 1 else ''}" for number in itertools.count(1))
    free = next(candidate for candidate in candidates if not engine.image_id(candidate))
    engine.tag(name, free)
    return free


def give_name(engine: Engine, reference: str, name: str, state: NodeState) -> None:
    """Record a name as ours, and point it at an image. Somebody else's image that has the name is kept under another."""
    key, holder = node_state.image_key(engine.facts, name), engine.image_id(name)
    is_foreign = holder is not None and (key not in state["names"] or holder not in _ids_on_record(engine, state))
    given = state["names"].setdefault(key, {"name": name, "engine": engine.facts, "displaced": None})
    if is_foreign and not (given["displaced"] and engine.image_id(given["displaced"]) == holder):
        given["displaced"] = keep(engine, name)
    node_state.save(state, check=False)
    engine.tag(reference, name)


def take_back(given: GivenName) -> None:
    """Remove a name of ours, and return it to the image that had it last. Those that had it earlier keep their second names."""
    engine, displaced = engine_of(given["engine"]), given["displaced"]
    engine.remove_image(given["name"])
    if displaced and engine.image_id(displaced):
        engine.tag(displaced, given["name"])
        engine.remove_image(displaced)
