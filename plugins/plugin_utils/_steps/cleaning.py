"""The steps of a prune and of an uninstall."""

from __future__ import annotations

from ...module_utils._hub import layout
from ...module_utils._hub.ownership import CONDA_CACHE, IMPORTED, PACKAGES
from ...module_utils._hub.records import HubContents, HubFile
from ...module_utils._problems import WARNING, Failure, problem
from ...module_utils._system import fileio
from .._fleet import builder, closing, cluster, environment_locks, imported_packages, mirror_host, modules, replicas, results
from .._fleet.modules import Outcome, RegistryCleaned
from .._fleet.options import Order
from .._fleet.outcomes import failed_if, nothing_to_do, summarised
from .._fleet.play import Play
from .._hub import files, names, releases
from .._planning import removal
from .._report import tables, text
from .._settings import inventory
from .._settings.groups import HubSettings, RegistrySettings
from .._state import lock_file
from .._state.records import KnownHub
from .._state.run import Run


def plan(play: Play, run: Run, uninstall: bool) -> Outcome:
    """Start a prune or an uninstall: make sure that the lock file is the cluster's, and find the hub and its builder."""
    run.removal.is_uninstall = bool(uninstall)
    run.take_lock()
    known: KnownHub | None = fileio.read_versioned(run.state.hub_file, layout.FORMAT)
    if known:
        run.hub.path, run.hub.builder = known["hub"], play.settings.read(HubSettings).builder or known["builder"]
    run.removal.done = dict.fromkeys(run.roster.hosts)
    for version in run.versions():
        version.problems = []  # An engine that is missing matters only if there is an image to remove from it.
    run.pinning.keeps_lock_file = False
    cluster.join(play, run, may_start_afresh=True)
    for node in run.nodes.values():
        node.to_clean = not node.lead.problems
    run.agenda.claim = bool(run.lock["revisions"])
    return {}


def _take_cleanups(run: Run) -> None:
    for node in [node for node in run.nodes.values() if node.to_clean]:
        node.to_clean = False
        run.removal.done[node.name], problems = results.cleanup_of(results.one_of(run, modules.NODE_CLEANUP, node.name))
        node.add_problems(*problems)
        if run.removal.done[node.name]:
            removal.forget_retired(node)


def _may_prune(run: Run, nodes: list[str]) -> bool:
    unknown = removal.nodes_of_unknown_use(run, nodes)
    if unknown or not any(lock_file.by_version(run.lock).values()):
        why = (
            f"nothing is known of what {text.names(unknown)} may use" if unknown else f"{run.state.lock_file} does not say what is current"
        )
        run.problems.append(problem("registry_kept", f"The registry was not pruned: {why}"))
        return False
    return True


def _forget_uninstalled(play: Play, run: Run) -> None:
    """Note who still uses what is shared. Hosts in later batches of this play are nothing to warn of."""
    run.removal.remaining_users = removal.remaining_users(run, inventory.nodes(play.groups), play.groups["all"])
    if not run.check_mode:
        for host in removal.uninstalled(run):
            run.state.forget(host)
    if set(run.removal.remaining_users) <= set(play.batch.later):
        return
    shared = ["hub"] if run.hub.path else []
    if not run.registry.is_sites or run.registry.replicas:
        shared.insert(0, "registry")
    for what in shared:
        run.problems.append(
            problem("registry_kept", f"The {what} stays, because {text.names(run.removal.remaining_users)} may still use it")
        )


def _what_to_clean(play: Play, run: Run) -> Order | None:
    """Return the options that all of our registries get, or None if they must stay as they are."""
    nodes, is_uninstall = inventory.nodes(play.groups), run.removal.is_uninstall
    if run.removal.remaining_users or not (is_uninstall or _may_prune(run, nodes)):
        return None
    options = {"uninstall": is_uninstall, "cluster": run.cluster, "known": removal.known_images(run)}
    if is_uninstall:
        return {**options, "remove_data": play.settings.value("remove_registry_data")}
    return {**options, "keep": removal.images_to_keep(run, nodes)}


def _place(settings: RegistrySettings) -> Order:
    return {"storage": settings.registry_storage, "push_port": settings.registry_push_port, "image": settings.registry_image}


def _clean_first_registry(play: Play, run: Run, options: Order) -> RegistryCleaned:
    absent = [host for host in inventory.nodes(play.groups) if host not in run.nodes or not run.nodes[host].active]
    own = {**_place(play.settings.read(RegistrySettings)), "absent_nodes": [] if run.removal.is_uninstall else absent}
    cleaned = play.call(modules.REGISTRY_CLEANUP, {**options, **own})
    run.removal.done["(registry)"], problems = results.cleanup_of(cleaned)
    run.problems += [mirror_host.on_mirror_host(run, each) for each in problems]
    return cleaned


