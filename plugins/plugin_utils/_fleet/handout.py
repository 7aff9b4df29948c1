"""Each node's own part of the plan: the inputs of its next tasks. The lookup _orders hands it to those tasks."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypedDict

from ...module_utils._monitoring.settings import to_store
from ...module_utils._node.state import build_of
from ...module_utils._system.fileio import fingerprint
from ...module_utils._system.probing import GRACE
from ...module_utils._types import (
    Blob,
    Check,
    Deployment,
    DrainCount,
    Endpoint,
    Enrolment,
    Membership,
    RankPlace,
    Switch,
    VersionChanges,
    VersionProbe,
)
from .._planning import consequences
from .._planning.rates import ALLREDUCE
from .._state import lock_file
from .._state.history import file_name
from .._state.node import Node, Rank
from .._state.records import ReportEntry
from .._state.run import ENVIRONMENTS, HELD, Run
from .orders import progress_dir


class PullOrder(TypedDict):
    version: str
    engine: str
    name: str
    digest: str
    registry: Endpoint | None  # None for the site's own, whose credentials each node has in its settings
    replicas: list[Endpoint]
    reference: str
    layers: list[Blob] | None  # None leaves those that the node has recorded
    progress_dir: str
    job: str  # names the work on the node, where one task starts it and another follows it


class SharedProbeOptions(TypedDict):
    version: str  # the name of the one that speaks for the node
    burn_in: int
    load_neighbours: bool
    records: bool
    versions: dict[str, VersionProbe]  # the others


class ProbeOrder(TypedDict):
    """Options of the module image_verify."""

    first: VersionProbe | dict[str, None]  # of the version that speaks for the node; empty if that is not probed
    shared: SharedProbeOptions


class RankOrder(TypedDict):
    job: str
    deployment: Deployment
    place: RankPlace
    timeout: int
    wait: int  # seconds for all of it: the roll call, the test and the container


class ActOrder(TypedDict):
    check: Check
    settings: dict[str, Any]  # the fields of CheckSettings
    counted: DrainCount | None
    is_to_be_drained: bool


class Anyone(TypedDict):
    """Whether any host of the run has such an order."""

    pulls: bool
    switches: bool
    acts: bool  # or may
    fails: bool


class Orders(TypedDict):
    """None or False means that the task has nothing to do on this node."""

    pull: PullOrder | None
    listed_pulls: list[PullOrder]
    waves: list[int]  # the one that the node is in, if any
    starts_ahead: bool
    probe: ProbeOrder | None
    rank: RankOrder | None
    switch: VersionChanges | None
    enrolment: Enrolment | None  # for the switch, and for the profile
    profile: str | None
    act: ActOrder | None
    clean: bool
    result: ReportEntry | None
    failure: str | None  # the message with which the node fails at the end
    refused: bool  # whether it fails even if pytorch_fail_on_error is false
    anyone: Anyone


def _membership(run: Run, node: Node) -> Membership:
    """Return what the host is to record. Environments are in no lock file, so they leave its revision alone."""
    first = run.nodes[node.name]
    is_switching = any(each.to_switch for each in first.with_others) and run.scope != ENVIRONMENTS
    revision = lock_file.revision_of(run.lock) if is_switching else node.revision
    membership: Membership = {"cluster": run.cluster, "revision": revision, "host": node.name, "cards": node.cards}
    settings = to_store(first.settings)
    if settings:
        membership["settings"] = settings
    return membership


def _pull_order(run: Run, node: Node) -> PullOrder:
    host = run.nodes[node.name]
    return {
        "version": node.version,
        "engine": node.engine["name"],
        "name": node.image.name,
        "digest": node.image.digest,
        "registry": None if run.has_site_registry else run.registry,
        "replicas": [run.replicas[name].endpoint for name in host.replicas],
        "reference": node.image.local_reference,
        "layers": None if node.image.on_node else node.image.layers,
        "progress_dir": str(progress_dir(run, is_listed=node is not host or bool(host.wave))),
        "job": fingerprint(f"{run.folder} {node.name} {node.version}")[:16],
    }


def _devices_to_probe(node: Node) -> list[str]:
    """Return the devices, or none for all. A deployment may still have a card that has fallen sick, which is left alone."""
    if node.to_probe_again and ALLREDUCE not in node.to_probe_again:
        return node.to_probe_again
    sick = {card["pci_address"] for card in node.facts["accelerator"]["devices"] if not card["usable"]}
    units = node.deployment["spec"]["units"]
    well = [unit["device"] for unit in units if unit["pci_address"] not in sick]
    return well if len(well) < len(units) else []


def _version_probe(node: Node) -> VersionProbe:
    old = node.active["image"] if node.active and not node.to_probe_again else None
    is_replaced = old and build_of(old) != node.image.build and node.has_image(old["local_reference"])
    # A node that is rolling back has switched by the time of its probe, so there is nothing to compare with.
    compare_with = old["local_reference"] if old and is_replaced and not node.to_switch else None
    launcher = node.to_test_launcher and not node.to_probe_again
    return {"deployment": node.deployment, "devices": _devices_to_probe(node), "compare_with": compare_with, "launcher": launcher}


def _probe_order(node: Node) -> ProbeOrder | None:
    """Return one order for all of the host's versions, so that they cost one execution."""
    first = _version_probe(node) if node.ready and (node.to_probe or node.to_probe_again) else None
    others = {each.version: _version_probe(each) for each in node.others if each.ready and each.to_probe}
    if not first and not others:
        return None
    burn_in = 0 if node.to_probe_again else node.settings.burn_in
    shared: SharedProbeOptions = {
        "version": node.version,
        "burn_in": burn_in,
        "load_neighbours": bool(node.to_probe_again),
        "records": False,
        "versions": others,
    }
    return {"first": first or {}, "shared": shared}


