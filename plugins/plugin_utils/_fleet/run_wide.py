"""Refuses a node's own value of a setting that applies to the whole run, in place of ignoring it."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._problems import Failure
from .._state.node import Node
from .._state.run import Run


def _is_ignored(name: str, node: Node, run: Run) -> bool:
    own = node.run_wide.get(name)
    if name == "registry":  # Each node pulls with its own copy of the credentials, so it cannot go without.
        return own != run.run_wide.get(name)
    return own is not None and own != run.run_wide.get(name)


def refuse_ignored_settings(run: Run, nodes: list[Node], names: Sequence[str]) -> None:
    """Stop the nodes that have set one of these to another value than the run's first host has."""
    for node in nodes:
        for name in names:
            if _is_ignored(name, node, run):
                message = f"pytorch_{name} applies to the whole run, but has another value here than on {run.hosts[0]}"
                run.nodes[node.name].stop_host(Failure("bad_setting", message, "Set it for all hosts, as in group_vars/all.yml.").problem)
