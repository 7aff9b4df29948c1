"""The options with which each host executes its next modules, as far as the run decides them."""

from __future__ import annotations

from typing import Any

from ...module_utils._monitoring.settings import to_store
from ...module_utils._node.state import build_of
from ...module_utils._system.probing import GRACE
from ...module_utils._types import Enrolment, Membership, Switch, VersionChanges, VersionProbe
from .._planning.rates import ALLREDUCE
from .._state import lock_file
from .._state.host import Host, Rank
from .._state.replica import Replica, Visit
from .._state.run import ENVIRONMENTS, HELD, Run
from .._state.version import Version
from . import modules
from .mirror_host import registry_options
from .orders import images_for_replicas, progress_dir

Order = dict[str, Any]  # the options for one execution of a module
Orders = dict[str, list[Order]]  # by the module's name


def _pull(run: Run, version: Version) -> Order:
    image = version.image
    return {
        "engine": version.engine["name"],
        "name": image.name,
        "digest": image.digest,
        "registry": None if run.registry.is_sites else run.registry.endpoint,  # Each node has its own login for the site's.
        "replicas": [run.registry.replicas[name].endpoint for name in version.host.replicas],
        "reference": image.local_reference,
        "layers": None if image.on_node else image.layers,  # None leaves those that the node has recorded.
        "again": version.has_suspect_copy,
        "progress_dir": str(progress_dir(run)),
        "job": version.pull_job,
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


def _probes(host: Host) -> list[Order]:
    """Return one order for all of the host's versions, so that they cost one execution."""
    lead, again = host.lead, host.to_probe_again
    first = _version_probe(lead, again) if lead.ready and (lead.to_probe or again) else None
    others = {each.name: _version_probe(each, []) for each in host.others if each.ready and each.to_probe}
    if not first and not others:
        return []
    shared = {"version": lead.name, "burn_in": 0 if again else host.settings.burn_in, "load_neighbours": bool(again), "records": False}
    return [{**shared, **(first or {}), "versions": others}]


def _allreduce(host: Host, rank: Rank) -> Order:
    wait = 3 * rank.timeout + 2 * GRACE  # for the roll call, the test and the container
    return {"job": rank.job, "deployment": host.lead.deployment, "place": rank.place, "timeout": rank.timeout, "wait": wait}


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


def _switch(version: Version) -> Switch:
    return {
        "deployment": version.deployment,
        "continues": version.continues,
        "rollback": version.goes_back,
        "hold": version.hold,
        "has_own_engine": version.has_own_engine,
    }


def _activation(run: Run, host: Host) -> Order:
    switches = {version.name: _switch(version) for version in host.switching}
    staying = [*switches, *(name for name, each in host.held.items() if not each.get("retired") and name not in host.to_retire)]
    changes: VersionChanges = {
        "switches": switches,
        "default": host.lead.name if host.lead.name in switches and host.lead.takes_default else None,
        "declared": None if run.scope == HELD else staying,
    }
    return {"versions": changes, "enrolment": _enrolment(run, host)}


def of_node(run: Run, host: Host) -> Orders:
    orders: Orders = {}
    if host.to_clean:
        orders[modules.NODE_CLEANUP.name] = [{"everything": run.removal.is_uninstall, "declared": list(host.declared)}]
    if host.to_act_on:
        orders[modules.ACT.name] = [{"checked": host.to_act_on, "settings": to_store(host.lead.settings), "counted": host.drains_before_it}]
    if host.is_left_out:
        return orders
    orders[modules.IMAGE_PULL.name] = [_pull(run, version) for version in host.pulling]
    orders[modules.IMAGE_VERIFY.name] = _probes(host)
    if host.lead.ready and host.rank:
        orders[modules.ALLREDUCE.name] = [_allreduce(host, host.rank)]
    if host.switching or host.to_retire:
        orders[modules.IMAGE_ACTIVATE.name] = [_activation(run, host)]
    if host.profile:
        orders[modules.PROFILE.name] = [{"text": host.profile, "membership": _enrolment(run, host)["membership"]}]
    return orders


def _visit(run: Run, replica: Replica, visit: Visit) -> Order:
    first_registry = None if run.registry.is_sites else run.registry.endpoint  # The login of the site's is in the settings alone.
    return {
        **registry_options(replica.settings),
        "job": visit.job,
        "image_digest": run.registry.program_digests.get(replica.platform),
        "cluster": run.cluster,
        "resolved": [image.for_mirror() for image in images_for_replicas(run)],
        "source": run.registry.replicas[visit.source].endpoint if visit.source else first_registry,
        "source_is_replica": bool(visit.source),
        "fill": visit.fill,
        "scrub": visit.scrub,
    }


def of_replica(run: Run, replica: Replica) -> Orders:
    if replica.visit:
        return {modules.REPLICA.name: [_visit(run, replica, replica.visit)]}
    return {modules.REGISTRY_CLEANUP.name: [replica.to_clean]} if replica.to_clean else {}
