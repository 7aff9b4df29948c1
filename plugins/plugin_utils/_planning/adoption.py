"""Works out a cluster's lock file from what its nodes and its lock host know. All pure; no upstream is asked."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from ...module_utils._node.state import is_pinned
from ...module_utils._types import ClusterRecord, DeployedImage, Deployment, Lock, LockEntry, PlatformImage
from .._state import lock_file
from .._state.host import Host
from .._state.lock_file import Entries
from .._state.version import Version
from . import holds, identity
from .plans import pinned_image

# (name, digest, platform) -> what the cluster's registry says of that image
Describe = Callable[[str, str, str], PlatformImage]


def _image(deployment: Deployment | None) -> DeployedImage | None:
    """Return a deployment's image, if it is one that a lock file can pin."""
    return deployment["image"] if deployment and is_pinned(deployment["image"]) else None


def cluster_by_hosts(records: list[ClusterRecord], nodes: Collection[Host]) -> str | None:
    """Find the cluster of nodes that have all lost their state: the only one that has had such hosts and images."""
    hosts, digests = {node.name for node in nodes}, {image["digest"] for image in (_image(node.active) for node in nodes) if image}
    fitting = {
        record["cluster"]
        for record in records
        if hosts & record["nodes"].keys() and digests <= {image.partition("@")[2] for image in record["images"]}
    }
    return fitting.pop() if len(fitting) == 1 else None


def newest(locks: list[Lock]) -> Lock:
    """Return the one with the highest revision, and of equals the first."""
    return max(locks, key=lambda lock: lock_file.number_of(lock_file.revision_of(lock)), default=lock_file.empty())


def _testimony(version: Version, name: str) -> list[str]:
    """Return the digest that the node was last told to have under an image's name, and then the one before, if it knows that."""
    digests = [each["image"]["digest"] for each in (version.active, version.previous) if each and each["image"]["name"] == name]
    held_from = version.hold["digest"] if version.hold and version.hold["name"] == name and "instead_of" not in version.hold else None
    return list(dict.fromkeys([held_from, *digests] if held_from else digests))[:2]


def _best_testimony(versions: list[Version], name: str) -> list[str]:
    """Return that of the node whose image is the newest, as far as revisions, previous images and then the majority tell."""
    told = {version: _testimony(version, name) for version in versions}
    left_behind = {digest for digests in told.values() for digest in digests[1:]}
    counts = Counter(digests[0] for digests in told.values())

    def rank(version: Version) -> tuple[bool, int, bool, int]:
        return not version.hold, lock_file.number_of(version.host.revision), told[version][0] not in left_behind, counts[told[version][0]]

    return told[max(versions, key=rank)]


def _entry(name: str, digests: dict[str, str], known: list[LockEntry], describe: Describe) -> LockEntry:
    """Return the entry that has these platforms' digests. One that must be made anew cannot know the digest of their index."""
    for entry in known:
        if all(entry["platforms"].get(platform, {"digest": ""})["digest"] == digest for platform, digest in digests.items()):
            return {"digest": entry["digest"], "platforms": entry["platforms"]}
    platforms = {platform: describe(name, digest, platform) for platform, digest in digests.items()}
    return {"digest": next(iter(digests.values())), "platforms": platforms}


def _from_nodes(name: str, versions: list[Version], old: LockEntry | None, describe: Describe) -> LockEntry:
    """Return the entry for what the leading nodes have under a name, and had before."""
    current, before = {}, {}
    for platform in sorted({each.facts["platform"] for each in versions}):
        current[platform], *earlier = _best_testimony([each for each in versions if each.facts["platform"] == platform], name)
        if earlier:
            before[platform] = earlier[0]
    known = [entry for entry in (old, old and old.get("previous")) if entry]
    entry = _entry(name, current, known, describe)
    if old and old["digest"] == entry["digest"]:
        return old
    return {**entry, "previous": _entry(name, before, known, describe)} if before else entry


def _pins(base: Lock, version_name: str, versions: list[Version], describe: Describe) -> Entries:
    """Return one version's entries, brought up to what its nodes run. Hold each that a later run would else move by surprise."""
    by_name = defaultdict(list)
    for version in versions:
        image = _image(version.active)
        if image:
            by_name[image["name"]].append(version)

    before = lock_file.pins_of(base, version_name)
    images, highest = dict(before), lock_file.number_of(lock_file.revision_of(base))
    for name, members in by_name.items():
        own = [each for each in members if each.host.cluster in (None, base["cluster"])]
        unexplained = [each for each in members if each.host.cluster != base["cluster"] or each.host.revision not in base["revisions"]]
        # A node that knows no revision is the best witness only while no other has one.
        has_revisions = any(each.host.revision for each in own)
        ahead = [each for each in own if lock_file.number_of(each.host.revision) > highest] if has_revisions else own
        if ahead or name not in images:
            images[name] = _from_nodes(name, ahead or own or members, images.get(name), describe)
        for version in members if images[name] != before.get(name) else unexplained:
            image, pinned = _image(version.active), pinned_image(images, name, version.facts["platform"])
            if image and pinned and pinned["digest"] != image["digest"]:
                version.hold = holds.on(image, image, images, version.facts["platform"])
    return images


def rebuilt(base: Lock, nodes: list[Host], describe: Describe) -> Lock:
    """Return base, brought up to what the nodes run.

    base is the newest lock file that is left, with the cluster's identity. It still explains the nodes whose revision it knows.
    """
    lock, by_name = base, defaultdict(list)
    for version in (each for node in nodes for each in node.versions):
        by_name[lock_file.present_name(base, version.name)].append(version)
    for name, versions in by_name.items():
        lock = lock_file.with_pins(lock, name, _pins(base, name, versions, describe))
    if lock != base or not base["revisions"]:  # The nodes that were not reached may have been given anything.
        lock = {**lock, "rebuilt": True}
    return identity.descending_from(lock, (node.revision for node in nodes if node.cluster == base["cluster"]))
