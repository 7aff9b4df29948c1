"""pytorch_site_image: what planning needs to know of it, and what the builder needs to build it."""

from __future__ import annotations

import base64
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...module_utils._hub import definition
from ...module_utils._hub.records import PackageSources, SiteInputs
from ...module_utils._problems import Failure
from ...module_utils._system import exposure, fileio
from ...module_utils._system.reference import parse_reference
from .groups import SiteImage
from .text_files import read_text

MAX_DEFINITION_BYTES = 1_000_000
MAX_COPIED_BYTES = 16_000_000  # of all the files that a definition copies from its own folder


def read_definition(path: Path) -> SiteImage:
    """Find the base of a definition. A base in a registry is planned, pinned and mirrored like any image."""
    text = read_text(path, MAX_DEFINITION_BYTES)
    for number, line in enumerate(text.split("\n"), 1):  # Apptainer keeps a definition in the image that it makes.
        exposure.refuse(f"{path}, line {number}", exposure.in_text(line), exposure.FOR_BUILDS)
    base = definition.base_image(text, str(path))
    if base is None:
        return SiteImage(definition=str(path))
    try:
        return SiteImage(definition=str(path), base=str(parse_reference(base)))
    except Failure as failure:
        message = f"{path}, line {fileio.line_of(path, 'From')}: {failure}"
        raise Failure("bad_file", message, failure.problem["remedy"]) from failure


def own_name(site: SiteImage | None) -> tuple[str, str] | None:
    """Return a name and a digest for a definition that starts from no registry image, and None for all else.

    The digest stands in until the image is built. From then on, its digest is its recipe's.
    """
    if site is None or site.definition is None or site.base is not None:
        return None
    words = re.findall("[a-z0-9]+", Path(site.definition).stem.lower())
    name = "-".join(words) or "image"
    return f"localhost/{name}:definition", f"sha256:{fileio.fingerprint(site.definition)}"


def _matches(folder: Path, pattern: str) -> list[Path]:
    """Return what a pattern names inside folder. One that leads out of it names nothing."""
    if ".." in Path(pattern).parts:
        return []
    return [Path(match) for match in glob.glob(os.path.join(glob.escape(str(folder)), pattern))]


def _files_in(paths: list[Path]) -> Iterator[Path]:
    """Yield the files among paths, and all files under the folders among them."""
    for path in paths:
        yield from (each for each in (path, *path.rglob("*")) if each.is_file())


def _copied_files(path: Path, text: str) -> dict[str, tuple[int, str]]:
    """Read the files that a definition copies from its own folder: name -> mode, and content in base64."""
    files = {}
    total_bytes = 0
    for pattern in definition.inputs(text):
        if os.path.isabs(pattern):  # It is on the builder.
            continue
        where = f"{path}, line {fileio.line_of(path, pattern)}"
        matches = _matches(path.parent, pattern)
        if not matches:
            remedy = "Put the file in the definition's folder, or give its absolute path on the builder."
            raise Failure("bad_file", f"{where}: {pattern} is not in the definition's folder", remedy)
        for file in _files_in(matches):
            total_bytes += file.stat().st_size
            if total_bytes > MAX_COPIED_BYTES:
                message = f"{where}: the files to copy exceed {MAX_COPIED_BYTES // 10**6} MB"
                raise Failure("bad_file", message, "Give their path on the builder.")
            mode = 0o755 if file.stat().st_mode & 0o100 else 0o644
            content = base64.b64encode(fileio.read_limited(file, MAX_COPIED_BYTES)).decode()
            files[str(file.relative_to(path.parent))] = (mode, content)
    return files


def inputs(site: SiteImage, cuda: str, sources: PackageSources) -> SiteInputs:
    """Return all that goes into the image besides its base. cuda is the newest version that its nodes can run.

    The hub stores a fingerprint of this, so any change to its keys or values has every site image built again.
    """
    if site.definition is not None:
        path = Path(site.definition)
        text = read_text(path, MAX_DEFINITION_BYTES)
        return {"text": text, "files": _copied_files(path, text)}
    return {
        "conda": list(site.conda),
        "pip": list(site.pip),
        "conda_torch": next((spec for spec in site.conda if re.match(r"pytorch(-[cg]pu)?=", spec)), None),
        "cuda": cuda if site.conda else "",
        "origins": (sources["channels"] if site.conda else None, sources["pip"] if site.pip else None),
    }
