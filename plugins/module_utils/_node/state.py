"""What a node remembers: its engine, its active and previous deployment, and all that Torchyard put on it."""

from __future__ import annotations

from pathlib import Path

from .._problems import Failure
from .._system import fileio
from .._types import DeployedImage, Deployment, Deployments, EngineFacts, NodeState

FORMAT = 1
PATH = Path("/var/lib/torchyard/state.json")


def image_key(engine: EngineFacts, reference: str) -> str:
    """Return an image's key in the state. One reference may be in several engines or namespaces."""
    return f"{engine['name']} {engine.get('namespace', '-')} {reference}"


def build_of(image: DeployedImage) -> str:
    """Return what tells one image from another. A site image has its base's digest, and a recipe of its own."""
    return image.get("recipe") or image["digest"]


def has_no_base(image: DeployedImage) -> bool:
    """Tell whether an image was built from a definition alone, and so is in no registry or lock file."""
    return image.get("recipe") == image["digest"]


def held_images(deployments: Deployments) -> list[DeployedImage]:
    """Return the active and the previous image, which no clean-up may remove."""
    return [each["image"] for each in (deployments["active"], deployments["previous"]) if each]


def deployments_in(state: NodeState) -> Deployments:
    return {"active": state["active"], "previous": state["previous"]}


def require_whole(deployment: Deployment) -> Deployment:
    """Return the deployment that a task gave, or fail if it lacks a part."""
    missing = sorted(Deployment.__annotations__.keys() - deployment.keys())
    if missing:
        remedy = "Give one that image_verify, image_activate or node_info returned."
        raise Failure("bad_setting", f"deployment lacks {', '.join(missing)}", remedy)
    return deployment


def load() -> NodeState:
    """Read the state. A node that has none gets an empty one."""
    state: NodeState = {"format": FORMAT, "engine": None, "active": None, "previous": None, "images": {}, "files": []}
    stored: NodeState | None = fileio.read_versioned(PATH, FORMAT)
    return {**state, **stored} if stored else state


def save(state: NodeState, check: bool) -> bool:
    """Write the state, and return whether it differed."""
    tidy: NodeState = {**state, "files": sorted(set(state["files"]))}
    return fileio.write(PATH, fileio.json_text(tidy), check=check)
