"""Moves images into and out of an OCI image layout.

skopeo's own oci: transport would convert Docker manifests, and so change their digests. Its dir: transport keeps every byte.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._system import fileio

OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def blob_name(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def media_type(manifest: Path) -> str:
    return str(json.loads(manifest.read_bytes()).get("mediaType") or OCI_MANIFEST)


def absorb(folder: Path, layout: Path, leave_out: list[str]) -> str:
    """Move the blobs of a dir: image into the layout. Returns its manifest's digest."""
    digest = fileio.digest_of_file(folder / "manifest.json")
    (folder / "manifest.json").rename(folder / digest[7:])
    fileio.make_folder(layout / "blobs/sha256")
    for path in folder.iterdir():
        if len(path.name) == 64 and f"sha256:{path.name}" not in leave_out:
            path.chmod(0o644)
            path.replace(layout / "blobs/sha256" / path.name)
    return digest


@contextlib.contextmanager
def as_dir(blobs: str, digest: str) -> Iterator[str]:
    """A dir: image of links into a folder of blobs. skopeo opens no layer that the destination already has."""
    with tempfile.TemporaryDirectory(prefix="torchyard-") as scratch:
        for name in os.listdir(blobs):
            os.symlink(os.path.join(blobs, name), os.path.join(scratch, name))
        os.symlink(digest[7:], os.path.join(scratch, "manifest.json"))
        Path(scratch, "version").write_text("Directory Transport Version: 1.1\n")
        yield scratch
