"""The usual name of an image on a node: the tag under which users know it."""

from __future__ import annotations

from .._engines.base import Engine
from .._system.reference import parse_reference
from .._types import DeployedImage


def usual_name(engine: Engine, name: str) -> str | None:
    """Return the usual name for an upstream name. Files in the hub have none, and neither has a name without a tag."""
    return None if engine.uses_hub else parse_reference(name).usual_name


def is_named(engine: Engine, image: DeployedImage) -> bool:
    """Tell whether the node has the image, under its usual name too."""
    image_id, name = engine.image_id(image["local_reference"]), usual_name(engine, image["name"])
    if not image_id:
        return False
    return not name or engine.image_id(name) == image_id
