"""Makes a deployment from the name of an image that is on the node, whoever put it there."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from .._engines.base import Engine
from .._engines.known import AUTO, engine_of
from .._problems import Failure, errors
from .._system import exposure, fileio, sizes
from .._system.reference import Reference, parse_reference
from .._types import DeployedImage, Deployment, Problem
from . import launch
from . import state as node_state
from .options import EngineParams, LaunchParams, first_engine, is_for_pods
from .state import NodeState
from .survey import known_versions, survey


@dataclass(frozen=True)
class Found:
    deployment: Deployment
    problems: list[Problem]  # of the hardware and the flags; none of them keeps the image from running


def _recorded_images(engine: Engine, state: NodeState) -> list[DeployedImage]:
    """Return the images that the node has on record for this engine, those of its deployments first."""
    versions, _default = known_versions(state, engine.facts["store"] if engine.uses_hub else None)
    images: dict[tuple[str, str], DeployedImage] = {}  # Two tags may have one digest, and so one reference.
    for deployment in [each for version in versions.values() for each in (version["active"], version["previous"])]:
        if deployment and deployment["engine"]["name"] == engine.name:
            images.setdefault((deployment["image"]["name"], deployment["image"]["local_reference"]), deployment["image"])
    for pulled in state["images"].values():
        name, reference = pulled["name"], pulled["local_reference"]
        if pulled["engine"]["name"] == engine.name:
            images.setdefault((name, reference), {"name": name, "digest": pulled["digest"], "local_reference": reference})
    return list(images.values())


def _is_of(image: DeployedImage, wanted: Reference) -> bool:
    """Tell whether a recorded image came from that upstream name. A digest in the name wins over its tag."""
    origin = parse_reference(image["name"])
    if (origin.host, origin.repository) != (wanted.host, wanted.repository):
        return False
    return wanted.digest in (image["digest"], origin.digest) if wanted.digest else origin.tag == wanted.tag


def _by_path(engine: Engine, path: str) -> DeployedImage | None:
    """Describe a SIF file or an environment of which the node has no record."""
    if not engine.image_id(path):
        return None
    digest = fileio.digest_of_file(Path(path)) if os.path.isfile(path) else f"sha256:{fileio.fingerprint(path)}"
    return {"name": path, "digest": digest, "local_reference": path}


def _by_engine_name(engine: Engine, name: str) -> DeployedImage | None:
    """Describe the image that the engine itself knows under a name."""
    meanings = [parse_reference(name)]
    if not name.startswith(f"{meanings[0].host}/") and engine.name == "podman":
        meanings.append(parse_reference(f"localhost/{name}"))  # where podman puts what it builds
    for wanted in meanings:
        reference = f"{wanted.host}/{wanted.repository}@{wanted.digest}" if wanted.digest else str(wanted)
        image_id = engine.image_id(reference)
        if image_id:
            digest = wanted.digest or f"sha256:{image_id.removeprefix('sha256:')}"
            return {"name": str(wanted), "digest": digest, "local_reference": reference}
    return None


def _in_engine(engine: Engine, name: str, state: NodeState) -> DeployedImage | None:
    """Return the image that a name means in one engine. Our own record of it is preferred, for its digest."""
    recorded = _recorded_images(engine, state)
    for image in recorded:
        if image["local_reference"] == name and engine.image_id(name):
            return image
    if os.path.isabs(name):
        return _by_path(engine, name) if engine.uses_hub else None

    wanted = parse_reference(name)
    pulled = [
        image
        for image in recorded
        if not os.path.isabs(image["name"]) and _is_of(image, wanted) and engine.image_id(image["local_reference"])
    ]
    if pulled and wanted.digest:
        return pulled[0]
    named = _by_engine_name(engine, name)
    if named:
        image_id = engine.image_id(named["local_reference"])
        return next((image for image in pulled if engine.image_id(image["local_reference"]) == image_id), named)
    if len(pulled) > 1:
        digests = ", ".join(image["digest"] for image in pulled)
        raise Failure("bad_setting", f"The node holds several images of {name}: {digests}", "Name one as NAME@DIGEST.")
    return pulled[0] if pulled else None


def _engines_to_ask(name: str, params: EngineParams, state: NodeState) -> list[str]:
    if params["engine"] != "auto":
        return [params["engine"]]
    if os.path.isabs(name):
        return ["apptainer"]
    return sorted(AUTO, key=lambda engine: engine != state["engine"])  # the one that the node uses, first


def find_image(name: str, params: EngineParams) -> tuple[Engine, DeployedImage]:
    """Return the first engine that has an image of this name, and that image."""
    state = node_state.load()
    names = _engines_to_ask(name, params, state)
    asked, failures = [], []
    places = [(engine_name, False) for engine_name in names]
    if "nerdctl" in names and is_for_pods(state):  # Ours are in kubelet's namespace, and a user's may be in nerdctl's own.
        places.insert(names.index("nerdctl"), ("nerdctl", True))
    for engine_name, for_pods in places:
        try:
            engine = first_engine([engine_name], params, for_pods)
        except Failure as failure:
            failures.append(failure)
            continue
        asked.append(engine.name)
        image = _in_engine(engine, name, state)
        if image:
            return engine, image

    broken = [failure for failure in failures if len(names) == 1 or failure.problem["code"] != "engine_missing"]
    if not asked:
        raise broken[0] if broken else Failure("engine_missing", f"None of {', '.join(names)} is installed")
    notes = "".join(f"; {failure}" for failure in broken)
    remedy = "Pull it first, with image_pull for example. For nerdctl, check containerd_namespace."
    raise Failure("image_not_found", f"{name} is not on the node (looked in {', '.join(dict.fromkeys(asked))}{notes})", remedy)


def deployment_for(name: str, params: LaunchParams) -> Found:
    """Find an image, and work out the flags for this node's hardware. Binds and pip's variables stay as they are."""
    engine, image = find_image(name, params)
    node = survey(params, engine=engine)
    if node.failed:
        raise Failure.of(node.problems[0])
    active = node.facts["deployments"]["active"]
    worked_before = active["vendor"] if active else None
    accelerator = node.facts["accelerator"]
    vendor, problems = launch.assess(accelerator, params["vendor"], params["require_accelerator"], worked_before, params["ignore_checks"])
    if vendor is None:
        raise Failure.of((errors(problems) or problems)[0])

    exposure.refuse("engine_args", exposure.in_arguments(params["engine_args"]), exposure.FOR_CONTAINERS)
    exposure.refuse("apptainer_args", exposure.in_arguments(params["apptainer_args"]), exposure.FOR_CONTAINERS)
    options = launch.LaunchOptions(
        launch_flags=params["launch_flags"],
        shm_size=sizes.for_engines(params["shm_size"], "shm_size"),
        engine_args=params["engine_args"],
        apptainer_args=params["apptainer_args"],
        ignore_checks=params["ignore_checks"],
    )
    spec, obstacles = launch.launch_spec(node.facts, engine.facts, vendor, options)
    if errors(obstacles):
        raise Failure.of(errors(obstacles)[0])
    deployment: Deployment = {
        "image": image,
        "vendor": vendor,
        "engine": engine.facts,
        "spec": spec,
        "binds": active["binds"] if active else [],
        "pip": active["pip"] if active else {},
    }
    return Found(deployment, problems + obstacles)


def active_deployment(params: EngineParams) -> Deployment:
    """Return the deployment that users run now. A diskless Apptainer node has its own on record in the hub."""
    versions, default = known_versions(node_state.load(), os.path.expanduser(params["hub"]))
    active = versions.get(default or node_state.UNNAMED, node_state.no_version())["active"]
    if not active:
        raise Failure("not_deployed", "This node has no active image", "Give a name, or activate an image first.")
    image, engine = active["image"], engine_of(active["engine"])
    if not engine.image_id(image["local_reference"]):
        raise Failure("not_deployed", f"The active image {image['name']} is gone from {engine.name}")
    return active
