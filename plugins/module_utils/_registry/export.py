"""Downloads images into a bundle's layout."""

from __future__ import annotations

import tempfile
from pathlib import Path

from .._problems import Failure
from .._system import background, disks
from .._system.host import Host
from .._system.numbers import Record, size_text
from . import layout
from .skopeo import Place, Skopeo, ensure_installed, first_source


def export(check: bool, folder: str, images: list[Record], leave_out: list[str], timeout: float, retries: int) -> Record:
    needed = sum({layer["digest"]: layer["size"] for image in images for layer in image["layers"]}.values())
    free = disks.describe(Host(), folder)["free_bytes"]
    if needed > free:
        raise Failure("disk_full", f"The bundle needs {size_text(needed)} while it is made, and {folder} has {size_text(free)}")
    ensure_installed(check)
    skopeo = Skopeo(retries, timeout)
    for number, image in enumerate([] if check else images, 1):
        if Path(folder, layout.blob_name(image["digest"])).exists():
            continue
        background.copying(f"Downloading {image['name']} ({number} of {len(images)})", image["layers"])
        with tempfile.TemporaryDirectory(dir=folder) as scratch, first_source(skopeo, image["sources"], image["digest"]) as source:
            skopeo.copy(source, Place(f"dir:{scratch}"))
            if layout.absorb(Path(scratch), Path(folder), leave_out) != image["digest"]:
                raise Failure("copy_failed", f"The copy of {image['name']} has another digest", "Upgrade skopeo to 1.6 or later.")
    return {"changed": bool(images)}
