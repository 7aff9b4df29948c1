"""Finds the replicas of the registry, and takes the results of their rounds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...module_utils._problems import Failure, problem
from ...module_utils._system.masking import quoted
from ...module_utils._types import Problem
from .._ansible.addresses import address_of, with_brackets
from .._report.text import names
from .._settings import inventory
from .._settings.groups import RegistrySettings
from .._settings.reading import Settings
from .._state.replica import FAILED, LACKING, NEEDS_PROGRAM, WHOLE, Replica, Visit
from .._state.run import Run
from .modules import ReplicaVisited
from .outcomes import failure_of
from .play import Play

# What a fill's source may be to blame for.
OF_THE_SOURCE = (
    "registry_unreachable", "registry_error", "registry_untrusted", "image_not_found", "blob_corrupt", "copy_failed", "timed_out",
    "registry_denied",
)  # fmt: skip


def _settings_of(play: Play, host: str) -> RegistrySettings:
    """Return the first registry's settings, with whatever the inventory sets otherwise for this host, and its own address."""

    def variable(name: str) -> Any:
        own = play.host_variable(host, name)
        if name == "pytorch_registry_address":
            return own if own != play.setting_variable(name) else None
        return play.setting_variable(name) if own is None else own

    try:
        given = Settings(variable).read(RegistrySettings)
    except Failure as failure:
        raise Failure.of({**failure.problem, "message": f"On the replica {host}: {failure}"}) from failure
    name = given.registry_address or address_of(host, play.hostvars, inventory.nodes(play.groups))
    return replace(given, registry_address=with_brackets(name))


def of_inventory(play: Play, run: Run) -> dict[str, Replica]:
    """Return the replicas. A second name for one of them, or for the first registry, is left out."""
    by_address: dict[str, Replica] = {}
    for host in inventory.replicas(play.groups, run.registry.is_sites):
        replica = Replica(host, _settings_of(play, host))
        if replica.address != run.registry.endpoint["address"]:
            by_address.setdefault(replica.address, replica)
    return {replica.host: replica for replica in by_address.values()}


def unknown_wishes(play: Play, run: Run) -> list[Problem]:
    """Warn of each pytorch_replica that names no replica. A host that was taken out of the group must not fail its rack."""
    known = inventory.replicas(play.groups, has_site_registry=True)
    askers: dict[str, list[str]] = {}
    for node in run.nodes.values():
        if node.settings.replica and node.settings.replica not in known:
            askers.setdefault(node.settings.replica, []).append(node.name)
    remedy = "Name a host of the group pytorch_registry_replicas as the inventory does, or leave pytorch_replica out."
    return [
        problem("setting_ignored", f"pytorch_replica is {quoted(wish)} on {names(hosts)}, and there is no such replica", remedy)
        for wish, hosts in askers.items()
    ]


def give_up(run: Run, replica: Replica, cause: Problem) -> None:
    replica.state = FAILED
    run.problems.append(problem("replica_failed", f"The replica {replica.host} is left out: {cause['message']}", cause["remedy"]))


def take_visit(run: Run, replica: Replica, outcome: ReplicaVisited) -> None:
    visit, replica.visit = replica.visit or Visit(), None
    failure = failure_of(outcome)
    if failure and visit.fill and failure["code"] in OF_THE_SOURCE and not replica.has_failed_to_fill:
        replica.has_failed_to_fill = True
        if visit.source:
            run.registry.replicas[visit.source].is_suspect = True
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
    for replica in run.registry.replicas.values():
        if replica.address in complaints:
            replica.is_suspect, replica.was_scrubbed = True, False
            hosts, cause = list(complaints[replica.address]), next(iter(complaints[replica.address].values()))
            message = f"The replica {replica.host} failed {names(hosts)}, which went on without it: {cause['message']}"
            run.problems.append(problem("replica_failed", message, replica.closed_port["remedy"] if replica.closed_port else None))
