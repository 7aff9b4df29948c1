"""Each node's own part of the plan: the inputs of its next tasks. The lookup _orders hands it to those tasks."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import TypedDict

from ...module_utils._engines.known import engine_of
from ...module_utils._monitoring.findings import is_sick
from ...module_utils._monitoring.settings import to_store
from ...module_utils._node.state import build_of
from ...module_utils._system.fileio import fingerprint
from ...module_utils._system.probing import GRACE
from ...module_utils._system.reference import parse_address
from ...module_utils._types import Blob, Check, Deployment, DrainCount, Endpoint, Enrolment, Membership, RankPlace
from .. import _payload
from .._ansible.long_work import ProgressBoard
from .._planning.rates import ALLREDUCE
from .._state import lock_file
from .._state.history import file_name
from .._state.node import Node, Rank
from .._state.records import ReportEntry
from .._state.run import Run


class PullOrder(TypedDict):
    name: str
    digest: str
    registry: Endpoint | None  # None for the site's own, whose credentials each node has in its settings
    reference: str
    layers: list[Blob]
    progress_dir: str


class ProbeOrder(TypedDict):
    deployment: Deployment
    devices: list[str]  # empty for all
    burn_in: int
    load_neighbours: bool
    compare_with: str | None  # the image that it replaces
    launcher: bool  # whether it is active, so that pytorch-run is tested too


class RankOrder(TypedDict):
    job: str
    deployment: Deployment
    place: RankPlace
    timeout: int
    wait: int  # seconds for all of it: the roll call, the test and the container


class ActOrder(TypedDict):
    check: Check
    metrics_dir: str
    drain: bool
    drain_limit: float
    counted: DrainCount | None
    node_label: str
    is_to_be_drained: bool


class Orders(TypedDict):
    """None or False means that the task has nothing to do on this node."""

    pull: PullOrder | None
    probe: ProbeOrder | None
    rank: RankOrder | None
    switch_to: Deployment | None
    goes_back: bool
    enrolment: Enrolment | None  # for the switch, and for the profile
    profile: str | None
    act: ActOrder | None
    clean: bool
    result: ReportEntry | None
    failure: str | None  # the message with which the node fails at the end
    refused: bool  # whether it fails even if pytorch_fail_on_error is false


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


def _progress_dir(run: Run) -> Path:
    return run.folder / "progress"


def order_pulls(run: Run, nodes: list[Node]) -> None:
    """Have these nodes pull their images, unless they hold them already. In check mode there may be nothing to pull from."""
    for node in nodes:
        is_to_be_had = bool(node.image.digest) and run.registry_answers and not node.image.on_node
        node.to_pull = is_to_be_had and not _has_pulled(node, run.registry)


def expect_pulls(run: Run) -> None:
    """Let the lines of progress count the nodes that are about to pull."""
    ProgressBoard(_progress_dir(run)).expect([node.name for node in run.ready_nodes() if node.to_pull])


def order_probes(run: Run, nodes: list[Node]) -> None:
    for node in nodes:
        node.to_probe = not run.check_mode and node.settings.verify_level != "none"


_launcher_files = functools.cache(_payload.launcher_files)


def lacks_enrolment(run: Run, node: Node) -> bool:
    """Say whether the node's own record of its cluster must be written, even if its deployment stays.

    A newer revision alone is no reason: a change for some nodes would then cost all the others an execution.
    """
    standing = node.facts["standing"]
    lacks_revision = not node.revision and bool(run.lock["revisions"])
    membership = standing["membership"]
    recorded = membership and (standing["hold"], membership["cards"], membership.get("settings", {}))
    return (
        node.cluster != run.cluster or lacks_revision or standing["damaged"] or recorded != (node.hold, node.cards, to_store(node.settings))
    )


def _enrolment(run: Run, node: Node) -> Enrolment:
    revision = lock_file.revision_of(run.lock) if node.to_switch else None
    membership: Membership = {"cluster": run.cluster, "revision": revision, "host": node.name, "cards": node.cards}
    settings = to_store(node.settings)
    if settings:
        membership["settings"] = settings
    return {"membership": membership, "hold": node.hold, "expected_mark": node.facts["standing"]["mark"]}


def order_switches(run: Run, nodes: list[Node]) -> None:
    """Have these nodes switch to their plans, unless the survey showed that this would do nothing."""
    for node in nodes:
        is_current = node.active == node.deployment and node.facts["named"] and has_files(node, _launcher_files(node.facts["python"]))
        node.to_switch = not is_current or lacks_enrolment(run, node) or engine_of(node.engine).serves_pods


def _pull_order(run: Run, node: Node) -> PullOrder:
    return {
        "name": node.image.name,
        "digest": node.image.digest,
        "registry": None if run.has_site_registry else run.registry,
        "reference": node.image.local_reference,
        "layers": node.image.layers,
        "progress_dir": str(_progress_dir(run)),
    }


def _devices_to_probe(node: Node) -> list[str]:
    """Return the devices, or none for all. A deployment may still have a card that has fallen sick, which is left alone."""
    if node.to_probe_again and ALLREDUCE not in node.to_probe_again:
        return node.to_probe_again
    sick = {card["pci_address"] for card in node.facts["accelerator"]["devices"] if not card["usable"]}
    units = node.deployment["spec"]["units"]
    well = [unit["device"] for unit in units if unit["pci_address"] not in sick]
    return well if len(well) < len(units) else []


def _probe_order(node: Node) -> ProbeOrder:
    old = node.active["image"] if node.active and not node.to_probe_again else None
    is_replaced = old and build_of(old) != node.image.build and node.has_image(old["local_reference"])
    # A node that is rolling back has switched by the time of its probe, so there is nothing to compare with.
    compare_with = old["local_reference"] if old and is_replaced and not node.to_switch else None
    launcher = node.to_test_launcher and not node.to_probe_again
    return {
        "deployment": node.deployment,
        "devices": _devices_to_probe(node),
        "burn_in": 0 if node.to_probe_again else node.settings.burn_in,
        "load_neighbours": bool(node.to_probe_again),
        "compare_with": compare_with,
        "launcher": launcher,
    }


def _rank_order(node: Node, rank: Rank) -> RankOrder:
    wait = 3 * rank.timeout + 2 * GRACE
    return {"job": rank.job, "deployment": node.deployment, "place": rank.place, "timeout": rank.timeout, "wait": wait}


def _act_order(node: Node, check: Check) -> ActOrder:
    settings = node.settings
    return {
        "check": check,
        "metrics_dir": settings.metrics_dir,
        "drain": settings.drain,
        "drain_limit": settings.drain_limit,
        "counted": node.drains_before_it,
        "node_label": settings.node_label,
        "is_to_be_drained": settings.drain and is_sick(check),
    }


def orders_for(run: Run, host: str) -> Orders:
    orders: Orders = {
        "pull": None,
        "probe": None,
        "rank": None,
        "switch_to": None,
        "goes_back": False,
        "enrolment": None,
        "profile": None,
        "act": None,
        "clean": False,
        "result": run.entries.get(host),
        "failure": run.refusal["message"] if run.refusal else run.failures.get(host),
        "refused": run.refusal is not None,
    }
    node = run.nodes.get(host)
    if node is None or run.refusal:
        return orders
    orders["clean"] = node.to_clean
    if node.to_act_on:
        orders["act"] = _act_order(node, node.to_act_on)
    if not node.ready:
        return orders
    if node.to_pull:
        orders["pull"] = _pull_order(run, node)
    if node.to_probe or node.to_probe_again:
        orders["probe"] = _probe_order(node)
    if node.rank:
        orders["rank"] = _rank_order(node, node.rank)
    if node.to_switch:
        orders["switch_to"], orders["goes_back"] = node.deployment, node.goes_back
    if node.to_switch or node.profile:
        orders["enrolment"] = _enrolment(run, node)
    orders["profile"] = node.profile
    return orders


def _path(folder: Path, host: str) -> Path:
    return folder / "orders" / file_name(host)


def hand_out(run: Run) -> None:
    """Write a file for each host, so that its tasks read only their own part."""
    (run.folder / "orders").mkdir(exist_ok=True)
    for host in run.hosts:
        _path(run.folder, host).write_text(json.dumps(orders_for(run, host)))


def read(folder: Path, host: str) -> Orders:
    orders: Orders = json.loads(_path(folder, host).read_bytes())
    return orders
