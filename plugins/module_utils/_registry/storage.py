"""Reads Distribution's storage on disk. Changes go through the registry itself, unless it is gone or a blob is damaged."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .._problems import Failure
from .._system import disks, fileio
from .._system.host import Host
from .._system.numbers import size_text
from .._types import Blob

INODES_PER_BLOB = 5  # its folder and data, and a link in the repository


@dataclass(frozen=True)
class Storage:
    root: str

    @property
    def _top(self) -> Path:
        return Path(self.root, "docker/registry/v2")

    def blob(self, digest: str) -> Path:
        return self._top / "blobs/sha256" / digest[7:9] / digest[7:] / "data"

    def blob_sizes(self) -> dict[str, int]:
        return {f"sha256:{path.parent.name}": path.stat().st_size for path in self._top.glob("blobs/sha256/*/*/data")}

    def upload_sizes(self) -> dict[Path, int]:
        """Return the folder of each upload that has not been finished, and how much of it has arrived."""
        folders = self._top.glob("repositories/**/_uploads/????????-????-????-????-????????????")  # A tag may be named _uploads too.
        return {folder: sum(path.stat().st_size for path in folder.glob("data")) for folder in folders if folder.is_dir()}

    def manifests(self) -> dict[tuple[str, str], list[str]]:
        """Return (repository, digest) -> its tags, for every manifest."""
        found: dict[tuple[str, str], list[str]] = {}
        for folder in self._top.glob("repositories/**/_manifests"):
            repository = str(folder.parent.relative_to(self._top / "repositories"))
            for link in folder.glob("revisions/sha256/*/link"):
                found[repository, f"sha256:{link.parent.name}"] = []
            for link in folder.glob("tags/*/current/link"):
                found.get((repository, link.read_text().strip()), []).append(link.parents[1].name)
        return found

    def mentioned_by(self, manifest: str) -> set[str]:
        """Return the digest of a manifest, and those of all the blobs that it names."""
        path = self.blob(manifest)
        text = path.read_text(errors="replace") if path.exists() else ""
        return {manifest, *re.findall(r"sha256:[0-9a-f]{64}", text)}

    def blobs_only_of(self, images: list[str]) -> dict[str, int]:
        """Return the size of each blob that no manifest names but those of these images, each path@digest."""
        others = [digest for path, digest in self.manifests() if f"{path}@{digest}" not in images]
        used = {blob for digest in others for blob in self.mentioned_by(digest)}
        return {digest: size for digest, size in self.blob_sizes().items() if digest not in used}

    def erase(self, images: list[str]) -> None:
        """Delete images from the disk, with their tags and the blobs that are only theirs. No registry may be running."""
        blobs, manifests = self.blobs_only_of(images), self.manifests()
        for image in images:
            path, _at, digest = image.partition("@")
            folder = self._top / "repositories" / path / "_manifests"
            for tag in manifests[path, digest]:
                shutil.rmtree(folder / "tags" / tag)
            shutil.rmtree(folder / "revisions/sha256" / digest[7:])
        for digest in blobs:
            shutil.rmtree(self.blob(digest).parent)

    def _is_whole(self, blob: Blob, read: bool) -> bool:
        path = self.blob(blob["digest"])
        if not path.exists() or path.stat().st_size != blob["size"]:
            return False
        return not read or fileio.digest_of_file(path) == blob["digest"]

    def damaged(self, blobs: list[Blob], read: bool) -> list[str]:
        """Return the blobs that are missing or of the wrong size and, if they are read, those of the wrong content."""
        return [blob["digest"] for blob in blobs if not self._is_whole(blob, read)]

    def require_room(self, name: str, blobs: list[Blob]) -> None:
        """Fail unless the disk has the bytes and inodes for those of the blobs that it lacks."""
        disk = disks.describe(Host(), str(self._top))
        new = {blob["digest"]: blob["size"] for blob in blobs if not self.blob(blob["digest"]).exists()}
        remedy = "Run prune.yml, free space on the registry host, or change pytorch_registry_storage."
        if sum(new.values()) > disk["free_bytes"]:
            needed, free = size_text(sum(new.values())), size_text(disk["free_bytes"])
            raise Failure("disk_full", f"{name} needs {needed} in the registry's {self.root}, which has {free}", remedy)
        if disk["total_inodes"] and (len(new) + 4) * INODES_PER_BLOB > disk["free_inodes"]:
            raise Failure("disk_full", f"The registry's {self.root} has only {disk['free_inodes']} free inodes", remedy)
