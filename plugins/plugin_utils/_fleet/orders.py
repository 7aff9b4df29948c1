"""Decides which nodes are to pull, probe and switch. handout.py turns that into the inputs of their tasks."""

from __future__ import annotations

import functools
from pathlib import Path

from ...module_utils._engines.known import engine_of
from ...module_utils._monitoring.settings import to_store
from ...module_utils._system.fileio import fingerprint
from ...module_utils._system.reference import parse_address
from ...module_utils._types import (
    Endpoint,
)
from .. import _payload
from .._ansible.long_work import ProgressBoard
from .._planning import rollout
from .._state.node import Node
from .._state.run import ENVIRONMENTS, Run


def has_files(node: Node, files: dict[str, str]) -> bool:
    """Say whether the survey found that we have written exactly these files on the node."""
    return all(node.facts["files"].get(path) == fingerprint(text.strip()) for path, text in files.items())


def _has_pulled(node: Node, registry: Endpoint) -> bool:
    """Say whether the survey already showed that a pull would do nothing, which saves a remote execution."""
    reference = node.image.local_reference
    is_recorded = any(image["local_reference"] == reference and image["engine"] == node.engine for image in node.facts["images"])
    address = parse_address(registry["address"], "The registry's address")
    trust_files = engine_of(node.engine).trust_files(address, registry.get("ca_cert"))
    return node.has_image(reference) and is_recorded and has_files(node, trust_files)


def progress_dir(run: Run, is_of_others: bool = False) -> Path:
    return run.folder / ("progress-of-others" if is_of_others else "progress")


def order_pulls(run: Run, nodes: list[Node]) -> None:
    """Have these nodes pull their images, unless they hold them already. In check mode there may be nothing to pull from."""
    for node in nodes:
        image = node.image
        is_made_elsewhere = image.on_node or image.environment or image.name.startswith("/")
        is_to_be_had = bool(image.digest) and run.registry_answers and not is_made_elsewhere
        node.to_pull = is_to_be_had and not _has_pulled(node, run.registry)


def expect_pulls(run: Run) -> None:
    """Let the lines of progress count the nodes that are about to pull."""
    ProgressBoard(progress_dir(run)).expect([node.name for node in run.ready_nodes() if node.to_pull])
    with_others = [node.name for node in run.nodes.values() if any(each.ready and each.to_pull for each in node.others)]
    ProgressBoard(progress_dir(run, is_of_others=True)).expect(with_others)


def order_probes(run: Run, nodes: list[Node]) -> None:
    for node in nodes:
        node.to_probe = not run.check_mode and node.settings.verify_level != "none"


_launcher_files = functools.cache(_payload.launcher_files)


def lacks_enrolment(run: Run, node: Node) -> bool:
    """Say whether the node's own record of its cluster must be written, even if its deployment stays.

    A newer revision alone is no reason: a change for some nodes would then cost all the others an execution.
    """
    standing = node.facts["standing"]
    lacks_revision = not node.revision and bool(run.lock["revisions"]) and run.scope != ENVIRONMENTS
    membership = standing["membership"]
    recorded = membership and (standing["hold"], membership["cards"], membership.get("settings", {}))
    wanted = node.hold, node.cards, to_store(run.nodes[node.name].settings)
    return node.cluster != run.cluster or lacks_revision or standing["damaged"] or recorded != wanted


def changes_role(node: Node) -> bool:
    """Say whether a version is to become the default, or to come out of retirement."""
    is_retired = node.version in node.holdings.versions and node.holdings.versions[node.version].get("retired", False)
    return is_retired or (node.is_default and node.holdings.default != node.version)


def order_switches(run: Run, nodes: list[Node]) -> None:
    """Have these versions switch to their plans, unless the survey showed that this would do nothing."""
    for node in nodes:
        is_current = node.active == node.deployment and node.facts["named"] and has_files(node, _launcher_files(node.facts["python"]))
        is_for_pods = node.is_default and engine_of(node.engine).serves_pods
        node.to_switch = not is_current or changes_role(node) or lacks_enrolment(run, node) or is_for_pods
        node.takes_default = rollout.may_become_default(node)


def order_retirements(run: Run) -> None:
    for node in run.nodes.values():
        node.to_retire = bool(node.holdings.to_retire) and not node.is_left_out and node.facts["standing"]["is_root"]
