"""Atomic writes, and JSON files that carry a format version."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tempfile
from pathlib import Path

from ._problems import Failure
from ._records import Record

MAX_JSON_BYTES = 16_000_000


def make_folder(path: Path, mode: int = 0o755) -> None:
    """Create path and its parents. Those that exist keep their mode; new ones get theirs whatever the umask."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=mode, exist_ok=True)
        path.chmod(mode)


def write(path: Path, text: str, mode: int = 0o644, check: bool = False, group: int = -1) -> bool:
    """Make path hold text, all at once or not at all. Returns whether it differed."""
    data = text.encode("utf-8", "replace")
    with contextlib.suppress(OSError):
        if path.stat().st_mode & 0o7777 == mode and path.read_bytes() == data:
            return False
    if check:
        return True
    scratch = None
    try:
        make_folder(path.parent)
        descriptor, scratch = tempfile.mkstemp(dir=path.parent, prefix=".torchyard-")
        with open(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fchown(descriptor, -1, group)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(scratch, path)
    except OSError as error:
        if scratch:
            Path(scratch).unlink(missing_ok=True)
        raise Failure("bad_file", f"Cannot write {path}: {error.strerror}", "Check the folder's owner and free space.") from error
    return True


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


def json_text(document: Record) -> str:
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def read_json(path: Path) -> Record:
    """Read a JSON object, in UTF-8, 16 or 32, with or without a byte order mark."""
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise Failure("bad_file", f"{path} is larger than the limit of {MAX_JSON_BYTES // 10**6} MB")
        document = json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        raise Failure("bad_file", f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from error
    except (OSError, ValueError, RecursionError) as error:
        raise Failure("bad_file", f"Cannot read {path}: {error}") from error
    if not isinstance(document, dict):
        raise Failure("bad_file", f"{path}, line 1: expected a JSON object")
    return document


def read_versioned(path: Path, newest: int) -> Record | None:
    """Read a file of ours. None if there is none."""
    if not os.path.lexists(path):
        return None
    document = read_json(path)
    version = document.get("format")
    if not isinstance(version, int) or version < 1:
        raise Failure("bad_file", f'{path} has no valid "format" number')
    if version > newest:
        raise Failure("newer_format", f"{path} has format {version}, and this release reads up to {newest}")
    return document
