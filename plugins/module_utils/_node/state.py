"""What a node remembers: its cluster, its active and previous deployment, and all that Torchyard put on it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TypedDict

from .._problems import Failure
from .._system import fileio
from .._system.reference import parse_reference
from .._system.shapes import Shape
from .._types import (
    Blob,
    DeployedImage,
    Deployment,
    Deployments,
    EngineFacts,
    FormerDefault,
    Hold,
    Membership,
    NodeFacts,
    NodeVersion,
    PulledImage,
    Unit,
)

FORMAT = 2
UNNAMED = ""  # stands for the name of the version that the settings give outside pytorch_versions
PATH = Path("/var/lib/torchyard/state.json")
# Plain values, since a task may give a deployment with a number for a text, and a node must not lose its state over that.
# The long lists, since pytorch-run reads the state at every start.
TRUSTED = (str, int, bool, list[Blob], list[Unit])


class GivenName(TypedDict):
    """A usual name that we have given to an image."""

    name: str
    engine: EngineFacts
    displaced: str | None  # the name under which we keep the image that had it last


class Discarded(TypedDict):
    """An image that is being pulled again."""

    names: list[str]  # those that we had given it
    is_due: bool  # whether it is the damaged one, and its layers may still be there


class _StateKeys(Deployments):
    format: int
    hold: Hold | None
    engine: str | None
    membership: Membership | None
    versions: dict[str, NodeVersion]
    default_version: str | None
    images: dict[str, PulledImage]
    names: dict[str, GivenName]
    files: list[str]


class NodeState(_StateKeys, total=False):
    """state.json. Its own deployments and hold are those of the unnamed version."""

    former_default: FormerDefault | None
    discarded: dict[str, Discarded]  # by the keys of images


def copy_path() -> Path:
    """Return the second copy of the state, which stands in for a lost or damaged one."""
    return PATH.with_name("state.copy.json")


def findings_path() -> Path:
    return PATH.with_name("findings.json")


def records_folder() -> Path:
    """Return where a node keeps its cluster's record, if the cluster does not use our registry."""
    return PATH.with_name("clusters")


def image_key(engine: EngineFacts, reference: str) -> str:
    """Return the key of an image or a name in the state. One reference may be in several engines or namespaces."""
    return f"{engine['name']} {engine.get('namespace', '-')} {reference}"


def build_of(image: DeployedImage) -> str:
    """Return what tells one image from another. A site image has its base's digest, and a recipe of its own."""
    return image.get("recipe") or image["digest"]


def has_no_base(image: DeployedImage) -> bool:
    """Tell whether an image was built from a definition alone, and so is in no registry or lock file."""
    return image.get("recipe") == image["digest"]


def is_environment(image: DeployedImage) -> bool:
    """Tell whether an image is a conda environment or a venv. The name of any other starts with a registry's host, or is a path."""
    return image["name"].startswith(("conda/", "pip/"))


def is_pinned(image: DeployedImage) -> bool:
    """Tell whether an image came from a registry, and so is one that a lock file can pin."""
    return not (has_no_base(image) or is_environment(image) or image["name"].startswith("/"))


def held_images(deployments: Deployments) -> list[DeployedImage]:
    """Return the active and the previous image, which no clean-up may remove."""
    return [each["image"] for each in (deployments["active"], deployments["previous"]) if each]


def no_version() -> NodeVersion:
    return {"active": None, "previous": None, "hold": None}


def versions_in(state: NodeState) -> dict[str, NodeVersion]:
    """Return every version that the node has, the unnamed one too. That is retired while another is the default."""
    if not state["active"]:
        return dict(state["versions"])
    unnamed: NodeVersion = {"active": state["active"], "previous": state["previous"], "hold": state["hold"]}
    if state["default_version"]:
        unnamed["retired"] = True
    return {UNNAMED: unnamed, **state["versions"]}


def set_version(state: NodeState, name: str, version: NodeVersion) -> None:
    if name == UNNAMED:
        state["active"], state["previous"], state["hold"] = version["active"], version["previous"], version["hold"]
    elif version["active"]:
        state["versions"] = {**state["versions"], name: version}
    else:
        state["versions"] = {other: each for other, each in state["versions"].items() if other != name}


def default_in(state: NodeState) -> NodeVersion:
    """Return the version that users get when they name none."""
    return versions_in(state).get(state["default_version"] or UNNAMED) or no_version()


def former_deployment(versions: dict[str, NodeVersion], former: FormerDefault | None) -> Deployment | None:
    """Return what users got by default before another version became that, if the node still has it."""
    version = versions.get(former["version"]) if former else None
    held = (version["active"], version["previous"]) if version else ()
    return next((each for each in held if each and former and build_of(each["image"]) == former["build"]), None)


