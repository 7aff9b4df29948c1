"""Writes the files with which a node's engine reaches a registry, and reads them back."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from .._engines import hosts_toml
from .._engines.base import LOGIN_NAME, Engine
from .._system import fileio
from .._system.host import Host
from .._system.reference import Address
from .state import NodeState

MAY_BE_SECRET = (hosts_toml.NAME, LOGIN_NAME)


def without_foreign(files: dict[str, str], state: NodeState) -> dict[str, str]:
    """Leave out each hosts.toml that the site wrote for its own registry. That stays as it is."""

    def is_foreign(path: str) -> bool:
        if path in state["files"] or not path.endswith(hosts_toml.NAME) or not Path(path).exists():
            return False
        return "Torchyard" not in Path(path).read_text(encoding="utf-8", errors="replace")

    return {path: text for path, text in files.items() if not is_foreign(path)}


def _write(path: Path, text: str, check: bool) -> bool:
    own = hosts_toml.own_part(text, path.parent)
    whole = hosts_toml.with_the_sites(own, path.parent).text() if own else text
    is_secret = path.name == LOGIN_NAME or (own is not None and "header" in whole)  # A site's mirror may have a login too.
    return fileio.write(path, whole, 0o600 if is_secret else 0o644, check)


def write(files: dict[str, str], check: bool) -> list[str]:
    """Write what Engine.trust_files returned, with the site's own settings added. Return the paths that differed."""
    return [path for path, text in files.items() if _write(Path(path), text, check)]


def as_given(path: Path) -> str:
    """Return the stripped text that write was given for this file. Empty if it would now write another text, or another mode."""
    text = Host().read(str(path))
    own = hosts_toml.own_part(text, path.parent)
    given = own.text() if own else f"{text}\n"
    return "" if _write(path, given, check=True) else given.strip()


def kept_login(engine: Engine, registry: Address) -> str | None:
    """Return the login that an earlier pull has left for this registry."""
    if engine.uses_hub or registry.plain_http:
        return None
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return str(json.loads(Host().read(f"{engine.trust_folder(registry)}/{LOGIN_NAME}"))["auths"][registry.host]["auth"])
    return None
