"""Finds the replicas of the registry, writes their orders for a round, and takes their results."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from ...module_utils._problems import Failure, problem
from ...module_utils._registry.serving import ReaderEndpoint
from ...module_utils._system.masking import quoted
from ...module_utils._types import Endpoint, MirrorImage, Problem
from .._ansible.addresses import address_of, with_brackets
from .._report.text import names
from .._settings import inventory
from .._settings.groups import RegistrySettings
from .._settings.reading import Settings
from .._state.history import file_name
from .._state.plan import PlannedImage
from .._state.replica import FAILED, LACKING, NEEDS_PROGRAM, WHOLE, Replica, Visit
from .._state.run import Run
from . import results
from .results import WithWarnings
from .step import FleetAction

# What a fill's source may be to blame for.
OF_THE_SOURCE = (
    "registry_unreachable", "registry_error", "registry_untrusted", "image_not_found", "blob_corrupt", "copy_failed", "timed_out",
)  # fmt: skip


class VisitOutcome(WithWarnings, total=False):
    """What the module _replica returns. These keys are there unless it failed."""

    registry: ReaderEndpoint | None
    platform: str
    is_whole: bool
    damaged: list[str]


class VisitOrder(TypedDict):
    """The options of the module _replica that a fleet step decides."""

    job: str
    address: str
    port: int
    push_port: int
    storage: str
    open_firewall: bool
    anonymous: bool
    image: str
    image_digest: str | None
    cluster: str
    resolved: list[MirrorImage]
    source: Endpoint | None  # None for the site's own registry, whose login is in the settings alone
    source_is_replica: bool
    fill: bool
    scrub: bool


def _settings_of(action: FleetAction, host: str) -> RegistrySettings:
    """Return the first registry's settings, with whatever the inventory sets otherwise for this host, and its own address."""

    def variable(name: str) -> Any:
        own = action.host_variable(host, name)
        if name == "pytorch_registry_address":
            return own if own != action.setting_variable(name) else None
        return action.setting_variable(name) if own is None else own

    try:
        given = Settings(variable).read(RegistrySettings)
    except Failure as failure:
        raise Failure.of({**failure.problem, "message": f"On the replica {host}: {failure}"}) from failure
    name = given.registry_address or address_of(host, action.variables["hostvars"], inventory.nodes(action.groups))
    return replace(given, registry_address=with_brackets(name))


def of_inventory(action: FleetAction, run: Run) -> dict[str, Replica]:
    """Return the replicas. A second name for one of them, or for the first registry, is left out."""
    by_address: dict[str, Replica] = {}
    for host in inventory.replicas(action.groups, run.has_site_registry):
        replica = Replica(host, _settings_of(action, host))
        if replica.address != run.registry["address"]:
            by_address.setdefault(replica.address, replica)
    return {replica.host: replica for replica in by_address.values()}


def unknown_wishes(action: FleetAction, run: Run) -> list[Problem]:
    """Warn of each pytorch_replica that names no replica. A host that was taken out of the group must not fail its rack."""
    known = inventory.replicas(action.groups, has_site_registry=True)
    askers: dict[str, list[str]] = {}
    for node in run.nodes.values():
        if node.settings.replica and node.settings.replica not in known:
            askers.setdefault(node.settings.replica, []).append(node.name)
    remedy = "Name a host of the group pytorch_registry_replicas as the inventory does, or leave pytorch_replica out."
    return [
        problem("setting_ignored", f"pytorch_replica is {quoted(wish)} on {names(hosts)}, and there is no such replica", remedy)
        for wish, hosts in askers.items()
    ]


def images_for(run: Run) -> list[PlannedImage]:
    """Return what the replicas must hold. An image that only the hub's builder reads is not among them."""
    pulled = {version.image.digest for version in run.ready_versions() if not version.uses_hub}
    return [image for image in run.images if image.digest and (image.digest in pulled or not run.nodes)]


def _order_path(folder: Path, host: str) -> Path:
    return folder / "replicas" / file_name(host)


def write_order(run: Run, replica: Replica, visit: Visit, job: str) -> None:
    first_registry = None if run.has_site_registry else run.registry
    order: VisitOrder = {
        "job": job,
        "address": replica.settings.registry_address,
        "port": replica.settings.registry_port,
        "push_port": replica.settings.registry_push_port,
        "storage": replica.settings.registry_storage,
        "open_firewall": replica.settings.registry_open_firewall,
        "anonymous": replica.settings.registry_anonymous,
        "image": replica.settings.registry_image,
        "image_digest": run.program_digests.get(replica.platform),
        "cluster": run.cluster,
        "resolved": [image.for_mirror() for image in images_for(run)],
        "source": run.replicas[visit.source].endpoint if visit.source else first_registry,
        "source_is_replica": bool(visit.source),
        "fill": visit.fill,
        "scrub": visit.scrub,
    }
    replica.visit = visit
    (run.folder / "replicas").mkdir(exist_ok=True)
    _order_path(run.folder, replica.host).write_text(json.dumps(order), encoding="utf-8")


def read_order(folder: Path, host: str) -> VisitOrder:
    order: VisitOrder = json.loads(_order_path(folder, host).read_bytes())
    return order


def give_up(run: Run, replica: Replica, cause: Problem) -> None:
    replica.state = FAILED
    run.problems.append(problem("replica_failed", f"The replica {replica.host} is left out: {cause['message']}", cause["remedy"]))


def take_visit(run: Run, replica: Replica, outcome: VisitOutcome) -> None:
    visit, replica.visit = replica.visit or Visit(), None
    failure = results.failure_of(outcome)
    if failure and visit.fill and failure["code"] in OF_THE_SOURCE and not replica.has_failed_to_fill:
        replica.has_failed_to_fill = True
        if visit.source:
            run.replicas[visit.source].is_suspect = True
    elif failure:
        give_up(run, replica, failure)
    elif outcome["registry"] is None:
        replica.state, replica.platform = NEEDS_PROGRAM, outcome["platform"]
    else:
        replica.state, replica.ca_cert = WHOLE if outcome["is_whole"] else LACKING, outcome["registry"]["ca_cert"]
        replica.closed_port = next((each for each in outcome["problems"] if each["code"] == "port_closed"), None)
        if visit.scrub:
            replica.is_suspect, replica.was_scrubbed = False, True
        if outcome["damaged"] and not run.check_mode:
            message = f"The replica {replica.host} had damaged files, which are copied again: {', '.join(outcome['damaged'])}"
            run.problems.append(problem("replica_failed", message, "Check its disk."))


def take_complaints(run: Run) -> None:
    """Suspect each replica that nodes have asked in vain, and warn of it. The nodes themselves are sound."""
    complaints: dict[str, dict[str, Problem]] = {}
    for version in run.versions():
        for failed in version.failed_replicas:
            complaints.setdefault(failed["address"], {})[version.host.name] = failed["problem"]
        version.failed_replicas = []
    for replica in run.replicas.values():
        if replica.address in complaints:
            replica.is_suspect, replica.was_scrubbed = True, False
            hosts, cause = list(complaints[replica.address]), next(iter(complaints[replica.address].values()))
            message = f"The replica {replica.host} failed {names(hosts)}, which went on without it: {cause['message']}"
            run.problems.append(problem("replica_failed", message, replica.closed_port["remedy"] if replica.closed_port else None))
