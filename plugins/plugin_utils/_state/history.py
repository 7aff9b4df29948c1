"""Folders of one JSON file for each node: a run's scratch records, and the history that outlasts it."""

from __future__ import annotations

import json
from pathlib import Path
from urllib.parse import quote

from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record

HISTORY_FORMAT = 1


def _file_name(host: str) -> str:
    return f"{quote(host, safe='')}.json"


class Scratch:
    """Carries records from stage to stage. Registered variables would hand every node a copy of the whole plan."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def has(self, key: str) -> bool:
        return (self.folder / _file_name(key)).exists()

    def get(self, key: str) -> Record:
        path = self.folder / _file_name(key)
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def put(self, key: str, record: Record) -> None:
        (self.folder / _file_name(key)).write_text(json.dumps(record))

    def is_first(self, key: str) -> bool:
        """True for only one of the processes that ask."""
        try:
            (self.folder / _file_name(key)).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


class History:
    """What is known of each node from earlier runs. docs/formats.md describes it."""

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / "nodes"

    def get(self, host: str) -> Record:
        return fileio.read_versioned(self.folder / _file_name(host), HISTORY_FORMAT) or {}

    def forget(self, host: str) -> None:
        (self.folder / _file_name(host)).unlink(missing_ok=True)

    def put(self, host: str, record: Record) -> None:
        fileio.write(self.folder / _file_name(host), json.dumps({**record, "format": HISTORY_FORMAT}, sort_keys=True) + "\n")