def _switch_order(run: Run, node: Node) -> VersionChanges | None:
    switching = [each for each in node.with_others if each.ready and each.to_switch]
    if not switching and not node.to_retire:
        return None
    switches: dict[str, Switch] = {
        each.version: {"deployment": each.deployment, "rollback": each.goes_back, "hold": each.hold, "has_own_engine": each.has_own_engine}
        for each in switching
    }
    default = node.version if node.version in switches and node.takes_default else None
    return {"switches": switches, "default": default, "declared": None if run.scope == HELD else node.holdings.declared}


def _rank_order(node: Node, rank: Rank) -> RankOrder:
    wait = 3 * rank.timeout + 2 * GRACE
    return {"job": rank.job, "deployment": node.deployment, "place": rank.place, "timeout": rank.timeout, "wait": wait}


def _act_order(node: Node, check: Check) -> ActOrder:
    return {
        "check": check,
        "settings": to_store(node.settings),
        "counted": node.drains_before_it,
        "is_to_be_drained": consequences.is_to_be_drained(node),
    }


def orders_for(run: Run, host: str) -> Orders:
    orders: Orders = {
        "pull": None,
        "listed_pulls": [],
        "waves": [],
        "starts_ahead": False,
        "probe": None,
        "rank": None,
        "switch": None,
        "enrolment": None,
        "profile": None,
        "act": None,
        "clean": False,
        "result": run.entries.get(host),
        "failure": run.refusal["message"] if run.refusal else run.failures.get(host),
        "refused": run.refusal is not None,
        "anyone": {"pulls": False, "switches": False, "acts": False, "fails": False},
    }
    node = run.nodes.get(host)
    if node is None or run.refusal:
        return orders
    orders["clean"] = node.to_clean
    if node.to_act_on:
        orders["act"] = _act_order(node, node.to_act_on)
    if node.is_left_out:
        return orders
    if node.ready and node.to_pull and not node.wave:
        orders["pull"] = _pull_order(run, node)
    orders["listed_pulls"] = [_pull_order(run, each) for each in node.listed_pulls]
    orders["waves"], orders["starts_ahead"] = [node.wave] if node.wave else [], node.starts_ahead
    orders["probe"], orders["switch"], orders["profile"] = _probe_order(node), _switch_order(run, node), node.profile
    if node.ready and node.rank:
        orders["rank"] = _rank_order(node, node.rank)
    if orders["switch"] or node.profile:
        orders["enrolment"] = {"membership": _membership(run, node), "expected_mark": node.facts["standing"]["mark"]}
    return orders


def _path(folder: Path, host: str) -> Path:
    return folder / "orders" / file_name(host)


def hand_out(run: Run) -> None:
    """Write a file for each host, so that its tasks read only their own part."""
    (run.folder / "orders").mkdir(exist_ok=True)
    by_host = {host: orders_for(run, host) for host in run.hosts}
    anyone: Anyone = {
        "pulls": any(orders["pull"] for orders in by_host.values()),
        "switches": any(orders["switch"] for orders in by_host.values()),
        "acts": not run.refusal and any(map(consequences.may_act, run.nodes.values())),
        "fails": any(orders["failure"] is not None for orders in by_host.values()),
    }
    for host, orders in by_host.items():
        _path(run.folder, host).write_text(json.dumps({**orders, "anyone": anyone}))


def read(folder: Path, host: str) -> Orders:
    orders: Orders = json.loads(_path(folder, host).read_bytes())
    return orders
