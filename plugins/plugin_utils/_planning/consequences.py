"""Turns what a run has found on a node into the check that brings its open findings up to date. All pure."""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._health import findings
from ...module_utils._health.checks import Checking, is_lasting
from ...module_utils._node.state import offered_builds
from ...module_utils._problems import without_ignored
from ...module_utils._types import Check
from .._state.host import Host
from .._state.records import ReportEntry
from .._state.version import Version
from .damage import has_computed
from .plans import assess


def _always_acts(node: Host) -> bool:
    return node.settings.drain or bool(node.settings.metrics_dir or node.settings.node_label)


def may_act(node: Host) -> bool:
    """Tell cheaply whether a node may have anything to act on. A healthy fleet is spared that step."""
    of_probes = [each for version in node.versions if version.result for each in version.result["problems"]]
    problems = [*node.facts["accelerator"]["problems"], *node.lead.plan.problems, *node.lead.problems, *of_probes]
    return _always_acts(node) or bool(node.findings) or any(map(is_lasting, problems))


def proven_images(versions: Iterable[Version]) -> set[str]:
    """Return the builds in which some device has just computed correctly."""
    return {each.image.build for each in versions if has_computed(each)}


def _add_probes(checking: Checking, node: Host, proven: set[str]) -> None:
    for version in node.versions:
        if not version.result:
            continue
        # An image that works nowhere may itself be to blame, unless it is the default that users had. A new one is compared with that.
        may_drain = version.image.build in proven or (version is node.lead and version.started_with is not None)
        checking.add_probe(
            version.result["devices"],
            without_ignored(version.result["problems"], version.settings.ignore_checks),
            version.image.build,
            version.result["level"],
            burned_in=version is node.lead and node.settings.burn_in > 0,
            allreduce_failed=version.result["allreduce_failed"],
            may_drain=may_drain,
        )
    if node.lead.result:
        checking.passed_everywhere(findings.RUN)
        checking.check["digest"] = node.lead.image.digest


def check_of(node: Host, entry: ReportEntry, proven: set[str]) -> Check:
    """entry has only what this run has found."""
    planned = [version.image.build for version in node.versions if version.plan.image]
    checking = Checking(entry["devices"], [*offered_builds(node.held), *planned])
    _vendor, of_health = assess(node, node.lead.settings)
    checking.add_health(node.facts["accelerator"], of_health)
    for each in node.lead.plan.problems:
        if each["category"] == "hardware" and each not in of_health:  # such as a device file that is absent
            checking.found(each, [findings.SMOKE])
    _add_probes(checking, node, proven)
    if node.network:
        checking.passed_everywhere(findings.NETWORK)
    for each in filter(is_lasting, node.found_across_nodes):
        # What fails across nodes is told to all of them, though one may be to blame. Only the pairs single one out.
        checking.found(each, [findings.NETWORK], may_drain=each["code"] == "slow_link")
    checking.remark(*(each for version in (entry, *entry["versions"].values()) for each in version["problems"]))
    return {**checking.check, "known": node.findings}


def settle(node: Host, entry: ReportEntry, proven: set[str]) -> None:
    """Bring the node's findings up to date, and have it act if its own list differs or its settings ask for that."""
    check = check_of(node, entry, proven)
    node.findings = findings.after(node.findings, check, node.lead.settings)
    theirs, ours = (
        {findings.key_of(each): (each["tests"], each["drains"], each["image"]) for each in listed}
        for listed in (node.facts["findings"], node.findings)
    )
    must_be_told = ours != theirs and not node.is_left_out
    if (must_be_told or _always_acts(node)) and node.facts["standing"]["is_root"] and entry["status"] != "unreachable":
        node.to_act_on = check


def is_to_be_drained(node: Host) -> bool:
    counting = findings.in_force(node.findings, node.to_act_on["devices"], node.lead.settings) if node.to_act_on else []
    return node.settings.drain and any(each["drains"] for each in counting)


def count_drains(nodes: Iterable[Host], drained_before: set[str], total: int) -> None:
    """Tell each node that is to be drained how many others will be by its turn. A kubelet may not ask that of Kubernetes.

    drained_before are the hosts whose last report had a drain of ours.
    """
    drained = set(drained_before)
    for node in nodes:
        if is_to_be_drained(node):
            node.drains_before_it = {"drained": len(drained - {node.name}), "total": total}
            drained.add(node.name)
