"""Judges whether a node's store has room for what it is to pull. All pure."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._engines.known import engine_of
from ...module_utils._node.launch import overridden
from ...module_utils._problems import errors, problem
from ...module_utils._system.numbers import size_text
from ...module_utils._types import Blob, NodeFacts, Problem
from .._state.host import Host
from .._state.version import Version

# A manifest gives only compressed sizes. PyTorch images unpack to between two and a little over three times that.
UNPACKED_RATIO = 2.5
BYTES_PER_INODE = 32_000
# kubelet's default hard eviction thresholds for the image file system.
KUBELET_FREE_BYTES, KUBELET_FREE_INODES = 0.15, 0.05


def bytes_to_download(facts: NodeFacts, layers: list[Blob]) -> int:
    present = [image for image in facts["images"] if image["local_reference"] in facts["present"]]
    on_node = {layer["digest"] for image in present for layer in image["layers"]}
    return sum({layer["digest"]: layer["size"] for layer in layers if layer["digest"] not in on_node}.values())


def _inodes_text(count: float) -> str:
    return f"{count:,.0f} inodes"


def judge_room(facts: NodeFacts, layers: list[Blob]) -> list[Problem]:
    """Say whether the engine's store can take the layers that it lacks. The hub's room is judged by the builder."""
    engine, store, download = facts["engine"], facts["store"], bytes_to_download(facts, layers)
    if engine is None or store is None or engine_of(engine).uses_hub or not download:
        return []
    ratio = UNPACKED_RATIO + 1 if engine.get("keeps_compressed", True) else UNPACKED_RATIO
    needs: list[tuple[float, int, int, float, Callable[[float], str]]] = [
        (download * ratio, store["free_bytes"], store["total_bytes"], KUBELET_FREE_BYTES, size_text),
        (download // BYTES_PER_INODE + 1, store["free_inodes"], store["total_inodes"], KUBELET_FREE_INODES, _inodes_text),
    ]
    for needed, free, total, reserve, as_text in needs:
        situation = f"It needs about {as_text(needed)} in {store['path']}, which has {as_text(free)} free"
        if total and needed > free:
            return [problem("disk_full", situation)]
        if total and store["kubelet"] and free - needed < total * reserve:
            return [problem("disk_pressure", f"{situation}; kubelet evicts pods below {as_text(total * reserve)}")]
    return []


def _shares_a_disk(one: Version, other: Version) -> bool:
    ours, theirs = one.facts["store"], other.facts["store"]
    return ours is not None and theirs is not None and ours["file_system"] == theirs["file_system"]


def _layers_beside(version: Version, earlier: list[Version]) -> list[Blob]:
    """Return the layers that other versions put on this one's disk. Only within one engine are equal layers stored once."""
    layers: list[Blob] = []
    for other in earlier:
        if other.engine == version.engine:
            layers += other.image.layers
        elif _shares_a_disk(version, other):
            layers.append({"digest": f"all of {other.name}", "size": bytes_to_download(other.facts, other.image.layers)})
    return layers


def judge_together(host: Host) -> None:
    """Stop each version for which the ones before it leave no room. The default comes first."""
    pulling: list[Version] = []
    for version in host.versions:
        if not version.ready or version.uses_hub or not bytes_to_download(version.facts, version.image.layers):
            continue
        beside = _layers_beside(version, pulling)
        others = ", ".join(each.name or "the default" for each in pulling)
        lacking = judge_room(version.facts, [*beside, *version.image.layers]) if beside else []
        named: list[Problem] = [{**each, "message": f"{each['message']}, counting {others} too"} for each in lacking]
        found = overridden(named, version.settings.ignore_checks)
        version.add_problems(*found)
        if errors(found):
            version.stop()
        else:
            pulling.append(version)
