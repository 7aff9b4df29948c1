"""Installs OS packages with apt or dnf.

Ansible's package modules would need gathered facts, Python bindings that a minimal host lacks,
and a remote execution on every run. This costs nothing once the program is there.
"""

from __future__ import annotations

import re

from .process import Outcome, run, which


def manager() -> str | None:
    """Return this host's package manager: apt-get, dnf or None."""
    return next((name for name in ("apt-get", "dnf") if which(name)), None)


def _call(*arguments: str) -> Outcome:
    name = manager()
    if not name:
        return Outcome(127, "", "this host has neither apt-get nor dnf")
    options = ["-o", "DPkg::Lock::Timeout=120", "--no-install-recommends"] if name == "apt-get" else []
    return run([name, "-y", "-q", *options, *arguments], 900, {"DEBIAN_FRONTEND": "noninteractive"})


def available(package: str, refresh: bool) -> bool:
    """Return whether the host's repositories offer a package. refresh allows downloading their lists first."""
    if manager() != "apt-get":
        options = [] if refresh else ["--cacheonly"]
        return _call("info", *options, package).ok
    if refresh:
        _call("update")
    return bool(re.search(r"Candidate: [0-9]", run(["apt-cache", "policy", package], 120).stdout))


def install(package: str) -> None:
    """Install a package. apt's lists are updated only if the first attempt fails."""
    outcome = _call("install", package)
    if not outcome.ok and manager() == "apt-get":
        _call("update")
        outcome = _call("install", package)
    outcome.require(f"Installing {package}", "package_failed")
