"""Removes from a node what its state says that we put there, and nothing else."""

from __future__ import annotations

import shutil
from pathlib import Path

from .._engines.known import engine_of
from .._problems import WARNING, Failure, problem
from .._system import disks, fileio
from .._system.host import Host
from .._system.numbers import Record
from . import state as node_state
from .activate import LAUNCHER, LIBRARY, usual_name


def _remove_image(image: Record, reference: str) -> None:
    engine = engine_of(image["engine"])
    ours, name = engine.image_id(reference), usual_name(engine, image)
    if ours and name and engine.image_id(name) == ours:
        engine.remove_image(name)
    if engine.image_id(reference):  # Docker drops the digest along with the last tag.
        engine.remove_image(reference)


def _free_bytes(images: list[Record]) -> int:
    return sum(disks.describe(Host(), store)["free_bytes"] for store in {image["engine"]["store"] for image in images})


def _remove_images(state: Record, keep: list[str], check: bool) -> Record:
    doomed = {key: image for key, image in state["images"].items() if image["digest"] not in keep}
    removed, problems = [], []
    if check:
        staying = {layer["digest"] for key, image in state["images"].items() if key not in doomed for layer in image["layers"]}
        sizes = {layer["digest"]: layer["size"] for image in doomed.values() for layer in image["layers"] if layer["digest"] not in staying}
        return {"removed": [image["local_reference"] for image in doomed.values()], "freed": sum(sizes.values()), "problems": []}
    before = _free_bytes(list(doomed.values()))
    for key, image in doomed.items():
        try:
            _remove_image(image, image["local_reference"])
        except Failure as failure:
            problems.append(problem("image_kept", str(failure), severity=WARNING if keep else None))
            continue
        removed.append(state["images"].pop(key)["local_reference"])
        node_state.save(state, check)
    return {"removed": removed, "freed": max(0, _free_bytes(list(doomed.values())) - before), "problems": problems}


def clean(check: bool, everything: bool) -> Record:
    if not node_state.PATH.exists():
        return {"removed": [], "freed": 0, "problems": []}
    state = node_state.load()
    if not everything:
        result = _remove_images(state, [image["digest"] for image in node_state.held_images(state)], check)
        return {**result, "changed": bool(result["removed"])}
    # The launcher goes first, so that it never points at an image that is gone. The state goes last, so that a second try can finish.
    files = sorted((path for path in state["files"] if not path.startswith(LIBRARY)), key=lambda path: path != LAUNCHER)
    if not check:
        for path in files:
            Path(path).unlink(missing_ok=True)
            fileio.remove_empty_parents(Path(path), 0 if path == LAUNCHER else 1)
        shutil.rmtree(LIBRARY, ignore_errors=True)
        state.update(active=None, previous=None, files=[])
        node_state.save(state, check)
    result = _remove_images(state, [], check)
    if not check and not result["problems"]:
        node_state.PATH.unlink()
        fileio.remove_empty_parents(node_state.PATH, 1)
    return {**result, "changed": True, "removed": files + result["removed"]}