def clean_registry(play: Play, run: Run) -> Outcome:
    """Take the nodes' clean-ups. Then prune our registry, or remove it once nobody uses it, and order the same for its replicas."""
    _take_cleanups(run)
    run.removal.done["(registry)"] = None
    run.registry.replicas = replicas.of_inventory(play, run)
    if run.removal.is_uninstall:
        _forget_uninstalled(play, run)
    if run.registry.is_sites and not run.registry.replicas:  # The site's own is left alone.
        return {}
    try:
        options = _what_to_clean(play, run)
    except Failure as failure:  # imported.json is damaged, or a history is of a later format.
        run.problems.append(failure.problem)
        return failed_if([failure.problem])
    if options is None:
        return {}
    cleaned = RegistryCleaned() if run.registry.is_sites else _clean_first_registry(play, run, options)
    # A replica keeps what our registry has kept. Only that has the cluster's record of absent nodes and waiting bundles.
    kept = {"keep": cleaned["kept"]} if "kept" in cleaned else {}
    for replica in run.registry.replicas.values():
        replica.to_clean = {**options, **kept, **_place(replica.settings)}
    return summarised(cleaned)


def _brought_by_bundles(hub: HubContents) -> list[str]:
    return [path for path in hub["owners"] if path.startswith((f"{IMPORTED}/", f"{PACKAGES}/"))]


def _to_prune(run: Run, hub: HubContents, settings: HubSettings) -> tuple[list[HubFile], list[str]]:
    """Return the files to write, so that no name points at a release that goes, and the paths to remove."""
    held = {image["local_reference"] for node in run.nodes.values() for image in node.held_images}
    declared = removal.still_declared(run)
    after, doomed = releases.pruned(hub, declared), [*files.under_other_names(hub), *releases.unused(hub, held, declared), CONDA_CACHE]
    doomed += imported_packages.spent(hub, builder.owner(run, run.hub.path or ""), doomed)
    if after["releases"] == hub["releases"]:
        return [], doomed
    after["names"] = names.updated(hub, after, [], declared)
    return files.index(after, settings), doomed if after["releases"] else [releases.module_file(hub, ".version"), *doomed]


def _to_uninstall(hub: HubContents, with_builds: bool) -> list[str]:
    """The module files come first, so that nothing is offered without what it needs."""
    builds = [*releases.builds_in(hub), *_brought_by_bundles(hub), CONDA_CACHE]
    published = sorted((path for path in hub["owners"] if path not in builds), key=lambda path: not path.startswith("modulefiles/"))
    return [*published, *builds] if with_builds else published


def clean_hub(play: Play, run: Run) -> Outcome:
    """Remove the builds that no module offers and the packages that nothing needs, or in an uninstall all that we published."""
    run.removal.done["(hub)"] = None
    if run.hub.path is None or run.removal.remaining_users:
        return nothing_to_do("Nodes may still use the hub.")
    uninstalling = run.removal.is_uninstall
    with_builds = uninstalling and play.settings.value("remove_registry_data")
    try:
        hub = builder.hub_contents(play, run.hub.path)
        wanted, doomed = ([], _to_uninstall(hub, with_builds)) if uninstalling else _to_prune(run, hub, play.settings.read(HubSettings))
        arguments = {"hub": run.hub.path, "cluster": builder.owner(run, run.hub.path), "files": wanted, "remove": doomed}
        outcome = play.require(modules.HUB_FILES, arguments)
    except Failure as failure:
        run.problems.append(builder.on_builder(run, failure.problem))
        return failed_if(run.problems[-1:])
    if not run.check_mode:
        environment_locks.withdraw_offers(run.state, set(doomed))
    if with_builds and not run.check_mode:
        run.state.hub_file.unlink()
    run.removal.done["(hub)"], _problems = results.cleanup_of(outcome)
    return {"changed": outcome["changed"]}


def _take_replicas(run: Run) -> None:
    """A prune that misses a replica leaves only what the next one removes."""
    for replica in [replica for replica in run.registry.replicas.values() if replica.to_clean and not run.refusal]:
        replica.to_clean, outcome = None, results.one_of(run, modules.REGISTRY_CLEANUP, replica.host)
        run.removal.done[f"(replica {replica.host})"], problems = results.cleanup_of(outcome)
        for each in problems:
            severity = each["severity"] if run.removal.is_uninstall else WARNING
            run.problems.append({**each, "severity": severity, "message": f"On the replica {replica.host}: {each['message']}"})


def report(play: Play, run: Run) -> Outcome:
    """Work out the table of what was removed, and the verdicts."""
    _take_replicas(run)
    return closing.conclude(run, lambda: tables.cleanup(run))
