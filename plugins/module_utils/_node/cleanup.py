"""Removes from a node what we put there, and nothing else."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .._engines.known import engine_of
from .._problems import ERROR, WARNING, Failure, problem
from .._system import disks, fileio
from .._system.host import Host
from .._types import Cleanup, Problem, PulledImage
from . import check_memory, launcher, naming, node_label, open_findings, prefetch
from . import state as node_state
from .state import NodeState


def _free_bytes(stores: set[str]) -> int:
    return sum(disks.describe(Host(), store)["free_bytes"] for store in stores)


def _least_freed(state: NodeState, unwanted: dict[str, PulledImage]) -> int:
    """Estimate for check mode: the compressed layers that no other image has."""
    staying = [image for key, image in state["images"].items() if key not in unwanted or not image["ours"]]
    kept_layers = {layer["digest"] for image in staying for layer in image["layers"]}
    sizes = {layer["digest"]: layer["size"] for image in unwanted.values() for layer in image["layers"]}
    return sum(size for digest, size in sizes.items() if digest not in kept_layers)


def _names_of(image: PulledImage, state: NodeState) -> list[str]:
    """Return the keys of the names that we gave, and that point at this image."""
    engine = engine_of(image["engine"])
    image_id = engine.image_id(image["local_reference"])
    in_engine = [key for key, given in state["names"].items() if key == node_state.image_key(image["engine"], given["name"])]
    return [key for key in in_engine if image_id and engine.image_id(state["names"][key]["name"]) == image_id]


def _remove_image(key: str, state: NodeState, check: bool) -> list[str]:
    """Forget an image. Remove the names that we gave it, and the image itself if we pulled it. Return what that was."""
    image, removed = state["images"][key], []
    engine, reference = engine_of(image["engine"]), image["local_reference"]
    if not engine.uses_hub:  # The hub is cleaned as a whole.
        for name_key in _names_of(image, state):
            given = state["names"][name_key]
            removed.append(given["name"])
            if not check:
                if not image["ours"] and engine.goes_with(reference, given["name"]):
                    naming.keep(engine, given["name"])
                naming.take_back(given)
            del state["names"][name_key]
        if not check:
            prefetch.drop_names(engine, image)
        if image["ours"]:
            removed.append(reference)
            if not check and engine.image_id(reference):  # Docker drops the digest along with the last tag.
                engine.remove_image(reference)
            if not check:
                engine.remove_leftovers(image["digest"])
    del state["images"][key]
    state.get("discarded", {}).pop(key, None)
    node_state.save(state, check)
    return removed


def _remove_images(state: NodeState, keep: list[str], check: bool) -> Cleanup:
    """Remove the recorded images whose digests are not in keep."""
    unwanted = {key: image for key, image in state["images"].items() if image["digest"] not in keep}
    stores = {image["engine"]["store"] for image in unwanted.values()}
    estimate, free_before = _least_freed(state, unwanted), _free_bytes(stores)
    removed: list[str] = []
    problems: list[Problem] = []
    for key in unwanted:
        try:
            removed += _remove_image(key, state, check)
        except Failure as failure:
            problems.append(problem("image_kept", str(failure), severity=WARNING if keep else ERROR))
    freed = estimate if check else max(0, _free_bytes(stores) - free_before)
    return {"changed": len(problems) < len(unwanted), "removed": removed, "freed": freed, "problems": problems}


def _remove_files(state: NodeState, check: bool) -> list[str]:
    files = [path for path in state["files"] if not launcher.is_its_path(path) and os.path.lexists(path)]
    folders = [str(node_state.records_folder())] if node_state.records_folder().exists() else []
    if not check:
        for path in files:
            Path(path).unlink()
            fileio.remove_empty_parents(Path(path), 1)
        for folder in folders:
            shutil.rmtree(folder)
    state["active"], state["previous"], state["versions"], state["files"] = None, None, {}, []
    state["default_version"] = None
    node_state.save(state, check)
    return files + folders


def _uninstall(state: NodeState, check: bool) -> Cleanup:
    """Remove all our files and images. The state goes last, so that a second try can finish."""
    files = _remove_files(state, check)
    result = _remove_images(state, [], check)
    if not check and not result["problems"]:
        node_state.copy_path().unlink(missing_ok=True)  # first, since a copy that is left alone stands for a lost state
        node_state.PATH.unlink()
        fileio.remove_empty_parents(node_state.PATH, 1)
    own_state = [] if result["problems"] else [str(node_state.PATH)]
    return {**result, "changed": True, "removed": files + result["removed"] + own_state}


def _remove_everything(check: bool) -> Cleanup:
    """The label and the launcher go first, so that nobody is sent to an image that is gone. A node without a state may have findings."""
    label, warnings = node_label.remove(check)
    extras = label + launcher.remove(check) + check_memory.remove(check) + open_findings.remove(check)
    if not node_state.exists():
        if extras and not check:
            fileio.remove_empty_parents(node_state.PATH, 1)
        return {"changed": bool(extras), "removed": extras, "freed": 0, "problems": warnings}
    result = _uninstall(node_state.load(), check)
    return {**result, "removed": result["removed"] + extras, "problems": result["problems"] + warnings}


def _prune(state: NodeState, declared: list[str], check: bool) -> Cleanup:
    """Forget the retired versions, and then remove the images that are neither active nor previous in any other."""
    retired = node_state.due_for_removal(node_state.versions_in(state), state["default_version"], declared)
    for name in retired:
        node_state.set_version(state, name, node_state.no_version())
    if retired:
        node_state.save(state, check)
    keep = [image["digest"] for version in node_state.versions_in(state).values() for image in node_state.held_images(version)]
    result = _remove_images(state, keep, check)
    versions = [f"the version {name}" for name in retired if name]
    return {**result, "changed": result["changed"] or bool(retired), "removed": versions + result["removed"]}


def clean(everything: bool, check: bool, declared: list[str] | None = None) -> Cleanup:
    """Prune the node, or else remove everything. declared are the versions that the settings name."""
    if everything:
        return _remove_everything(check)
    if not node_state.exists():
        return {"changed": False, "removed": [], "freed": 0, "problems": []}
    return _prune(node_state.load_to_change(check), declared or [], check)
