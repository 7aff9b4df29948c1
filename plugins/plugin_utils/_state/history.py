"""The state folder on the controller, and in it what is known of each node from earlier runs."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from ...module_utils._health import checks
from ...module_utils._health.findings import BURN_IN
from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure, category_of, errors, with_place_from_message
from ...module_utils._system import fileio
from ...module_utils._system.shapes import Shape
from ...module_utils._types import DeployedImage, Hold, HostHolds
from .records import NodeHistory, ReportEntry

FORMAT = 2
STATUSES = ("fail", "unreachable", "warn", "untested", "pass")  # worst first
OF_THE_PROBE = ("wrong_result", "device_hung", "device_crashed", "device_fault")
SHAPE = Shape(NodeHistory, null_is_absent=True)  # A device's optional keys come from the probe as they are.


def file_name(host: str) -> str:
    return f"{quote(host, safe='')}.json"


def _blank() -> NodeHistory:
    return {"report": None, "vendor": None, "holds": None, "rates": {}, "cards": [], "hold": None, "machine": None}


def _from_format_1(stored: NodeHistory) -> NodeHistory:
    report = stored["report"]
    if report:
        report["candidate_image"], report["versions"] = None, {}
        for each in (*report["problems"], *report["rejected_images"]):
            each["category"] = category_of(each["code"])
    return {**_blank(), **stored}


def _with_findings(history: NodeHistory) -> NodeHistory:
    """Migrate a report of release 1.1 or before. The faults that its probe found are still open, since nothing came after it."""
    report = history["report"]
    if not report or "findings" in report:
        return history
    for entry in (report, *report["versions"].values()):
        entry["problems"] = [with_place_from_message(each) for each in entry["problems"]]
        entry["rejected_images"] = [{**each, "device": None, "pci_address": None} for each in entry["rejected_images"]]
        tests = [entry["verify_level"] or "smoke", *(BURN_IN for device in entry["devices"] if "burn_in" in device)]
        faults = [each for each in errors(entry["problems"]) if each["category"] != "image" and each["code"] in OF_THE_PROBE]
        entry["findings"] = [checks.finding(each, tests, entry["checked_at"]) for each in faults]
    return {**history, "findings": report["findings"]}


def _completed(hold: Hold | None, entry: ReportEntry | None) -> Hold | None:
    image = entry["image"] if entry else None
    if not hold or not entry or not image or not entry["active_digest"]:
        return None
    stays_on: DeployedImage = {"name": image["name"], "digest": entry["active_digest"], "local_reference": image["local_reference"] or ""}
    return {**hold, "stays_on": {**stays_on, "recipe": entry["active_recipe"]} if entry["active_recipe"] else stays_on}


def offered(history: NodeHistory) -> HostHolds:
    """Return a node's holds. Those of release 1.1.0 named only the image to avoid, and the last report has the one to stay on."""
    report = history["report"]
    if "offered" in history or not report:
        return history.get("offered") or {"at": 0, "versions": {}}
    holds = {name: _completed(hold, report["versions"].get(name)) for name, hold in history.get("versions", {}).items()}
    return {"at": 0, "versions": holds if "version" in report else {UNNAMED: _completed(history["hold"], report), **holds}}


def _read(path: Path) -> NodeHistory | None:
    """Return the history in a file, which is blank if there is none. None if the file is damaged."""
    stored = fileio.read_replaceable(path, FORMAT)
    if stored is None:
        return None if os.path.lexists(path) else _blank()
    try:
        history = _with_findings(_from_format_1(stored) if stored["format"] == 1 else stored)
    except (KeyError, TypeError, AttributeError):
        return None
    is_sound = SHAPE.fits(history) and (history["report"] is None or history["report"]["status"] in STATUSES)
    return history if is_sound else None


@dataclass(frozen=True)
class StateFolder:
    """docs/reference/formats.md describes its files."""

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

    @property
    def environment_locks(self) -> Path:
        """The folder with a lock for each conda environment and venv."""
        return self.path / "environments"

    @property
    def environment_offers(self) -> Path:
        """The folder with the locks that bundles have offered."""
        return self.environment_locks / "imported"

    def _history_file(self, host: str) -> Path:
        return self.path / "nodes" / file_name(host)

    def knows(self, host: str) -> bool:
        return self._history_file(host).exists()

    def known_hosts(self) -> list[str]:
        return [unquote(path.stem) for path in self.path.glob("nodes/*.json")]

    def history(self, host: str) -> NodeHistory:
        """Return the node's history, which is blank if it has none or a damaged one. Raises if it is of a later format."""
        return _read(self._history_file(host)) or _blank()

    def set_aside_if_damaged(self, host: str) -> Path | None:
        """Rename a damaged history, so that a new one can start. Return its new name."""
        path = self._history_file(host)
        return None if _read(path) else path.rename(path.with_suffix(".damaged"))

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
        fileio.write_users_file(self._history_file(host), json.dumps({**history, "format": FORMAT}, sort_keys=True) + "\n")

    def forget(self, host: str) -> None:
        self._history_file(host).unlink(missing_ok=True)
