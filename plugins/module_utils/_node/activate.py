"""Points the image's usual name, and the node's state, at a verified image."""

from __future__ import annotations

from .._engines.known import engine_of
from .._problems import Failure
from .._records import Record
from .._reference import parse_reference
from . import state as node_state


def activate(check: bool, deployment: Record) -> Record:
    image, engine = deployment["image"], engine_of(deployment["engine"])
    state = node_state.load()
    wanted = engine.image_id(image["local_reference"])
    if not wanted and not check:
        raise Failure("image_not_found", f"{image['local_reference']} is not on the node", "Run pytorch.yml to pull it.")
    name = parse_reference(image["name"]).usual_name
    changed, problems = False, []
    if name and (not wanted or engine.image_id(name) != wanted):
        changed = True
        if not check:
            engine.tag(image["local_reference"], name)
    if not check:
        problems = [entry for each in filter(None, (image["local_reference"], name)) for entry in engine.protect(each)][:1]
    if state["active"] and state["active"]["image"]["digest"] != image["digest"]:
        state["previous"] = state["active"]
    state.update(active=deployment, engine=engine.name)
    return {"changed": node_state.save(state, check) or changed, "problems": problems}
