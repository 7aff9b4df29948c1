"""Decides what a prune keeps in the registry, and when an uninstall may remove what nodes share."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Sequence

from ...module_utils._node.state import UNNAMED, due_for_removal, is_environment
from ...module_utils._problems import Failure, errors
from ...module_utils._system.reference import stored_as
from ...module_utils._types import Lock
from ...module_utils._vendors.known import VENDORS
from .._state import lock_file
from .._state.host import Host
from .._state.run import Run
from .catalog import candidates, settled


def held_by(node: Host) -> list[str]:
    """Return the active and previous image of each of the node's versions, as the registry knows them."""
    images = [image for image in node.held_images if not image["name"].startswith("/") and not is_environment(image)]
    return list(dict.fromkeys(stored_as(image["name"], image["digest"]) for image in images))


def forget_retired(node: Host) -> None:
    """Take out the versions that the node's prune has just removed."""
    for name in due_for_removal(node.held, node.default, list(node.declared)):
        del node.held[name]


def still_declared(run: Run) -> set[str]:
    """Return the versions that some node of the cluster is to have. Those outside the run are asked through their history."""
    absent = [host for host in run.roster.members if host not in run.nodes]
    return run.declared.union(*(run.state.history(host).get("versions", {}) for host in absent))


def known_images(run: Run) -> list[str]:
    """Return all that the state folder and the surveyed nodes name, as path@digest."""
    known = lock_file.stored_names(lock_file.load(run.state.imported_file) or {})
    for entries in lock_file.by_version(run.lock).values():
        known |= lock_file.stored_names(entries)
    for node in run.nodes.values():
        if node.cluster in (None, run.cluster):
            known.update(held_by(node), (stored_as(image["name"], image["digest"]) for image in node.facts["images"]))
    return sorted(known)


def _retired_names(nodes: Collection[Host], lock: Lock) -> set[str]:
    """Return the names that nodes ran and have left behind, and that the settings no longer call for.

    An image that was mirrored and never pulled is not among them.
    """
    pulled: set[str] = set()
    in_use: set[str] = set()
    for node in nodes:
        held = {image["digest"] for image in node.held_images}
        for image in node.facts["images"]:
            pulled.add(image["name"])
            if image["digest"] in held:
                in_use.add(image["name"])
        driver_version = node.facts["accelerator"]["driver_version"]
        for version, vendor in itertools.product(node.versions, VENDORS):
            with contextlib.suppress(Failure):  # Gaudi's name, on a node without that driver
                catalog = settled(version.settings.catalog, vendor, lock_file.pins_of(lock, version.name), {}, is_update=False)
                in_use.update(candidates(vendor, driver_version, version.settings.images, catalog))
    return pulled - in_use


def nodes_of_unknown_use(run: Run, all_nodes: Sequence[str]) -> list[str]:
    """Return the nodes of which neither this run nor their history says what they hold."""
    return [host for host in all_nodes if host not in run.nodes and run.state.history(host)["holds"] is None]


def images_to_keep(run: Run, all_nodes: Sequence[str]) -> list[str]:
    """Return what any node holds, and what the lock file and bundles name, as path@digest."""
    keep: set[str] = set()
    for host in dict.fromkeys([*all_nodes, *run.nodes]):
        keep.update(held_by(run.nodes[host]) if host in run.nodes else run.state.history(host)["holds"] or [])
    retired = _retired_names(run.nodes.values(), run.lock)
    in_use = run.lock["lineup"]["in_use"] if "lineup" in run.lock else []  # This checkout's inventory may be out of date.
    declared = [lock_file.pins_of(run.lock, version) for version in {UNNAMED, *in_use, *still_declared(run)}]
    for entries in (*declared, lock_file.load(run.state.imported_file) or {}):
        for name, entry in entries.items():
            stored = lock_file.stored_names({name: entry})
            if name not in retired or stored & keep:
                keep |= stored
    return sorted(keep)


def uninstalled(run: Run) -> list[str]:
    """Return the nodes that this run has cleared."""
    return [host for host, node in run.nodes.items() if run.removal.done.get(host) and not errors(node.lead.problems)]


def remaining_users(run: Run, all_nodes: Sequence[str], all_hosts: Sequence[str]) -> list[str]:
    """Return the hosts that may still use the registry and the hub after an uninstall.

    A node has a history from its first run until it is uninstalled, so batches and separate runs add up. That holds only
    if the state folder is the cluster's own. If it has no lock file, or does not know a node that we have just found
    deployed, every node outside this run counts.
    """
    cleared = set(uninstalled(run))
    has_strangers = any(node.active and not run.state.knows(host) for host, node in run.nodes.items())
    is_other_folder = has_strangers or not run.state.lock_file.exists()
    suspects = set(run.roster.hosts) | set(all_nodes if is_other_folder else [])
    return [
        host
        for host in dict.fromkeys([*all_hosts, *run.roster.hosts])
        if host not in cleared and (host in suspects or run.state.knows(host))
    ]
