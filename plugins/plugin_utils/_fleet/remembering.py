"""Adds what a run has found to the nodes' histories."""

from __future__ import annotations

from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure, problem
from .._planning import damage, removal, trends, verdicts
from .._report import entries
from .._state.host import Host
from .._state.records import NodeHistory, ReportEntry
from .._state.run import ENVIRONMENTS, Run


def _remember_host(host: Host, history: NodeHistory) -> None:
    history["holds"], history["cards"], history["machine"] = removal.held_by(host), host.cards, host.facts["standing"]["machine"]
    history["findings"], history["hold"] = host.findings, host.holds.get(UNNAMED)
    history["versions"] = {name: host.holds.get(name) for name in host.declared}
    history["offered"] = {"at": host.holds_at, "versions": host.holds}
    history["pulled_again"] = damage.not_mended(host)
    if host.lead.active and (host.lead.switched or not host.is_clone):
        history["vendor"] = host.lead.active["vendor"]


def remember(run: Run, host: str, entry: ReportEntry | None) -> bool:
    """Update the node's history, and its last report if there is one. Return whether it has just begun to fail."""
    try:
        damaged, history = run.state.set_aside_if_damaged(host), run.state.history(host)
    except Failure:  # The run has reported that the file is of a later format, and it is not overwritten.
        return True
    if damaged:
        run.problems.append(problem("state_mended", f"The history of {host} was damaged, and starts again. The old one is {damaged}"))
    node, last = run.nodes.get(host), history["report"]
    if entry:
        earlier = history.pop("devices", []) or (last["devices"] if last else [])
        trends.carry_on(entry["devices"], earlier, entry["checked_at"])
        if earlier and not entry["devices"]:
            history["devices"] = earlier
        if node and last and run.scope == ENVIRONMENTS:  # The images keep their last results.
            kept = {name: each for name, each in last["versions"].items() if name in node.declared}
            entry["versions"] = {**kept, **entry["versions"]}
        history["report"], history["rates"] = entry, verdicts.remembered(entry, history["rates"])
    if node:
        _remember_host(node, history)
    run.state.remember(host, history)
    return entry is not None and entries.has_failed(entry) and not (last and entries.has_failed(last))
