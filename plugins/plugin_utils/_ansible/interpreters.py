"""Finds a Python that is new enough for our modules, on a host where Ansible has chosen one that is not.

Only our own modules get it. Others, such as dnf on RHEL 8, need the system's Python and keep that.
"""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible import constants

from ...module_utils._problems import problem
from ...module_utils._system.numbers import dotted
from ...module_utils._types import Problem

OLDEST = (3, 9)
# Only root can write there. A Python in somebody's home must run neither as root nor behind pytorch-run.
CANDIDATES = " ".join(f"{folder}/python3{rest}" for folder in ("/usr/bin", "/usr/local/bin") for rest in ("", ".9", ".[1-9][0-9]"))
# Prints a line for the system, and one for each Python that starts. Python 2 understands it too.
SCRIPT = """
(. /etc/os-release; echo "SYSTEM $ID $ID_LIKE") 2>/dev/null
for python in {used} {candidates}; do
    "$python" -c 'import sys; print("PYTHON %d.%d %s" % (sys.version_info[:2] + (sys.argv[1],)))' "$python" 2>/dev/null
done
"""
# A word of the system's ID or ID_LIKE -> how to add a Python. Sources: the application streams of RHEL 8.8; Ubuntu 20.04's
# universe; SLES 15's Python 3 module.
INSTALL = {"rhel": "dnf install python3.11", "ubuntu": "apt-get install python3.9", "suse": "zypper install python311"}


@dataclass(frozen=True)
class Pythons:
    """What a host has."""

    used: str  # the one that Ansible chose
    versions: dict[str, tuple[int, ...]]  # of those that start
    system: list[str]

    @property
    def used_is_fit(self) -> bool:
        return self.versions.get(self.used, ()) >= OLDEST

    @property
    def newest(self) -> str | None:
        """The newest that is fit, by the name that has its version, since python3 may be pointed elsewhere."""
        fit = [path for path, version in self.versions.items() if version >= OLDEST]
        return max(fit, key=lambda path: (self.versions[path], not path.endswith("python3")), default=None)

    def lack(self) -> Problem:
        """Say that the used one will not do, and how to add one."""
        version = self.versions.get(self.used)
        state = f"is Python {dotted(version)}" if version else "does not start"
        message = f"Torchyard needs Python {dotted(OLDEST)} or later, and {self.used} {state}"
        command = next((command for word, command in INSTALL.items() if word in self.system), None)
        remedy = f"Run '{command}' there, and Torchyard finds it by itself. Or name one in ansible_python_interpreter."
        return problem("python_missing", message, remedy if command else None)


def listing_command(used: str) -> str:
    return SCRIPT.format(used=shlex.quote(used), candidates=CANDIDATES)


def parse_listing(used: str, output: str) -> Pythons:
    """Read what listing_command printed, among whatever the host's login prints."""
    found = re.findall(r"PYTHON ([0-9])\.([0-9]{1,2}) ([^\r\n]+)", output)
    system = re.search(r"SYSTEM (.*)", output)
    return Pythons(used, {path: (int(major), int(minor)) for major, minor, path in found}, system[1].split() if system else [])


def _note(host: str) -> Path:
    """Return a file that lasts as long as this ansible-playbook. A fact would go to the wrong host from a delegated task."""
    return Path(constants.DEFAULT_LOCAL_TMP, f"torchyard-python-{quote(host, safe='')}")


def remember(host: str, python: str) -> None:
    _note(host).write_text(python, encoding="utf-8")


def remembered(host: str) -> str | None:
    return _note(host).read_text(encoding="utf-8") if _note(host).exists() else None


def with_python(task_vars: dict[str, Any], delegate: str | None, python: str | None) -> dict[str, Any]:
    """Return a task's variables with this Python for the host on which it runs. With None they stay as they are."""
    if not python:
        return task_vars
    if not delegate:
        return {**task_vars, "ansible_python_interpreter": python}
    delegated = task_vars["ansible_delegated_vars"]
    return {**task_vars, "ansible_delegated_vars": {**delegated, delegate: {**delegated[delegate], "ansible_python_interpreter": python}}}
