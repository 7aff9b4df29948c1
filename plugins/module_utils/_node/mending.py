"""Discards the node's copy of an image, so that a pull unpacks it afresh.

An engine keeps a layer for as long as any image or container has it. So our other images that share layers go too, and
the state lists all that went until it is back.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from .._engines.base import Engine, StoredImage
from .._problems import ERROR, WARNING, Failure, problem
from .._types import Problem, PulledImage
from . import state as node_state
from .state import Discarded, NodeState

FREE_THE_LAYERS = (
    "If the image still fails, remove those containers once they have ended, and those images or names, and run again. "
    "Torchyard removes nothing that is not its own."
)
RETURN_OR_PRUNE = "If the image still fails, put those images back in the registry, or prune them once they are not in use, and run again."


@dataclass
class Plan:
    """What to discard, and what keeps layers in place all the same."""

    images: list[StoredImage] = field(default_factory=list)  # the damaged one last
    problems: list[Problem] = field(default_factory=list)


def _records(engine: Engine, state: NodeState) -> dict[str, PulledImage]:
    """Return the state's images in this engine and namespace."""
    return {key: image for key, image in state["images"].items() if key == node_state.image_key(engine.facts, image["local_reference"])}


def _given_names(engine: Engine, state: NodeState) -> set[str]:
    return {given["name"] for key, given in state["names"].items() if key == node_state.image_key(engine.facts, given["name"])}


def _stored(engine: Engine, state: NodeState) -> list[StoredImage]:
    """Return the engine's images, each with its recorded references too. Docker cannot tell those from what it derives from a tag."""
    references = [image["local_reference"] for image in _records(engine, state).values()]
    ids = {reference: engine.image_id(reference) for reference in references if engine.has_name(reference)}
    return [image._replace(names=image.names | {each for each in ids if ids[each] == image.id}) for image in engine.stored_images()]


def _kept(reference: str, holders: dict[str, int], total: int, remedy: str, severity: str) -> list[Problem]:
    if not holders:
        return []
    layers = f"{max(holders.values())} of the {total} layers of {reference}"
    return [problem("image_kept", f"{layers} cannot be pulled again, because of {', '.join(sorted(holders))}", remedy, severity)]


def plan(engine: Engine, reference: str, state: NodeState, require_served: Callable[[str], None]) -> Plan:
    """Choose what to discard so that as many of an image's layers go as can. require_served raises for what cannot be pulled."""
    stored, damaged_id = _stored(engine, state), engine.image_id(reference)
    damaged = next((image for image in stored if image.id == damaged_id and image.layers), None)
    if not damaged:
        raise Failure("engine_failed", f"{engine.name} does not tell which layers {reference} has")
    require_served(reference)

    records = [image for image in _records(engine, state).values() if image["ours"]]
    references = {image["local_reference"] for image in records}
    our_names = references | _given_names(engine, state) | {name for image in records for name in image.get("prefetched_as", [])}

    # Each of these maps a holder to the number of the image's layers that it has. Those are always the lowest ones.
    foreign = {f"the container {name}": len(layers & damaged.layers) for name, layers in engine.containers(stored).items()}
    lost: dict[str, int] = {}
    ours = []
    for image in stored:
        shared = len(image.layers & damaged.layers)
        if image.names & references and image.names <= our_names:
            ours.append(image)
        else:
            foreign[f"the image {' or '.join(sorted(image.names - our_names or image.names)) or image.id}"] = shared
    foreign = {holder: shared for holder, shared in foreign.items() if shared}

    staying = max(foreign.values(), default=0)
    for image in ours:
        shared = len(image.layers & damaged.layers)
        for other in sorted(image.names & references - {reference}) if shared > staying else []:
            try:
                require_served(other)
            except Failure as failure:
                lost[f"the image {other}, which the registry does not serve ({failure.problem['code']})"] = shared

    staying = max([staying, *lost.values()])
    going = sorted((image for image in ours if len(image.layers & damaged.layers) > staying), key=lambda image: image is damaged)
    total = len(damaged.layers)
    return Plan(going, _kept(reference, foreign, total, FREE_THE_LAYERS, ERROR) + _kept(reference, lost, total, RETURN_OR_PRUNE, WARNING))


def discard(engine: Engine, reference: str, chosen: Plan, state: NodeState) -> list[Problem]:
    """Record the plan's images and remove them. Return what went wrong, after which they must be pulled all the same."""
    discarded, given = state.setdefault("discarded", {}), _given_names(engine, state)
    for image in chosen.images:
        for key, record in _records(engine, state).items():
            if record["local_reference"] in image.names:
                earlier = discarded[key]["names"] if key in discarded else []
                discarded[key] = {"names": sorted({*earlier, *(image.names & given)}), "is_due": record["local_reference"] == reference}
    node_state.save(state, check=False)
    problems = []
    try:
        for image in chosen.images:
            engine.discard(image)
    except Failure as failure:
        problems.append(problem("image_kept", str(failure)))
    for entry in unfinished(engine, state).values():
        entry["is_due"] = False
    node_state.save(state, check=False)
    if not problems and not chosen.problems and engine.still_has(chosen.images[-1].layers):
        message = f"{engine.name} has kept layers of {reference} that no image or container has"
        problems.append(problem("image_kept", message, "Look for a build cache, or for the lease of a killed pull: ctr leases list"))
    return problems


def unfinished(engine: Engine, state: NodeState) -> dict[str, Discarded]:
    """Return reference -> entry, for the images that were discarded from this engine and are not wholly back."""
    discarded = state.get("discarded", {})
    return {image["local_reference"]: discarded[key] for key, image in _records(engine, state).items() if key in discarded}


def forget(engine: Engine, reference: str, state: NodeState) -> None:
    state.get("discarded", {}).pop(node_state.image_key(engine.facts, reference), None)
    if not state.get("discarded"):
        state.pop("discarded", None)
    node_state.save(state, check=False)


def restore_names(engine: Engine, reference: str, state: NodeState) -> None:
    """Give an image that is back the names that it had, unless another image has taken them since."""
    for name in unfinished(engine, state)[reference]["names"]:
        if not engine.image_id(name):
            engine.tag(reference, name)
        engine.protect(name)
    engine.protect(reference)
    forget(engine, reference, state)


def restore_others(engine: Engine, wanted: str, state: NodeState, download: Callable[[str], None]) -> list[Problem]:
    """Pull what was discarded, but for the wanted image. Return a warning for each that is not back, which the next pull tries again."""
    warnings: list[Problem] = []
    for reference in sorted(unfinished(engine, state).keys() - {wanted}):
        try:
            if not engine.has_name(reference):
                download(reference)
            restore_names(engine, reference, state)
        except Failure as failure:
            message = f"{reference} was discarded along with a damaged image, and is not back: {failure}"
            warnings.append({**failure.problem, "message": message, "severity": WARNING})
            if failure.problem["code"] == "image_not_found":
                forget(engine, reference, state)
    return warnings
