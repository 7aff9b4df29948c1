"""lock.json: what each image name resolved to, with enough metadata to plan offline. docs/reference/formats.md describes it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.ledger import CLUSTER_ID
from ...module_utils._system.reference import DIGEST, parse_reference, stored_as
from ...module_utils._system.shapes import Shape
from ...module_utils._types import Lock, LockEntry, MirrorImage, PlatformImage

FORMAT = 2

REVISION = r"[1-9][0-9]*-[0-9a-f]{12}"  # its number, and a fingerprint of its digests

MOST_LEFT = 20  # digests that an entry remembers having left

Entries = dict[str, LockEntry]  # by the image's full name


def _are_like(pattern: str, texts: list[str]) -> bool:
    return all(re.fullmatch(pattern, text) for text in texts)


def _has_sound_description(image: PlatformImage) -> bool:
    return "config" in image and "env" in image and _are_like(DIGEST, [blob["digest"] for blob in (image["config"], *image["layers"])])


def _flaw(entry: LockEntry) -> str | None:
    """Say what is wrong with the values of an entry that has its shape, if anything is."""
    if not re.fullmatch(DIGEST, entry["digest"]):
        return "needs a sha256 digest"
    for platform, image in entry["platforms"].items():
        if not re.fullmatch(DIGEST, image["digest"]):
            return f"needs a sha256 digest for {platform}"
        if "layers" in image and not _has_sound_description(image):
            return f"has damaged config, layers or env for {platform}"
    if not _are_like(DIGEST, [*entry.get("left", []), *entry.get("given_up", [])]):
        return "has damaged digests in left or given_up"
    previous = entry.get("previous")
    return _flaw(previous) if previous else None


def _bad_entry(path: Path, name: str, flaw: str) -> Failure:
    return Failure("bad_file", f"{path}, line {fileio.line_of(path, name)}: the entry {name!r} {flaw}")


def checked(unchecked: Entries, path: Path) -> Entries:
    """Return the entries that were read from path under their full names, or fail with the line of a bad one."""
    entries = {}
    for name, entry in unchecked.items():
        try:
            full_name = str(parse_reference(name))
        except Failure as failure:
            raise _bad_entry(path, name, "is not an image reference") from failure
        misshapen = Shape(LockEntry).flaw(entry)
        flaw = f"is damaged: {misshapen}" if misshapen else _flaw(entry)
        if flaw:
            raise _bad_entry(path, name, flaw)
        entries[full_name] = entry
    return entries


def empty() -> Lock:
    return {"format": FORMAT, "cluster": None, "revisions": [], "inventories": [], "images": {}, "versions": {}}


def by_version(lock: Lock) -> dict[str, Entries]:
    """Return the entries that are stored under each name. The unnamed version has the lock file's own."""
    return {"": lock["images"], **{version: each["images"] for version, each in lock["versions"].items()}}


def present_name(lock: Lock, version: str) -> str:
    """Return what a version is called now. A node that has missed a change of name still has the old one."""
    return lock["lineup"]["renamed"].get(version, version) if "lineup" in lock else version


def pins_of(lock: Lock, version: str) -> Entries:
    return by_version(lock).get(present_name(lock, version), {})


def with_pins(lock: Lock, version: str, entries: Entries) -> Lock:
    """Return the lock with these entries added to a version's."""
    name, images = present_name(lock, version), {**pins_of(lock, version), **entries}
    if not name:
        return {**lock, "images": images}
    return {**lock, "versions": {**lock["versions"], name: {"images": images}}} if images else lock


def _flaw_of_file(lock: Lock) -> str | None:
    """Say what is wrong outside the entries, if anything is. The text starts with the key."""
    misshapen = Shape(Lock, trusted=[LockEntry]).flaw(lock)
    if misshapen:
        return misshapen
    if lock["cluster"] is not None and not re.fullmatch(CLUSTER_ID, lock["cluster"]):
        return "cluster is malformed"
    if not _are_like(REVISION, lock["revisions"]):
        return "revisions is malformed"
    return None if _are_like(".+", lock["inventories"]) else "inventories is malformed"


def read(path: Path) -> Lock | None:
    """Read and check a lock file of any format. Returns None if there is none."""
    document = fileio.read_versioned(path, FORMAT)
    if document is None:
        return None
    lock: Lock = {**empty(), **document}
    flaw = _flaw_of_file(lock) if "images" in document else "images is missing"
    if flaw:
        raise Failure("bad_file", f"{path}, line {fileio.line_of(path, re.split('[^a-z]', flaw)[0])}: {flaw}")
    for version in (lock, *lock["versions"].values()):
        version["images"] = checked(version["images"], path)
    return lock


def write(path: Path, lock: Lock, check: bool) -> bool:
    """Write the lock file, and return whether it changed. One that says the same in another layout is left as it is."""
    with contextlib.suppress(Failure):  # Only adopt.yml comes this far with a damaged one.
        if lock == read(path):
            return False
    return fileio.write_users_file(path, fileio.json_text(lock), check)


