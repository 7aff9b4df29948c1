"""Atomic writes, file locks, and JSON files that carry a format version."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from .._problems import Failure

MAX_JSON_BYTES = 16_000_000
HOST_LOCK = "/run/torchyard.lock"

Value = TypeVar("Value")


def make_folder(path: Path, mode: int = 0o755) -> None:
    """Create path and its parents. Those that exist keep their mode; new ones get theirs whatever the umask."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=mode, exist_ok=True)
        path.chmod(mode)


def write(path: Path, text: str | bytes, mode: int = 0o644, check: bool = False, group: int = -1) -> bool:
    """Make path hold text, all at once or not at all. Returns whether it differed."""
    data = text.encode("utf-8", "replace") if isinstance(text, str) else text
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
        remedy = "Check the folder's owner and free space."
        raise Failure("bad_file", f"Cannot write {path}: {error.strerror}", remedy) from error
    return True


def write_users_file(path: Path, text: str, check: bool = False) -> bool:
    """Like write, for a file that the admin may have made a link, as into a git checkout, or shared with a group."""
    target = Path(os.path.realpath(path))
    return write(target, text, target.stat().st_mode & 0o666 if target.exists() else 0o644, check)


@contextlib.contextmanager
def locked(path: Path | str, flags: int = os.O_RDONLY, how: int = fcntl.LOCK_EX, is_optional: bool = False) -> Iterator[int]:
    """Open a file or a folder, lock it, and give its descriptor. The lock lasts until that is closed, in forked children too.

    is_optional goes on without the lock where there is none: NFS locks no folders, and Lustre may be mounted without locks.
    """
    descriptor = os.open(path, flags, 0o600)
    try:
        with contextlib.suppress(OSError) if is_optional else contextlib.nullcontext():
            fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)


def exclusive() -> contextlib.AbstractContextManager[int | None]:
    """Hold this host's lock, waiting for another controller's work or for what a killed run left running.

    Only root can take it. Other users go ahead without.
    """
    return locked(HOST_LOCK, os.O_WRONLY | os.O_CREAT) if os.geteuid() == 0 else contextlib.nullcontext()


def is_exclusive_held() -> bool:
    """Tell whether some work holds this host's lock just now. Only root can tell."""
    try:
        with locked(HOST_LOCK, how=fcntl.LOCK_SH | fcntl.LOCK_NB):
            return False
    except OSError as error:
        return isinstance(error, BlockingIOError)


def locked_folder(folder: Path) -> contextlib.AbstractContextManager[int]:
    """Make a folder if need be, and keep others who lock it waiting."""
    make_folder(folder)
    return locked(folder, is_optional=True)


@contextlib.contextmanager
def turn_at(folder: Path) -> Iterator[None]:
    """Like locked_folder, but go on if the folder cannot be made. Writing to it then says why."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            stack.enter_context(locked_folder(folder))
        yield


def fingerprint(text: str) -> str:
    """Return the SHA-256 of text, in hex."""
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


def digest_of_file(path: Path) -> str:
    """Return a file's digest as registries write it: sha256:HEX."""
    digest = hashlib.sha256()
    with open(path, "rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return f"sha256:{digest.hexdigest()}"


def remove_empty_parents(path: Path, levels: int) -> None:
    """Remove up to this many of the folders above path, stopping at the first that is not empty."""
    with contextlib.suppress(OSError):
        for parent in list(path.parents)[:levels]:
            parent.rmdir()


def json_text(document: Any) -> str:
    """Write any JSON document as all our files have it: indented, with sorted keys."""
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def read_limited(path: Path, limit: int) -> bytes:
    """Read a file, and refuse one of more than limit bytes."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise Failure("bad_file", f"Cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise Failure("bad_file", f"{path} is larger than the limit of {limit // 10**6} MB")
    return data


def line_of(path: Path, text: str, last: bool = False) -> int:
    """Return the number of the first or last line that has text, for messages. 1 if none has."""
    data = path.read_bytes()
    whole = data.decode(json.detect_encoding(data), "replace")
    position = whole.rfind(text) if last else whole.find(text)
    return whole.count("\n", 0, max(0, position)) + 1


def read_json(path: Path, limit: int = MAX_JSON_BYTES) -> Any:
    """Read a JSON object, in UTF-8, 16 or 32, with or without a byte order mark. The caller names its type."""

    def refuse_duplicates(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
        found = {key.strip(): value for key, value in pairs}
        if len(found) < len(pairs):  # as a careless merge leaves it
            twice = Counter(key.strip() for key, _value in pairs).most_common(1)[0][0]
            line = line_of(path, twice, last=True)
            raise Failure("bad_file", f"{path}, line {line}: the key {twice!r} is given twice")
        return found

    try:
        document = json.loads(read_limited(path, limit), object_pairs_hook=refuse_duplicates)
    except json.JSONDecodeError as error:
        conflict = re.search(r"^(<{7}|={7}|>{7})", error.doc, re.MULTILINE)
        if conflict:
            line = error.doc.count("\n", 0, conflict.start()) + 1
            remedy = "Finish the merge: keep one side of the file whole. For a lock file, adopt.yml then brings it up to date."
            raise Failure("bad_file", f"{path}, line {line}: it holds the markers of a merge conflict", remedy) from error
        raise Failure("bad_file", f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Failure("bad_file", f"{path}, line {line}: not valid {error.encoding}; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise Failure("bad_file", f"{path}, line 1: not valid JSON ({error})") from error
    if not isinstance(document, dict):
        raise Failure("bad_file", f"{path}, line 1: expected a JSON object")
    return document


def read_versioned(path: Path, newest: int) -> Any:
    """Read a JSON file of ours, whose format must be at most newest. Returns None if there is no such file."""
    if not os.path.lexists(path):
        return None
    document = read_json(path)
    version = document.get("format")
    if not isinstance(version, int) or version < 1:
        raise Failure("bad_file", f'{path}, line {line_of(path, "format")}: "format" must be a whole number')
    if version > newest:
        raise Failure("newer_format", f"{path} has format {version}, and this release reads up to {newest}")
    return document


def read_replaceable(path: Path, newest: int) -> Any:
    """Like read_versioned, for a record that later checks fill again. One that cannot be read counts as absent."""
    try:
        return read_versioned(path, newest)
    except Failure as failure:
        if failure.problem["code"] == "newer_format":
            raise
        return None