def previous_default(state: NodeState) -> Deployment | None:
    """Return what users got by default before the last change of that, under whichever version's name."""
    return former_deployment(versions_in(state), state.get("former_default")) or default_in(state)["previous"]


def deployments_in(state: NodeState) -> Deployments:
    return {"active": default_in(state)["active"], "previous": previous_default(state)}


def all_versions(facts: NodeFacts) -> dict[str, NodeVersion]:
    """Return every version that a survey has found, the default too."""
    default: NodeVersion = {**facts["deployments"], "hold": facts["standing"]["hold"]}
    return {facts["default_version"] or UNNAMED: default, **facts["versions"]} if default["active"] else dict(facts["versions"])


def due_for_removal(versions: dict[str, NodeVersion], default: str | None, declared: list[str]) -> list[str]:
    """Return the versions that a prune removes: those whose users have been warned, unless the settings name them again."""
    return [name for name, each in versions.items() if each.get("retired") and name not in (*declared, default or UNNAMED)]


def offered_builds(versions: dict[str, NodeVersion]) -> list[str]:
    """Return the builds that users get, but for those of retired versions, which are no longer tested."""
    return [build_of(each["active"]["image"]) for each in versions.values() if each["active"] and not each.get("retired")]


def mark_of(state: NodeState) -> str:
    """Return a fingerprint of what the node runs, and why."""
    running = {name: [each["active"], each["hold"]] for name, each in versions_in(state).items()}
    return fileio.fingerprint(json.dumps([running, state["default_version"], state["membership"]], sort_keys=True))[:12]


def require_whole(deployment: Deployment) -> Deployment:
    """Return the deployment that a task gave, or fail if it lacks a part."""
    flaw = Shape(Deployment, TRUSTED, null_is_absent=True).flaw(deployment)
    if flaw:
        remedy = "Give one that image_verify, image_activate or node_info returned."
        raise Failure("bad_setting", f"deployment is not whole: {flaw}", remedy)
    return deployment


def empty() -> NodeState:
    return {
        "format": FORMAT, "engine": None, "membership": None, "active": None, "previous": None, "hold": None,
        "versions": {}, "default_version": None, "images": {}, "names": {}, "files": [],
    }  # fmt: skip


def _from_format_1(stored: NodeState) -> NodeState:
    """The first release named and removed every image that it recorded, so all of those count as ours."""
    images: dict[str, PulledImage] = {key: {**image, "ours": image.get("ours", True)} for key, image in stored["images"].items()}
    names: dict[str, GivenName] = {}
    for image in stored["images"].values():
        name = parse_reference(image["name"]).usual_name
        if name and "ours" not in image:
            names[image_key(image["engine"], name)] = {"name": name, "engine": image["engine"], "displaced": None}
    return {**empty(), **stored, "format": FORMAT, "images": images, "names": {**names, **stored.get("names", {})}}


def _read(path: Path) -> NodeState | None:
    """Return the state in a file, or None if that is damaged or absent."""
    try:
        stored: NodeState | None = fileio.read_versioned(path, FORMAT)
    except Failure as failure:
        if failure.problem["code"] == "newer_format" or isinstance(failure.__cause__, OSError):
            raise
        return None
    try:
        state = _from_format_1(stored) if stored and stored["format"] == 1 else stored
    except (KeyError, TypeError, AttributeError, Failure):
        return None
    return state if Shape(NodeState, TRUSTED, null_is_absent=True).fits(state) else None


def exists() -> bool:
    return PATH.exists() or copy_path().exists()


def is_damaged() -> bool:
    """Tell whether state.json cannot be read, or is gone and has left its copy behind."""
    return exists() and _read(PATH) is None


def load() -> NodeState:
    """Read the state, or its copy if it is lost or damaged. A node that has neither gets an empty one."""
    return _read(PATH) or _read(copy_path()) or empty()


def load_to_change(check: bool) -> NodeState:
    """Read the state for work that will save it, and that has no pytorch-run to install beside a state of a new format."""
    state, stored = load(), fileio.read_replaceable(PATH, FORMAT)
    if stored and stored["format"] < FORMAT and versions_in(state) and not check:
        raise Failure("launcher_outdated", f"pytorch-run could not read {PATH} in format {FORMAT}")
    return state


def save(state: NodeState, check: bool) -> bool:
    """Write the state, and return whether it differed."""
    text = fileio.json_text({**state, "files": sorted(set(state["files"]))})
    fileio.write(copy_path(), text, check=check)
    return fileio.write(PATH, text, check=check)