def number_of(revision: str | None) -> int:
    return int(revision.partition("-")[0]) if revision else 0


def revision_of(lock: Lock) -> str | None:
    return lock["revisions"][-1] if lock["revisions"] else None


def revised(lock: Lock) -> Lock:
    """Return the lock in today's format, with a new revision if its digests are not those of its last one.

    So an edit by hand makes a revision too, and two checkouts that make the same change make the same revision.
    """
    digests = summary(lock["images"]) + "".join(name + summary(each["images"]) for name, each in sorted(lock["versions"].items()))
    mark, revisions = fileio.fingerprint(digests)[:12], lock["revisions"]
    is_current = revisions[-1].endswith(mark) if revisions else not digests
    if not is_current:
        revisions = [*revisions, f"{max(map(number_of, revisions), default=0) + 1}-{mark}"]
    return {**lock, "format": FORMAT, "revisions": revisions}


# imported.json and a bundle's lock.json have only images.


def load(path: Path) -> Entries | None:
    lock = read(path)
    return lock["images"] if lock else None


def text(entries: Entries) -> str:
    return fileio.json_text({"format": FORMAT, "images": entries, "versions": {}})


def save(path: Path, entries: Entries, check: bool) -> bool:
    return entries != (load(path) or {}) and fileio.write_users_file(path, text(entries), check)


def without_past(entry: LockEntry) -> LockEntry:
    bare = entry.copy()
    bare.pop("previous", None)
    bare.pop("left", None)
    bare.pop("given_up", None)
    return bare


def _is_same_image(old: LockEntry, new: LockEntry) -> bool:
    """An entry that adopt.yml has rebuilt knows its platforms' digests, but not that of their index."""
    return all(new["platforms"].get(platform, {"digest": ""})["digest"] == image["digest"] for platform, image in old["platforms"].items())


def digests_of(entry: LockEntry) -> list[str]:
    return [image["digest"] for image in entry["platforms"].values()]


def left_with(entry: LockEntry) -> list[str]:
    """Return the digests that a pin has left, once it moves on from this entry."""
    return [*entry.get("left", []), *digests_of(entry)][-MOST_LEFT:]


def merged(old: LockEntry | None, new: LockEntry) -> LockEntry:
    """Return the entry after a resolution: more platforms of the same image, or a new image that remembers the old."""
    if not old:
        return new
    if old["digest"] != new["digest"] and not _is_same_image(old, new):
        return {**without_past(new), "previous": without_past(old), "left": left_with(old)}
    described = {platform: image for platform, image in new["platforms"].items() if "layers" in image}
    return {**old, "digest": new["digest"], "platforms": {**new["platforms"], **old["platforms"], **described}}


def with_offers(known: Entries, offered: Entries) -> Entries:
    """Return the offers that are known, after a bundle has brought these."""
    return {**known, **{name: without_past(merged(known.get(name), entry)) for name, entry in offered.items()}}


def moved(locked: Entries, entries: Entries) -> list[str]:
    """Return the names for which entries have another digest than the lock file."""
    return [name for name, entry in entries.items() if name in locked and locked[name]["digest"] != entry["digest"]]


def _platforms(entries: Entries) -> Iterator[tuple[str, str, PlatformImage]]:
    """Yield the name, platform and image of every platform of the entries, current and previous."""
    for name, current in entries.items():
        for entry in (current, current.get("previous")):
            if entry:
                yield from ((name, platform, image) for platform, image in entry["platforms"].items())


def images(entries: Entries) -> list[MirrorImage]:
    """Return the platforms whose layers are known, current and previous. Only these can have been mirrored."""
    return [
        {
            "name": name,
            "platform": platform,
            "digest": image["digest"],
            "config": image["config"],
            "layers": image["layers"],
            "donors": [],
        }
        for name, platform, image in _platforms(entries)
        if "layers" in image
    ]


def description_of(lock: Lock, name: str, digest: str) -> PlatformImage | None:
    """Return an image's layers and variables, if any version pins it or has just left it."""
    known = (each for entries in by_version(lock).values() for each in _platforms(entries))
    return next(
        (image for its_name, _platform, image in known if (its_name, image["digest"]) == (name, digest) and "layers" in image), None
    )


def stored_names(entries: Entries) -> set[str]:
    """Return every platform, current and previous, as the registry would know it: path@digest."""
    return {stored_as(name, image["digest"]) for name, _platform, image in _platforms(entries)}


def summary(entries: Entries) -> str:
    """Return the text that --diff compares: the digests, without the layers."""
    return "".join(
        f"{name} {platform} {image['digest']}{' (superseded)' if entry.get('superseded') else ''}\n"
        for name, entry in sorted(entries.items())
        for platform, image in sorted(entry["platforms"].items())
    )
