"""The usual name of an image on a node: the tag under which users know it."""

from __future__ import annotations

from .._engines.base import Engine
from .._system.reference import parse_reference


def usual_name(engine: Engine, name: str) -> str | None:
    """Return the usual name for an upstream name. Files in the hub have none, and neither has a name without a tag."""
    return None if engine.uses_hub else parse_reference(name).usual_name


def is_named(engine: Engine, upstream_name: str, image_id: str | None) -> bool:
    """Tell whether the image with this id has its usual name. The id is None if the node lacks the image."""
    if not image_id:
        return False
    name = usual_name(engine, upstream_name)
    return not name or engine.image_id(name) == image_id
