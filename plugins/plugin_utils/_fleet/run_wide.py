"""Checks the settings that apply to the whole run, which no host can judge by itself."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._problems import Failure
from ...module_utils._vendors.known import VENDORS
from .._settings.checks import known_keys
from .._settings.groups import DEFAULT, HELD
from .._state.host import Host
from .._state.run import Run
from .._state.version import Version
from .play import Play


def _is_ignored(name: str, node: Host, run: Run) -> bool:
    own = node.run_wide.get(name)
    if name == "registry":  # Each node pulls with its own copy of the credentials, so it cannot go without.
        return own != run.roster.run_wide.get(name)
    return own is not None and own != run.roster.run_wide.get(name)


def refuse_ignored_settings(run: Run, versions: list[Version], names: Sequence[str]) -> None:
    """Stop the nodes of these versions that have set one of these to another value than the run's first host has."""
    for node in dict.fromkeys(version.host for version in versions):
        for name in names:
            if _is_ignored(name, node, run):
                message = f"pytorch_{name} applies to the whole run, but has another value here than on {run.roster.hosts[0]}"
                node.stop(Failure("bad_setting", message, "Set it for all hosts, as in group_vars/all.yml.").problem)


def require_known_versions(play: Play, run: Run) -> None:
    """Refuse to update or roll back a version that no node of the cluster has. The nodes that lack it are left alone."""
    for name, words, noun in (("update", [*VENDORS, HELD, DEFAULT], "vendor or version"), ("rollback_versions", [DEFAULT], "version")):
        asked, versions = play.settings.value(name), set(run.declared)
        if not set(asked) <= {*words, *versions}:  # Only now, since it reads the variables of every node outside the run.
            for host in set(run.roster.members) - set(run.roster.hosts):
                versions.update(map(str, play.host_variable(host, "pytorch_versions") or ()))
        known_keys(name, asked, [*words, *sorted(versions)], noun)
