"""Works out a cluster's lock file from what its nodes and its lock host know. All pure; no upstream is asked."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from ...module_utils._node.state import held_images, is_pinned
from ...module_utils._types import ClusterRecord, DeployedImage, Lock, LockEntry, PlatformImage
from .._state import lock_file
from .._state.lock_file import Entries
from .._state.node import Node
from . import holds, identity
from .plans import pinned_image

# (name, digest, platform) -> what the cluster's registry says of that image
Describe = Callable[[str, str, str], PlatformImage]


def _image(node: Node) -> DeployedImage | None:
    """Return the node's active image, if it is one that a lock file can pin."""
    image = node.active["image"] if node.active else None
    return image if image and is_pinned(image) else None


def cluster_by_hosts(records: list[ClusterRecord], nodes: Collection[Node]) -> str | None:
    """Find the cluster of nodes that have all lost their state: the only one that has had such hosts and images."""
    hosts, digests = {node.name for node in nodes}, {image["digest"] for image in map(_image, nodes) if image}
    fitting = {
        record["cluster"]
        for record in records
        if hosts & record["nodes"].keys() and digests <= {image.partition("@")[2] for image in record["images"]}
    }
    return fitting.pop() if len(fitting) == 1 else None


def newest(locks: list[Lock]) -> Lock:
    """Return the one with the highest revision, and of equals the first."""
    return max(locks, key=lambda lock: lock_file.number_of(lock_file.revision_of(lock)), default=lock_file.empty())


def _leader(nodes: list[Node]) -> Node:
    """Return the node whose image is the newest, as far as revisions, previous images and then the majority tell."""
    active = {node.name: held_images(node.facts["deployments"])[0]["digest"] for node in nodes}
    left_behind = {image["digest"] for node in nodes for image in held_images(node.facts["deployments"])[1:]}
    counts = Counter(active.values())

    def rank(node: Node) -> tuple[bool, int, bool, int]:
        return not node.hold, lock_file.number_of(node.revision), active[node.name] not in left_behind, counts[active[node.name]]

    return max(nodes, key=rank)


def _entry(name: str, digests: dict[str, str], known: list[LockEntry], describe: Describe) -> LockEntry:
    """Return the entry that has these platforms' digests. One that must be made anew cannot know the digest of their index."""
    for entry in known:
        if all(entry["platforms"].get(platform, {"digest": ""})["digest"] == digest for platform, digest in digests.items()):
            return {"digest": entry["digest"], "platforms": entry["platforms"]}
    platforms = {platform: describe(name, digest, platform) for platform, digest in digests.items()}
    return {"digest": next(iter(digests.values())), "platforms": platforms}


def _from_nodes(name: str, nodes: list[Node], old: LockEntry | None, describe: Describe) -> LockEntry:
    """Return the entry for what the leading nodes run under a name, and ran before."""
    current, before = {}, {}
    for platform in sorted({node.facts["platform"] for node in nodes}):
        active, *earlier = held_images(_leader([node for node in nodes if node.facts["platform"] == platform]).facts["deployments"])
        current[platform] = active["digest"]
        if earlier and earlier[0]["name"] == name and earlier[0]["digest"] != active["digest"]:
            before[platform] = earlier[0]["digest"]
    known = [entry for entry in (old, old and old.get("previous")) if entry]
    entry = _entry(name, current, known, describe)
    if old and old["digest"] == entry["digest"]:
        return old
    return {**entry, "previous": _entry(name, before, known, describe)} if before else entry


def _pins(base: Lock, version: str, nodes: list[Node], describe: Describe) -> Entries:
    """Return one version's entries, brought up to what its nodes run. Hold each that a later run would else move by surprise."""
    by_name = defaultdict(list)
    for node in nodes:
        image = _image(node)
        if image:
            by_name[image["name"]].append(node)

    before = lock_file.pins_of(base, version)
    images, highest = dict(before), lock_file.number_of(lock_file.revision_of(base))
    for name, members in by_name.items():
        own = [node for node in members if node.cluster in (None, base["cluster"])]
        unexplained = [node for node in members if node.cluster != base["cluster"] or node.revision not in base["revisions"]]
        # A node that knows no revision is the best witness only while no other has one.
        ahead = [node for node in own if lock_file.number_of(node.revision) > highest] if any(node.revision for node in own) else own
        if ahead or name not in images:
            images[name] = _from_nodes(name, ahead or own or members, images.get(name), describe)
        for node in members if images[name] != before.get(name) else unexplained:
            image, pinned = _image(node), pinned_image(images, name, node.facts["platform"])
            if image and pinned and pinned["digest"] != image["digest"]:
                node.hold = holds.away_from(image, images, node.facts["platform"])
    return images


def rebuilt(base: Lock, nodes: list[Node], describe: Describe) -> Lock:
    """Return base, brought up to what the nodes run.

    base is the newest lock file that is left, with the cluster's identity. It still explains the nodes whose revision it knows.
    """
    lock, versions = base, [each for node in nodes for each in node.with_others]
    for version in dict.fromkeys(each.version for each in versions):
        lock = lock_file.with_pins(lock, version, _pins(base, version, [each for each in versions if each.version == version], describe))
    return identity.descending_from(lock, (node.revision for node in nodes if node.cluster == base["cluster"]))
