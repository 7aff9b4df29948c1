"""Writes the report folder."""

from __future__ import annotations

import json
from datetime import datetime, timezone
from pathlib import Path

from ...module_utils._system import fileio
from ...module_utils._system.numbers import Record
from . import entries, html, junit

FAILED_HOSTS = "failed-hosts.txt"


def write(folder: Path, nodes: dict[str, Record], shared: list[Record]) -> None:
    fileio.write(folder / "report.json", json.dumps({"format": entries.FORMAT, "nodes": nodes, "problems": shared}, indent=1) + "\n")
    fileio.write(folder / "report.html", html.render(nodes, shared, datetime.now(timezone.utc)))
    fileio.write(folder / "junit.xml", junit.render(nodes, shared))
    if failed := [host for host, node in nodes.items() if node["status"] in entries.FAILED]:
        fileio.write(folder / FAILED_HOSTS, "".join(f"{host}\n" for host in failed))
    else:  # To Ansible, an empty --limit file means every host.
        (folder / FAILED_HOSTS).unlink(missing_ok=True)
