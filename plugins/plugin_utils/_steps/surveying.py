"""The steps of a survey: the request for a bundle, and the table."""

from __future__ import annotations

import functools
from dataclasses import replace

from ...module_utils._hub.environment_records import EnvironmentRecipe
from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import WARNING, Failure
from ...module_utils._system import fileio
from ...module_utils._system.reference import stored_as
from ...module_utils._types import Lock, MirrorImage
from .._fleet import builder, closing, cluster, environment_locks, mirror_host, modules, site_needs, succession
from .._fleet.modules import Outcome, RegistryContents
from .._fleet.play import Play
from .._fleet.site_needs import SiteNeeds
from .._planning import bundle_request, catalog, environments, lineup, plans, room, scope, twins
from .._planning.plans import plan_environment, plan_image, settle_catalog
from .._planning.resolver import Resolver
from .._report import tables
from .._settings import inventory
from .._settings.groups import HubSettings, NodeSettings, RegistrySettings
from .._settings.versions import ENVIRONMENT_TOOLS
from .._state import lock_file
from .._state.host import Host
from .._state.records import NodeKind, WantedImage, WantedImages
from .._state.run import Run
from .._state.version import Version


def _recipe(node: Host, settings: NodeSettings) -> EnvironmentRecipe | None:
    """Return None for hardware that gets no environment. The survey's table says what is wrong with it."""
    vendor, _problems = plans.assess(node, settings)
    return environments.recipe(node.facts, vendor, settings, settings.conda_channels) if vendor else None


def _excuse_missing_engine(node: Host) -> bool:
    """Take a node that has an environment and no container engine for one that wants no image. Return whether it is such."""
    missing = [each for each in node.lead.problems if each["code"] == "engine_missing"]
    if node.lead.name or not missing:
        return False
    node.lead.problems.remove(missing[0])
    message = "It has no container engine, so the request has only its environments"
    node.lead.problems.append({**missing[0], "severity": WARNING, "message": message, "remedy": "If it is to run images too, install one."})
    return True


def _unnamed(play: Play, run: Run, node: Host) -> NodeSettings | None:
    """Return the settings of the node's unnamed environment, if the site sets one up, or has built one."""
    settings = replace(node.settings, site_image=None)  # which means nothing to an environment
    named = [each.name for each in node.versions if each.is_environment]
    if scope.replaces_unnamed(settings.env_tool, named, node.declared_default):
        return None
    last = run.state.history(node.name)["report"]
    if last and last["engine"] in ENVIRONMENT_TOOLS and not last.get("version"):
        return settings
    if site_needs.sets_up_environment(settings, functools.partial(play.host_variable, node.name)):
        return settings
    try:
        recipe = _recipe(node, settings) if run.state.environment_locks.is_dir() else None
    except Failure:  # Nothing has been built for such hardware.
        return None
    return settings if recipe and environment_locks.stored(run.state, recipe) else None


def _add(run: Run, needs: SiteNeeds, node: Host, version: str, settings: NodeSettings) -> None:
    try:
        recipe = _recipe(node, settings)
    except Failure as failure:
        if not version:  # The survey's own plan reports it for a named one.
            node.add_problems({**failure.problem, "severity": WARNING})
        return
    if recipe and (recipe["digest"] not in needs.recipes or "pypi_misfit" not in recipe):
        recipe = needs.recipes[recipe["digest"]] = environment_locks.attach(run.state, recipe)
        wanted = bundle_request.wanted_environment(version, settings, recipe)
        needs.wanted[recipe["digest"]] = bundle_request.with_lock(wanted, recipe.get("lock"))


def list_environments(play: Play, run: Run) -> Outcome:
    """List the conda environments and venvs that the site needs, for its request."""
    needs, working = SiteNeeds(), []
    for node in run.nodes.values():
        unnamed, named = _unnamed(play, run, node), [each for each in node.versions if each.is_environment]
        for each in named:
            _add(run, needs, node, each.name, each.settings)
        if unnamed:
            _add(run, needs, node, UNNAMED, unnamed)
        if unnamed or named:
            working.append(node.name)
            if play.host_variable(node.name, "pytorch_engine") in (None, "", "auto") and _excuse_missing_engine(node):
                needs.without_images.append(node.name)
    site_needs.save(run, needs)
    if needs.recipes:
        hub = play.settings.read(HubSettings)
        run.hub.path, run.hub.builder = hub.hub, inventory.builder(play.groups, hub.builder, working)
    return {}


