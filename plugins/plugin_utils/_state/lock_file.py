"""lock.json: what each image name resolved to, with enough metadata to plan offline. docs/formats.md describes it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import DIGEST, mirror_tag, parse_reference

FORMAT = 1


def _has_digest(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("digest"), str) and bool(re.fullmatch(DIGEST, value["digest"]))


def _is_blob(value: Any) -> bool:
    return _has_digest(value) and isinstance(value.get("size"), int)


def _flaw(entry: Any) -> str | None:
    if not _has_digest(entry) or not isinstance(entry.get("platforms"), dict):
        return "needs a sha256 digest and platforms"
    for platform, image in entry["platforms"].items():
        if not _has_digest(image):
            return f"needs a sha256 digest for {platform}"
        if "layers" in image and not (
            isinstance(image["layers"], list)
            and all(map(_is_blob, [image.get("config"), *image["layers"]]))
            and isinstance(image.get("env"), dict)
            and all(isinstance(value, str) for value in image["env"].values())
        ):
            return f"has damaged config, layers or env for {platform}"
    return _flaw(entry["previous"]) if entry.get("previous") else None


def checked(images: Any, path: Path) -> Record:
    """The entries under their full names, or a failure that points at the first bad one."""
    if not isinstance(images, dict):
        raise Failure("bad_file", f'{path}, line 1: "images" is missing')
    entries = {}
    for name, entry in images.items():
        try:
            entries[str(parse_reference(name))], flaw = entry, _flaw(entry)
        except Failure:
            flaw = "is not an image reference"
        if flaw:
            raise Failure("bad_file", f"{path}, line {fileio.line_of(path, name)}: the entry {name!r} {flaw}")
    return entries


def load(path: Path) -> Record | None:
    """Name -> entry. None if there is no lock file."""
    document = fileio.read_versioned(path, FORMAT)
    return None if document is None else checked(document.get("images"), path)


def text(entries: Record) -> str:
    return fileio.json_text({"format": FORMAT, "images": entries})


def save(path: Path, entries: Record, check: bool) -> bool:
    """A file that says the same in another layout is left as it is."""
    return entries != (load(path) or {}) and fileio.write(path, text(entries), check=check)


def merged(old: Record | None, new: Record) -> Record:
    """The entry after a resolution: more platforms of the same image, or a new image that remembers the old."""
    if not old:
        return new
    if old["digest"] != new["digest"]:
        return {**new, "previous": {key: value for key, value in old.items() if key != "previous"}}
    described = {platform: image for platform, image in new["platforms"].items() if "layers" in image}
    return {**old, "platforms": {**old["platforms"], **described}}


def moved(locked: Record, entries: Record) -> list[str]:
    """The names for which entries have another digest than the lock file."""
    return [name for name, entry in entries.items() if name in locked and locked[name]["digest"] != entry["digest"]]


def images(entries: Record) -> list[Record]:
    """Every platform of the entries, current and previous, as the registry would hold it."""
    return [
        {**image, "path": parse_reference(name).mirror_path, "tag": mirror_tag(name, platform, image["digest"])}
        for name, entry in entries.items()
        for side in filter(None, (entry, entry.get("previous")))
        for platform, image in side["platforms"].items()
    ]


def summary(entries: Record) -> str:
    """For --diff: the digests, without the layers."""
    return "".join(
        f"{name} {platform} {image['digest']}\n"
        for name, entry in sorted(entries.items())
        for platform, image in sorted(entry["platforms"].items())
    )
