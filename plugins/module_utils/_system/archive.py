"""Writes and reads the zipapp of pytorch-run. It travels, and is compared, as the JSON of its sources."""

from __future__ import annotations

import io
import json
import zipfile
from pathlib import Path

from . import fileio, process

NAME = "pytorch-run.pyz"
# Bytecode suits one version of Python, and a hub's hosts may have several. So each version's is an archive beside the zipapp.
# A whole one is never written again: a launcher that has read its index would find other bytes there.
COMPILE = """
import importlib.util, marshal, os, sys, zipfile

app = zipfile.ZipFile(sys.argv[1])
path = f"{os.path.dirname(app.filename)}/{sys.implementation.cache_tag}.zip"
if not zipfile.is_zipfile(path) or zipfile.ZipFile(path).testzip():
    os.umask(0o022)
    with zipfile.ZipFile(f"{path}.new", "w") as compiled:
        for name in app.namelist():
            code = compile(app.read(name), f"{app.filename}/{name}", "exec")
            compiled.writestr(zipfile.ZipInfo(f"{name}c"), importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code))
    os.replace(f"{path}.new", path)
"""


def as_text(sources: dict[str, str]) -> str:
    return json.dumps(sources, sort_keys=True)


def read(path: Path) -> str:
    """Return the text that a zipapp was written from. Empty if it is absent or damaged."""
    try:
        with zipfile.ZipFile(path) as app:
            return as_text({name: app.read(name).decode() for name in app.namelist()})
    except Exception:  # zipfile answers damage with errors of many kinds.
        return ""


def _packed(sources: dict[str, str]) -> bytes:
    """It has no dates and no compression, so the same sources give the same bytes."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as app:
        for name, source in sources.items():
            app.writestr(zipfile.ZipInfo(name), source)
    return packed.getvalue()


def _compile(path: Path, python: str) -> None:
    """The launcher cannot leave its own bytecode: its users may not write there, and the caller of sudo chooses its umask."""
    process.run([python, "-IS", "-c", COMPILE, str(path)], 300)


def write(path: Path, text: str, python: str, check: bool) -> bool:
    """Make path the zipapp of these sources, and return whether it differed. Its bytecode is only a cache, and counts as no change."""
    differs = read(path) != text or path.stat().st_mode & 0o7777 != 0o644
    if differs and not check:
        fileio.write(path, _packed(json.loads(text)))
    if not check:
        _compile(path, python)
    return differs
