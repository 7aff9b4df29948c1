"""The step that offers researchers what is in the hub."""

from __future__ import annotations

from ...module_utils._engines.known import engine_of
from ...module_utils._hub import layout, lookup
from ...module_utils._hub.records import HubContents
from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from ...module_utils._types import Deployment
from .. import _payload
from .._fleet import builder, modules, orders, results
from .._fleet.modules import Outcome
from .._fleet.outcomes import failed_if, nothing_to_do
from .._fleet.play import Play
from .._hub import files, names, releases
from .._planning import removal
from .._settings.groups import HubSettings
from .._state.run import DECLARED, HELD, Run

Offers = dict[str, dict[str, Deployment]]  # version -> short host name -> what that host runs


def _offers(run: Run) -> Offers:
    offers: Offers = {}
    for version in run.ready_versions():
        if version.active and engine_of(version.active["engine"]).uses_hub:
            offers.setdefault(version.name, {})[version.facts["hostname"]] = version.active
    return offers


def _leaving(run: Run, hub: HubContents) -> set[str]:
    """Return the versions that this run's hosts had from the hub, and that no host's settings name any more."""
    hosts = {node.facts["hostname"] for node in run.nodes.values() if not node.is_left_out}
    undeclared = releases.versions_of(hub, hosts) - run.declared if run.scope != HELD else set()
    return undeclared - removal.still_declared(run) if undeclared else set()


def _narrowed(run: Run, hub: HubContents) -> dict[str, set[str]]:
    """Return, for each version, the hosts that the hub lists although they are not to have it, and a prune has taken it from them."""
    latest = lookup.newest(hub["releases"])
    found: dict[str, set[str]] = {}
    for node in run.nodes.values():
        for name in run.declared - node.declared.keys() - node.held.keys():
            is_listed = name in latest and node.facts["hostname"] in latest[name]["hosts"] and not latest[name].get("retired")
            if is_listed and latest[name]["version"] and node.membership and not node.is_left_out:
                found.setdefault(name, set()).add(node.facts["hostname"])
    return found


def _order_profiles(run: Run, hub: HubContents) -> None:
    profile = files.profile(hub["root"], is_roots=hub["privileged"])
    for node in run.nodes.values():
        in_hub = [each for each in node.versions if each.ready and each.uses_hub]
        is_enrolled = node.cluster or any(each.switched for each in in_hub)
        if in_hub and not (orders.has_files(node, _payload.fingerprints({layout.PROFILE: profile})) and is_enrolled):
            node.profile = profile


def _wishes(run: Run, hub: HubContents, offers: Offers, named: str, kind: str) -> list[str]:
    """Return what a plain "module load pytorch" is to give, best first. named and kind are the two settings for that."""
    if run.scope == HELD:  # A rollback may have given the nodes their former default.
        return [version.name or version.engine["name"] for version in run.ready_versions() if version.takes_default and version.switched]
    if named:
        return [named] if named in offers else []
    # If nodes have gone back from a named default to the unnamed image, the module follows them.
    is_back = run.scope == DECLARED and hub["names"].get("is_admins_choice") and UNNAMED in offers
    return [kind, "apptainer"] if is_back else [kind]


def _write_hub(play: Play, run: Run, offers: Offers, settings: HubSettings) -> tuple[HubContents, bool]:
    """Write the hub. Return it as it now is, and whether that is a change."""
    before = builder.hub_contents(play, settings.hub)
    hub = releases.with_offers(releases.renamed(before, settings.module_name), offers)
    hub = releases.with_retired(hub, _leaving(run, hub))
    hub = releases.without_hosts(hub, _narrowed(run, hub))
    named = play.settings.value("default_version")
    hub["names"] = names.updated(before, hub, _wishes(run, before, offers, named, settings.module_default), run.declared, named)
    wanted, outdated = files.publication(hub, offers, settings), files.under_other_names(hub)
    arguments = {"hub": settings.hub, "cluster": builder.owner(run, settings.hub), "files": wanted, "remove": outdated}
    written = play.require(modules.HUB_FILES, arguments)
    fileio.write_users_file(run.state.hub_file, layout.text({"hub": settings.hub, "builder": run.hub.builder}), run.check_mode)
    return hub, written["changed"]


def publish(play: Play, run: Run) -> Outcome:
    """Offer researchers what the nodes now run from the hub: releases, their module files, job scripts and their page."""
    results.take_switches(run)
    offers, settings = _offers(run), play.settings.read(HubSettings)
    if not offers and not any(node.retired for node in run.nodes.values()):
        return nothing_to_do("No node has anything in the hub to offer.")
    try:
        hub, changed = _write_hub(play, run, offers, settings)
    except Failure as failure:
        run.problems.append(builder.on_builder(run, failure.problem))
        return failed_if(run.problems[-1:])
    if not offers:
        return {"changed": changed}

    latest, root = lookup.newest(hub["releases"]), hub["root"]
    lines = dict.fromkeys(version or each["engine"]["name"] for version, of_hosts in offers.items() for each in of_hosts.values())
    offered = [f"{settings.module_name}/{latest[line]['version'] or latest[line]['name']}" for line in lines]
    subject = f"Module {offered[0]} is" if len(offered) == 1 else f"Modules {', '.join(offered)} are"
    run.verdict.notes.append(f"{subject} in {root}/modulefiles. Researchers' page: {root}/README.md")
    if not settings.hub.startswith("~"):  # Without root, users run "module use" themselves.
        _order_profiles(run, hub)
    return {"changed": changed}
