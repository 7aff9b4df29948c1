"""Finds the state folder of an inventory that names none. Inventories that lie side by side each get their own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ...module_utils._problems import Failure
from ...module_utils._types import Lock
from . import lock_file
from .history import StateFolder


def _lock_in(folder: StateFolder) -> Lock:
    with contextlib.suppress(Failure):  # The step that needs the file reports what is wrong with it.
        return lock_file.read(folder.lock_file) or lock_file.empty()
    return lock_file.empty()


def locate(sources: Sequence[str], hosts: Collection[str], clusters: Collection[str]) -> tuple[StateFolder, str | None]:
    """Return the folder, and the inventory's name if its neighbours could be taken for it.

    sources are the paths after -i, hosts are the inventory's, and clusters are those to which its nodes say they belong.
    The first inventory has .torchyard. One that is renamed, or is another view of the same nodes, finds its folder by them.
    """
    paths = [Path(each).absolute() for each in sources if os.path.exists(each)] or [Path.cwd()]
    first = StateFolder((paths[0] if paths[0].is_dir() else paths[0].parent) / ".torchyard")
    if len(paths) == 1 and paths[0].is_dir():
        return first, None
    name = "+".join(path.name for path in paths)
    own = StateFolder(first.path / "inventories" / name)
    folders = [first, *map(StateFolder, sorted(first.path.glob("inventories/*")))]
    locks = {folder: _lock_in(folder) for folder in folders}

    named = [folder for folder in folders if name in locks[folder]["inventories"] or folder == own]
    of_nodes = [folder for folder in folders if locks[folder]["cluster"] in clusters]
    if named or of_nodes:
        return [*named, *of_nodes][0], name
    known = first.known_hosts()
    is_taken = locks[first]["inventories"] or (known and not set(known) & set(hosts))
    return own if is_taken else first, name
