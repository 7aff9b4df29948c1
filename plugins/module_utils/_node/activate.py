"""Points the image's usual name, and pytorch-run, at a verified image."""

from __future__ import annotations

import shutil
from pathlib import Path

from .._engines.base import Engine
from .._engines.known import engine_of
from .._problems import Failure
from .._system import fileio
from .._system.host import Host
from .._system.numbers import Record
from .._system.reference import parse_reference
from . import state as node_state

LAUNCHER = "/usr/local/bin/pytorch-run"
LIBRARY = "/usr/local/lib/torchyard"


def usual_name(engine: Engine, image: Record) -> str | None:
    return None if engine.uses_hub else parse_reference(image["name"]).usual_name


def is_named(engine: Engine, image: Record) -> bool:
    """Whether the node has the image, under its usual name too."""
    wanted, name = engine.image_id(image["local_reference"]), usual_name(engine, image)
    return bool(wanted) and (not name or engine.image_id(name) == wanted)


def _install_launcher(files: dict[str, str], state: Record, check: bool) -> bool:
    outgoing = Host().read(LAUNCHER)
    if outgoing and "Torchyard" not in outgoing:
        raise Failure("bad_file", f"{LAUNCHER} is somebody else's file", "Move it away.")
    changes = [fileio.write(Path(path), text, 0o755 if path == LAUNCHER else 0o644, check) for path, text in files.items()]
    if any(changes) and not check:
        for version in Path(LIBRARY).iterdir():  # The outgoing version stays, for a launcher that is starting just now.
            if version.name not in outgoing + files[LAUNCHER]:
                shutil.rmtree(version)
    state["files"] = [path for path in state["files"] if not path.startswith(LIBRARY)] + list(files)
    return any(changes)


def activate(check: bool, deployment: Record, launcher: dict[str, str] | None, going_back: bool) -> Record:
    image, engine = deployment["image"], engine_of(deployment["engine"])
    name = usual_name(engine, image)
    state = node_state.load()
    named = is_named(engine, image)
    if not (named or check or engine.image_id(image["local_reference"])):
        raise Failure("image_not_found", f"{image['local_reference']} is not on the node", "Run pytorch.yml to pull it.")
    changed = bool(launcher and _install_launcher(launcher, state, check))
    if going_back:  # The image that is given up is no place to return to, so a second rollback changes nothing.
        state["previous"] = None
    elif state["active"] and node_state.build_of(state["active"]["image"]) != node_state.build_of(image):
        state["previous"] = state["active"]
    state.update(active=deployment, engine=engine.name)
    changed |= node_state.save(state, check)
    if check:
        return {"changed": changed or not named, "problems": []}
    if name and not named:
        engine.tag(image["local_reference"], name)
    warnings = [entry for each in filter(None, (image["local_reference"], name)) for entry in engine.protect(each)]
    return {
        "changed": changed or not named,
        "problems": warnings[:1],
        "deployments": {role: state[role] for role in ("active", "previous")},
    }
