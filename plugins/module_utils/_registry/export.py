"""Downloads images into a bundle's layout."""

from __future__ import annotations

import tempfile
from pathlib import Path

from .._problems import Failure
from .._system import background, disks
from .._system.host import Host
from .._system.numbers import size_text
from .._system.reference import parse_reference
from .._types import MirrorImage
from . import layout
from .skopeo import Place, Skopeo, ensure_installed, first_source
from .sources import SourceParams, sources_of


class ExportParams(SourceParams):
    folder: str
    images: list[MirrorImage]
    leave_out: list[str]
    timeout: int


def _require_room(folder: str, images: list[MirrorImage]) -> None:
    needed = sum({layer["digest"]: layer["size"] for image in images for layer in image["layers"]}.values())
    free = disks.describe(Host(), folder)["free_bytes"]
    if needed > free:
        message = f"The bundle needs {size_text(needed)} while it is made, and {folder} has {size_text(free)}"
        raise Failure("disk_full", message)


def _download(skopeo: Skopeo, image: MirrorImage, params: ExportParams) -> None:
    folder, sources = params["folder"], sources_of(parse_reference(image["name"]), params)
    with tempfile.TemporaryDirectory(dir=folder) as scratch, first_source(skopeo, sources, image["digest"]) as source:
        skopeo.copy(source, Place(f"dir:{scratch}"))
        if layout.absorb(Path(scratch), Path(folder), params["leave_out"]) != image["digest"]:
            remedy = "Upgrade skopeo to 1.6 or later."
            raise Failure("copy_failed", f"The copy of {image['name']} has another digest", remedy)


def export(params: ExportParams, check: bool) -> bool:
    """Download the images that the layout lacks. Return whether there are any images."""
    images = params["images"]
    _require_room(params["folder"], images)
    ensure_installed(check)
    if not check:
        skopeo = Skopeo(params["retries"], params["timeout"])
        for number, image in enumerate(images, 1):
            if not Path(params["folder"], layout.blob_name(image["digest"])).exists():
                background.copying(f"Downloading {image['name']} ({number} of {len(images)})", image["layers"])
                _download(skopeo, image, params)
    return bool(images)
