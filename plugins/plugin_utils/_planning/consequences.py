"""Turns what a run has found on a node into the check on which that node acts. All pure."""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._monitoring import findings
from ...module_utils._problems import ERROR
from ...module_utils._system.probing import COMPUTED
from ...module_utils._types import Check, Finding, Problem
from .._state.node import Node
from .._state.records import ReportEntry


def wants_action(node: Node) -> bool:
    return node.settings.drain or bool(node.settings.metrics_dir or node.settings.node_label)


def steps(nodes: Iterable[Node]) -> list[str]:
    """Return the step that acts, if any node wants it. Other runs are spared its tasks."""
    return ["act"] if any(map(wants_action, nodes)) else []


def proven_images(nodes: Iterable[Node]) -> set[str]:
    """Return the builds in which some device has just computed correctly."""
    return {node.image.build for node in nodes if node.result and any(device["status"] in COMPUTED for device in node.result["devices"])}


def _finding(node: Node, found: Problem, proven: set[str]) -> Finding:
    if found["category"] != "hardware":
        return findings.finding(found, findings.RUN)
    if found in node.plan.problems:
        return findings.finding(found, findings.HEALTH)
    if node.result and found in node.result["problems"]:
        of_probe = findings.of_probe(found, node.result["level"], burned_in=node.settings.burn_in > 0)
        # A node's first image may itself be to blame, unless it works elsewhere. A later one is compared with the old.
        is_first_and_unproven = node.started_with is None and node.image.build not in proven
        return {**of_probe, "drains": of_probe["drains"] and not is_first_and_unproven}
    if found["severity"] != ERROR and not found["code"].startswith("slow_"):  # It differs from the nodes like it.
        return findings.finding(found, findings.RUN)
    # What fails across nodes is told to all of them, though one may be to blame. Only the pairs single one out.
    return {**findings.finding(found, findings.NETWORK), "drains": found["code"] == "slow_link" and found["severity"] == ERROR}


def check_of(node: Node, entry: ReportEntry, proven: set[str]) -> Check:
    tests = [findings.HEALTH, findings.RUN]
    if node.result:
        tests += findings.probe_tests(entry["devices"], node.result["level"])
    if node.network:
        tests.append(findings.NETWORK)
    check: Check = {"tests": tests, "findings": [_finding(node, each, proven) for each in entry["problems"]], "devices": entry["devices"]}
    if node.result and node.plan.image:
        check["digest"] = node.image.digest
    return check


def count_drains(nodes: Iterable[Node], drained_before: set[str], total: int) -> None:
    """Tell each node that is to be drained how many others will be by its turn. A kubelet may not ask that of Kubernetes.

    drained_before are the hosts whose last report had a drain of ours.
    """
    drained = set(drained_before)
    for node in nodes:
        if node.settings.drain and node.to_act_on and findings.is_sick(node.to_act_on):
            node.drains_before_it = {"drained": len(drained - {node.name}), "total": total}
            drained.add(node.name)
