"""The records that a host keeps of clusters: which images are whose, and a copy of each lock file."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._problems import Failure
from .._types import ClusterRecord, Lock, LockEntry
from . import fileio
from .shapes import Shape

FORMAT = 2
CLUSTER_ID = r"[0-9a-f]{12}"
# Stands for a cluster in the record of the images that image_mirror copied for somebody's own tasks.
NO_CLUSTER = "tasks"
# A flaw in the copy of a lock file must not cost a cluster its claim to its images.
SHAPE = Shape(ClusterRecord, trusted=[Lock, LockEntry], null_is_absent=True)


def _new(cluster: str) -> ClusterRecord:
    return {"format": FORMAT, "cluster": cluster, "in_use": cluster != NO_CLUSTER, "images": [], "nodes": {}, "lock": None, "imported": {}}


@dataclass(frozen=True)
class Ledger:
    """A folder with one file for each cluster."""

    folder: Path

    def path(self, cluster: str) -> Path:
        if not re.fullmatch(f"{CLUSTER_ID}|{NO_CLUSTER}", cluster):
            raise Failure("bad_setting", "cluster must be the 12 hex digits that the lock file has")
        return self.folder / f"{cluster}.json"

    def _read(self, path: Path) -> ClusterRecord:
        record: ClusterRecord = fileio.read_versioned(path, FORMAT)
        flaw = SHAPE.flaw(record)
        if flaw:
            raise Failure("bad_file", f"{path} is not the whole record of a cluster: {flaw}")
        return record

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob("*.json")) if os.access(self.folder, os.R_OK) else []

    def readable(self) -> list[ClusterRecord]:
        """Return the records that are not damaged."""
        records = []
        for path in self._paths():
            with contextlib.suppress(Failure):
                records.append(self._read(path))
        return records

    def others(self, cluster: str) -> list[ClusterRecord]:
        """Return every record but this cluster's. A damaged one is an error, since it might claim any image."""
        return [self._read(path) for path in self._paths() if path.stem != cluster]

    def record(self, cluster: str) -> ClusterRecord:
        """Return a cluster's record. One that is absent or damaged starts again, and the next runs fill it."""
        stored: ClusterRecord = fileio.read_replaceable(self.path(cluster), FORMAT)
        return stored if SHAPE.fits(stored) else _new(cluster)

    @contextlib.contextmanager
    def changing(self, cluster: str) -> Iterator[ClusterRecord]:
        """Give a cluster's record, and store what is made of it."""
        with fileio.locked_folder(self.folder):
            record = self.record(cluster)
            yield record
            record["images"] = sorted(set(record["images"]))
            fileio.write(self.path(cluster), fileio.json_text(record))

    def claim(self, cluster: str, images: list[str], check: bool) -> bool:
        """Record that a cluster uses these images. Return whether that is news."""
        before, in_use = self.record(cluster), cluster != NO_CLUSTER
        is_new = not set(images) <= set(before["images"]) or before["in_use"] != in_use
        if is_new and not check:
            with self.changing(cluster) as record:
                record["images"] += images
                record["in_use"] = in_use
        return is_new
