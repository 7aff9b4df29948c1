"""Removes from a node what its state says that we put there, and nothing else."""

from __future__ import annotations

import shutil
from pathlib import Path

from .._engines.known import engine_of
from .._problems import ERROR, WARNING, Failure, problem
from .._system import disks, fileio
from .._system.host import Host
from .._types import Cleanup, NodeState, PulledImage
from . import state as node_state
from .launcher import LAUNCHER, LIBRARY
from .naming import usual_name


def _remove_image(image: PulledImage) -> None:
    """Remove an image, and its usual name if that points at it."""
    engine, reference = engine_of(image["engine"]), image["local_reference"]
    image_id, name = engine.image_id(reference), usual_name(engine, image["name"])
    if image_id and name and engine.image_id(name) == image_id:
        engine.remove_image(name)
    if engine.image_id(reference):  # Docker drops the digest along with the last tag.
        engine.remove_image(reference)


def _free_bytes(stores: set[str]) -> int:
    return sum(disks.describe(Host(), store)["free_bytes"] for store in stores)


def _would_remove(state: NodeState, unwanted: dict[str, PulledImage]) -> Cleanup:
    """Answer for check mode. It counts the compressed layers that no other image has, which is the least to be freed."""
    staying = [image for key, image in state["images"].items() if key not in unwanted]
    kept_layers = {layer["digest"] for image in staying for layer in image["layers"]}
    sizes = {layer["digest"]: layer["size"] for image in unwanted.values() for layer in image["layers"]}
    return {
        "changed": bool(unwanted),
        "removed": [image["local_reference"] for image in unwanted.values()],
        "freed": sum(size for digest, size in sizes.items() if digest not in kept_layers),
        "problems": [],
    }


def _remove_images(state: NodeState, keep: list[str], check: bool) -> Cleanup:
    """Remove the recorded images whose digests are not in keep."""
    unwanted = {key: image for key, image in state["images"].items() if image["digest"] not in keep}
    if check:
        return _would_remove(state, unwanted)
    stores = {image["engine"]["store"] for image in unwanted.values()}
    free_before = _free_bytes(stores)
    removed, problems = [], []
    for key, image in unwanted.items():
        try:
            _remove_image(image)
        except Failure as failure:
            problems.append(problem("image_kept", str(failure), severity=WARNING if keep else ERROR))
            continue
        removed.append(image["local_reference"])
        del state["images"][key]
        node_state.save(state, check)
    freed = max(0, _free_bytes(stores) - free_before)
    return {"changed": bool(removed), "removed": removed, "freed": freed, "problems": problems}


def _uninstall(state: NodeState, check: bool) -> Cleanup:
    """Remove all our files and images.

    The launcher goes first, so that it never points at an image that is gone. The state goes last, so that a second
    try can finish.
    """
    files = [path for path in state["files"] if not path.startswith(LIBRARY)]
    files.sort(key=lambda path: path != LAUNCHER)
    if not check:
        for path in files:
            Path(path).unlink(missing_ok=True)
            if path != LAUNCHER:
                fileio.remove_empty_parents(Path(path), 1)
        shutil.rmtree(LIBRARY, ignore_errors=True)
        state["active"], state["previous"], state["files"] = None, None, []
        node_state.save(state, check)
    result = _remove_images(state, [], check)
    if not check and not result["problems"]:
        node_state.PATH.unlink()
        fileio.remove_empty_parents(node_state.PATH, 1)
    return {**result, "changed": True, "removed": files + result["removed"]}


def clean(everything: bool, check: bool) -> Cleanup:
    """Remove the images that are neither active nor previous, or else everything."""
    if not node_state.PATH.exists():
        return {"changed": False, "removed": [], "freed": 0, "problems": []}
    state = node_state.load()
    if everything:
        return _uninstall(state, check)
    return _remove_images(state, [image["digest"] for image in node_state.held_images(state)], check)
