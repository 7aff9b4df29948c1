"""Decides which nodes are to pull, probe and switch. handout.py turns that into the inputs of their tasks."""

from __future__ import annotations

import functools
from pathlib import Path

from ...module_utils._engines.known import engine_of
from ...module_utils._monitoring.settings import to_store
from ...module_utils._node.launcher import summarised
from ...module_utils._system.fileio import fingerprint
from ...module_utils._system.reference import parse_address
from ...module_utils._types import (
    Endpoint,
)
from .. import _payload
from .._ansible import logins
from .._ansible.progress import ProgressBoard
from .._planning import rollout, spreading
from .._planning.room import bytes_to_download
from .._state.node import Node
from .._state.run import ENVIRONMENTS, Run


def fingerprints(files: dict[str, str]) -> dict[str, str]:
    """Return what the survey finds of these files, once we have written them."""
    return summarised({path: fingerprint(text.strip()) for path, text in files.items()})


def has_files(node: Node, wanted: dict[str, str]) -> bool:
    return wanted.items() <= node.facts["files"].items()


def _has_pulled(node: Node, registry: Endpoint) -> bool:
    """Say whether the survey already showed that a pull would do nothing, which saves a remote execution."""
    reference = node.image.local_reference
    records = [image for image in node.facts["images"] if image["local_reference"] == reference and image["engine"] == node.engine]
    is_recorded = any("prefetched_as" not in image for image in records)
    address = parse_address(registry["address"], "The registry's address")
    trust_files = engine_of(node.engine).trust_files(address, registry.get("ca_cert"), logins.remembered(registry))
    return node.has_image(reference) and is_recorded and has_files(node, fingerprints(trust_files))


def progress_dir(run: Run, is_listed: bool = False) -> Path:
    return run.folder / ("progress-of-listed" if is_listed else "progress")


def order_pulls(run: Run, nodes: list[Node]) -> None:
    """Have these nodes pull their images, unless they hold them already. In check mode there may be nothing to pull from.

    The pull also brings the registry's CA and login, which a node needs even while it is held on an image from there.
    """
    for node in nodes:
        image = node.image
        is_from_registry = not run.has_site_registry and image.local_reference.startswith(f"{run.registry['address']}/")
        is_made_elsewhere = (image.on_node and not is_from_registry) or image.environment or image.name.startswith("/")
        is_to_be_had = bool(image.digest) and run.registry_answers and not is_made_elsewhere
        node.to_pull = is_to_be_had and not _has_pulled(node, run.registry)


def _downloads(versions: list[Node]) -> dict[str, int]:
    return {each.image.local_reference: 0 if each.uses_hub else bytes_to_download(each.facts, each.image.layers) for each in versions}


def pulling_hosts(run: Run) -> list[Node]:
    return [node for node in run.nodes.values() if any(each.ready and each.to_pull for each in node.with_others)]


def assign_replicas(run: Run) -> None:
    """Give the nodes that are about to pull their replicas."""
    hosts, serving = pulling_hosts(run), [host for host, replica in run.replicas.items() if replica.can_serve]
    downloading = [node for node in hosts if any(each.ready and each.to_pull and not each.uses_hub for each in node.with_others)]
    for host, chosen in spreading.choose_replicas({node.name: node.settings.replica for node in downloading}, serving).items():
        run.nodes[host].replicas = chosen


def expect_pulls(run: Run) -> None:
    """Let the lines of progress count the nodes that are about to pull."""
    hosts = pulling_hosts(run)
    alone = [node for node in hosts if node.ready and node.to_pull and not node.wave]
    ProgressBoard(progress_dir(run)).expect({node.name: _downloads([node]) for node in alone})
    listed = {node.name: _downloads(node.listed_pulls) for node in hosts if node.listed_pulls}
    ProgressBoard(progress_dir(run, is_listed=True)).expect(listed)


def order_probes(run: Run, nodes: list[Node]) -> None:
    for node in nodes:
        node.to_probe = not run.check_mode and node.settings.verify_level != "none"


@functools.cache
def _launcher_files(python: str) -> dict[str, str]:
    return fingerprints(_payload.launcher_files(python))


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
