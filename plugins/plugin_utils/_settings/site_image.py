"""pytorch_site_image: what planning needs to know of it, and what the builder needs to build it."""

from __future__ import annotations

import base64
import glob
import json
import os
import re
from pathlib import Path

from ...module_utils._hub import definition
from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import parse_reference

MAX_TEXT, MAX_FILES = 1_000_000, 16_000_000


def _text(path: Path) -> str:
    data = fileio.read_limited(path, MAX_TEXT)
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Failure("bad_file", f"{path}, line {line}: not valid {error.encoding}", "Save it as UTF-8.") from error


def glance(path: Path) -> Record:
    """A base in a registry is planned, pinned and mirrored like any image."""
    base = definition.base_image(_text(path), str(path))
    try:
        return {"definition": str(path), "base": base if base is None else str(parse_reference(base))}
    except Failure as failure:
        raise Failure("bad_file", f"{path}, line {fileio.line_of(path, 'From')}: {failure}", failure.problem["remedy"]) from failure


def without_base(site: Record | None, platform: str) -> Record | None:
    """The planned image of a definition that starts from no registry. Its digest will be its recipe's."""
    if not site or site.get("base", "") is not None:
        return None
    name = "-".join(re.findall("[a-z0-9]+", Path(site["definition"]).stem.lower())) or "image"
    digest = f"sha256:{fileio.fingerprint(site['definition'])}"
    return {"name": f"localhost/{name}:definition", "digest": digest, "recipe": digest, "platform": platform, "layers": [], "env": {}}


def _files_beside(path: Path, text: str) -> dict[str, tuple[int, str]]:
    found, room = {}, MAX_FILES
    for pattern in (each for each in definition.inputs(text) if not os.path.isabs(each)):
        matches = [] if ".." in Path(pattern).parts else glob.glob(os.path.join(glob.escape(str(path.parent)), pattern))
        where = f"{path}, line {fileio.line_of(path, pattern)}"
        remedy = "Put the file in the definition's folder, or give its absolute path on the builder."
        if not matches:
            raise Failure("bad_file", f"{where}: {pattern} is not in the definition's folder", remedy)
        for file in (each for match in matches for each in (Path(match), *Path(match).rglob("*")) if each.is_file()):
            room -= file.stat().st_size
            if room < 0:
                raise Failure("bad_file", f"{where}: the files to copy exceed {MAX_FILES // 10**6} MB", "Give their path on the builder.")
            mode = 0o755 if file.stat().st_mode & 0o100 else 0o644
            found[str(file.relative_to(path.parent))] = mode, base64.b64encode(fileio.read_limited(file, MAX_FILES)).decode()
    return found


def inputs(site: Record, cuda: str, sources: Record) -> Record:
    """All that goes into the image besides its base. cuda is the newest version that its nodes can run."""
    if "definition" in site:
        text = _text(Path(site["definition"]))
        return {"text": text, "files": _files_beside(Path(site["definition"]), text)}
    torch = next((spec for spec in site["conda"] if re.match(r"pytorch(-[cg]pu)?=", spec)), None)
    origins = [sources["channels"] if site["conda"] else None, sources["pip"] if site["pip"] else None]
    return {**site, "conda_torch": torch, "cuda": cuda if site["conda"] else "", "origins": origins}
