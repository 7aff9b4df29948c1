"""The state folder on the controller, and in it what is known of each node from earlier runs."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from .records import NodeHistory, ReportEntry

FORMAT = 1


def file_name(host: str) -> str:
    return f"{quote(host, safe='')}.json"


@dataclass(frozen=True)
class StateFolder:
    """docs/formats.md describes its files."""

    path: Path

    @property
    def lock_file(self) -> Path:
        return self.path / "lock.json"

    @property
    def imported_file(self) -> Path:
        """What bundles have offered, in the lock file's format. Inside an air gap it stands for the upstream."""
        return self.path / "imported.json"

    @property
    def hub_file(self) -> Path:
        """Says where the hub is and who built it, for clean-ups."""
        return self.path / "hub.json"

    def _history_file(self, host: str) -> Path:
        return self.path / "nodes" / file_name(host)

    def knows(self, host: str) -> bool:
        return self._history_file(host).exists()

    def history(self, host: str) -> NodeHistory:
        """Return the node's history, which is empty if it has none. Raises if the file is damaged."""
        stored = fileio.read_versioned(self._history_file(host), FORMAT) or {}
        return {
            "report": stored.get("report"),
            "vendor": stored.get("vendor"),
            "holds": stored.get("holds"),
            "rates": stored.get("rates", {}),
        }

    def last_reports(self, hosts: Iterable[str]) -> dict[str, ReportEntry]:
        """Return the last report of those hosts that have a readable one."""
        reports = {}
        for host in hosts:
            with contextlib.suppress(Failure):
                report = self.history(host)["report"]
                if report:
                    reports[host] = report
        return reports

    def remember(self, host: str, history: NodeHistory) -> None:
        stored = {**history, "format": FORMAT}
        if history["holds"] is None:  # Format 1 says this by leaving the key out.
            del stored["holds"]
        fileio.write(self._history_file(host), json.dumps(stored, sort_keys=True) + "\n")

    def forget(self, host: str) -> None:
        self._history_file(host).unlink(missing_ok=True)
