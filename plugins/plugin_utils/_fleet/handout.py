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
from .._state.host import Host, Rank
from .._state.records import ReportEntry
from .._state.run import ENVIRONMENTS, HELD, Run
from .._state.version import Version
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
    again: bool  # whether the node's copy is to be replaced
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


class CleanOrder(TypedDict):
    declared: list[str]  # the versions that the node is to have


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
    clean: CleanOrder | None
    result: ReportEntry | None
    failure: str | None  # the message with which the node fails at the end
    refused: bool  # whether it fails even if pytorch_fail_on_error is false
    anyone: Anyone


def _enrolment(run: Run, host: Host) -> Enrolment:
    """Return what the host is to record. Environments are in no lock file, so they leave its revision alone."""
    standing, settings = host.facts["standing"], to_store(host.lead.settings)
    is_switching = any(each.to_switch for each in host.versions) and run.scope != ENVIRONMENTS
    revision = lock_file.revision_of(run.lock) if is_switching else host.revision
    membership: Membership = {"cluster": run.cluster, "revision": revision, "host": host.name, "cards": host.cards}
    membership["hardware"] = standing["hardware"]
    if settings:
        membership["settings"] = settings
    return {"membership": membership, "expected_mark": standing["mark"], "is_clone": host.is_clone}


def _pull_order(run: Run, version: Version) -> PullOrder:
    host, image = version.host, version.image
    return {
        "version": version.name,
        "engine": version.engine["name"],
        "name": image.name,
        "digest": image.digest,
        "registry": None if run.has_site_registry else run.registry,
        "replicas": [run.replicas[name].endpoint for name in host.replicas],
        "reference": image.local_reference,
        "layers": None if image.on_node else image.layers,
        "again": version.has_suspect_copy,
        "progress_dir": str(progress_dir(run, is_listed=version is not host.lead or bool(host.wave))),
        "job": fingerprint(f"{run.folder} {host.name} {version.name} {version.has_suspect_copy}")[:16],
    }


def _devices_to_probe(version: Version, again: list[str]) -> list[str]:
    """Return the devices, or none for all. A deployment may still have a card that has fallen sick, which is left alone."""
    if again and ALLREDUCE not in again:
        return again
    sick = {card["pci_address"] for card in version.facts["accelerator"]["devices"] if not card["usable"]}
    units = version.deployment["spec"]["units"]
    well = [unit["device"] for unit in units if unit["pci_address"] not in sick]
    return well if len(well) < len(units) else []


def _version_probe(version: Version, again: list[str]) -> VersionProbe:
    """again are the subjects of a second measurement."""
    old = version.started_with["image"] if version.started_with and not again else None
    is_replaced = old and build_of(old) != version.image.build and version.has_image(old["local_reference"])
    # A node that is rolling back has switched by the time of its probe, so there is nothing to compare with.
    compare_with = old["local_reference"] if old and is_replaced and not version.goes_back else None
    return {
        "deployment": version.deployment,
        "devices": _devices_to_probe(version, again),
        "compare_with": compare_with,
        "launcher": version.to_test_launcher and not again,
    }


def _probe_order(host: Host) -> ProbeOrder | None:
    """Return one order for all of the host's versions, so that they cost one execution."""
    lead, again = host.lead, host.to_probe_again
    first = _version_probe(lead, again) if lead.ready and (lead.to_probe or again) else None
    others = {each.name: _version_probe(each, []) for each in host.others if each.ready and each.to_probe}
    if not first and not others:
        return None
    shared: SharedProbeOptions = {
        "version": lead.name,
        "burn_in": 0 if again else host.settings.burn_in,
        "load_neighbours": bool(again),
        "records": False,
        "versions": others,
    }
    return {"first": first or {}, "shared": shared}


def _switch(version: Version) -> Switch:
    return {
        "deployment": version.deployment,
        "continues": version.continues,
        "rollback": version.goes_back,
        "hold": version.hold,
        "has_own_engine": version.has_own_engine,
    }


def _switch_order(run: Run, host: Host) -> VersionChanges | None:
    if not host.switching and not host.to_retire:
        return None
    switches = {version.name: _switch(version) for version in host.switching}
    staying = [*switches, *(name for name, each in host.held.items() if not each.get("retired") and name not in host.to_retire)]
    return {
        "switches": switches,
        "default": host.lead.name if host.lead.name in switches and host.lead.takes_default else None,
        "declared": None if run.scope == HELD else staying,
    }


def _rank_order(node: Host, rank: Rank) -> RankOrder:
    wait = 3 * rank.timeout + 2 * GRACE
    return {"job": rank.job, "deployment": node.lead.deployment, "place": rank.place, "timeout": rank.timeout, "wait": wait}


def _act_order(node: Host, check: Check) -> ActOrder:
    return {
        "check": check,
        "settings": to_store(node.lead.settings),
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
        "clean": None,
        "result": run.entries.get(host),
        "failure": run.refusal["message"] if run.refusal else run.failures.get(host),
        "refused": run.refusal is not None,
        "anyone": {"pulls": False, "switches": False, "acts": False, "fails": False},
    }
    node = run.nodes.get(host)
    if node is None or run.refusal:
        return orders
    if node.to_clean:
        orders["clean"] = {"declared": list(node.declared)}
    if node.to_act_on:
        orders["act"] = _act_order(node, node.to_act_on)
    if node.is_left_out:
        return orders
    if node.lead.ready and node.lead.to_pull and not node.wave:
        orders["pull"] = _pull_order(run, node.lead)
    orders["listed_pulls"] = [_pull_order(run, each) for each in node.listed_pulls]
    orders["waves"], orders["starts_ahead"] = [node.wave] if node.wave else [], node.starts_ahead
    orders["probe"], orders["switch"], orders["profile"] = _probe_order(node), _switch_order(run, node), node.profile
    if node.lead.ready and node.rank:
        orders["rank"] = _rank_order(node, node.rank)
    if orders["switch"] or node.profile:
        orders["enrolment"] = _enrolment(run, node)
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