def ask_builder(play: Play, run: Run) -> Outcome:
    """Add to the request's environments what only the builder knows: its Python and glibc, and what the hub has."""
    needs = site_needs.load(run)
    try:
        facts = play.require(modules.BUILDER_INFO, {"hub": run.hub.path, "environments": needs.recipes})
    except Failure as failure:  # The bundle then brings every package, for a usual builder.
        run.problems.append({**builder.on_builder(run, failure.problem), "severity": WARNING})
        return {}
    run.problems += [{**builder.on_builder(run, each), "severity": WARNING} for each in facts["problems"].values()]
    for key, wanted in needs.wanted.items():
        usual = wanted["target"]
        wanted["target"] = {"python": facts["pythons"].get(key, usual["python"]), "glibc": facts["glibc"] or usual["glibc"]}
        needs.wanted[key] = bundle_request.with_lock(wanted, facts["locks"].get(key))
    needs.present_packages = facts["packages"]
    site_needs.save(run, needs)
    return {}


def _kinds(versions: list[Version], without_images: list[str], locked: lock_file.Entries) -> list[NodeKind]:
    """Return the kinds of node on which one version needs an image. A SIF file that exists already needs none.

    A site that is still on Omnia's images by default asks for those, and for the current ones that an update would take.
    """
    kinds = []
    for version in versions:
        vendor, _problems = plans.assess(version.host, version.settings)
        if (
            vendor
            and vendor not in version.sif_files
            and not version.is_environment
            and (version.name or version.host.name not in without_images)
        ):
            target, setting = plans.target_of(version, vendor), version.settings.catalog
            now = catalog.settled(setting, vendor, locked, {}, is_update=False)
            kinds += [bundle_request.kind_of(replace(target, catalog=each)) for each in (now, target.catalog)]
    return kinds


def _wanted_images(run: Run, lock: Lock, without_images: list[str]) -> dict[str, WantedImages]:
    """Return what each version needs. For an image that it has no pin for yet, it will start from another version's."""
    wanted = {UNNAMED: bundle_request.wanted_images([], lock["images"])}
    for name, versions in run.by_version().items():
        of_others = lineup.wanted(lineup.pins_of_others(lock, name, []), run.roster.wishes[name]) if name in run.roster.wishes else {}
        locked = {**of_others, **lock_file.pins_of(lock, name)}
        kinds = _kinds(versions, without_images, locked)
        if kinds:
            wanted[name] = bundle_request.wanted_images(kinds, locked)
    return wanted


def _ask_registry(play: Play, run: Run, lock: Lock) -> tuple[list[MirrorImage], WantedImage | None]:
    """Return the images that the registry has, and its own image if it needs one."""
    all_entries = [*lock_file.by_version(lock).values(), lock_file.load(run.state.imported_file) or {}]
    known = {stored_as(image["name"], image["digest"]): image for entries in all_entries for image in lock_file.images(entries)}
    contents: RegistryContents = {"present": [], "needs_image": False, "platform": ""}
    try:
        contents = mirror_host.registry_contents(play, list(known.values()), [])
    except Failure as failure:  # The bundle then brings everything.
        run.problems.append({**mirror_host.on_mirror_host(run, failure.problem), "severity": WARNING})

    registry_image: WantedImage | None = None
    has_replicas = bool(inventory.replicas(play.groups, run.registry.is_sites))  # They are not asked: the image is small.
    if contents["needs_image"] or (has_replicas and contents["platform"]):
        registry_image = {"name": play.settings.read(RegistrySettings).registry_image, "platform": contents["platform"]}
    return [image for key, image in known.items() if key in contents["present"]], registry_image


def write_request(play: Play, run: Run) -> Outcome:
    """Write request.json, from which bundle_export.yml makes a bundle for this site."""
    lock, needs = succession.settled(play, run, lock_file.read(run.state.lock_file) or lock_file.empty()), site_needs.load(run)
    images = _wanted_images(run, lock, needs.without_images)
    needs_images = any(each["kinds"] for each in images.values())
    present, registry_image = _ask_registry(play, run, lock) if needs_images else ([], None)
    if (needs_images or needs.wanted) and not run.check_mode:
        path = run.report_dir / "request.json"
        request = bundle_request.document(images, present, registry_image, list(needs.wanted.values()), needs.present_packages)
        fileio.write(path, fileio.json_text(request))
        run.verdict.notes += ["", f"Request for a bundle: {path}"]
    return {}


def report(play: Play, run: Run) -> Outcome:
    """Work out the table of the cluster's hardware, and what would stand in a deployment's way."""
    if run.refusal is None:
        cluster.look(play, run)
        # It plans from the lock file alone. What that lacks stays unresolved, since no registry is asked.
        run.lock = succession.settled(play, run, run.lock)
        for name, versions in run.by_version().items():
            resolver = Resolver(lambda _name, _version, _platforms: None, lock_file.pins_of(run.lock, name))
            for version in versions:
                settle_catalog(version, resolver)
                version.plan = plan_environment(version) if version.is_environment else plan_image(version, resolver.lookup)
        for node in run.nodes.values():
            room.judge_together(node)
        twins.notice(run)
    return closing.conclude(run, lambda: tables.survey(run) + run.verdict.notes, counts_findings=True)
