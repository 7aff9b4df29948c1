"""Chooses the environments that an export downloads, and the sources that this machine has for each."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from ...module_utils._hub import locks
from ...module_utils._hub.environment_records import Download, EnvironmentLock
from ...module_utils._hub.records import PackageSources
from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure
from .._planning import bundle_request, environments, scope
from .._settings.groups import DEFAULT, MirrorSettings, NodeSettings, SourceSettings
from .._settings.specs import SPECS
from .._settings.versions import ENVIRONMENT_TOOLS
from .._state.records import BundleRequest, WantedEnvironment
from .._state.run import Run
from . import builder, environment_locks, site_needs
from .play import Play


@dataclass(frozen=True)
class Export:
    download: Download
    sources: PackageSources


def _export(play: Play, wanted: WantedEnvironment, settings: NodeSettings) -> Export:
    """Sources that the exporter names win over the site's. With pytorch_update, the site's lock is passed over."""
    if wanted["channels"] and settings.conda_channels == SPECS["conda_channels"]["default"]:
        settings = replace(settings, conda_channels=wanted["channels"])
    recipe = environments.recipe_for(wanted, settings, settings.conda_channels)
    recipe["folder"] = wanted["recipe"]
    update, is_default = play.settings.read(SourceSettings).update, wanted["version"] == play.settings.value("default_version")
    if wanted["lock"] and not (recipe["vendor"] in update or wanted["version"] in update or (is_default and DEFAULT in update)):
        recipe["lock"] = wanted["lock"]
    misfit = wanted["pypi_misfit"]
    if misfit and not settings.wheel_dir:
        recipe["pypi_misfit"] = Failure(misfit["code"], misfit["message"], misfit["remedy"]).problem
    return Export({"recipe": recipe, "target": wanted["target"]}, builder.package_sources(play, settings))


def for_request(play: Play, request: BundleRequest) -> list[Export]:
    declared, own = play.settings.versions(), play.settings.read(NodeSettings)
    return [
        _export(play, wanted, declared[wanted["version"]].node if wanted["version"] in declared else own)
        for wanted in request.get("environments", [])
    ]


def _declared(play: Play) -> dict[str, NodeSettings]:
    """Return the named environments, and the unnamed one if the settings speak of it."""
    named = {name: each.node for name, each in play.settings.versions().items() if each.engine in ENVIRONMENT_TOOLS}
    own = play.settings.read(NodeSettings)
    is_set_up = site_needs.sets_up_environment(own, functools.partial(play.host_variable, play.host))
    if is_set_up and not scope.replaces_unnamed(own.env_tool, list(named), play.settings.value("default_version")):
        return {UNNAMED: own, **named}
    return named


def for_settings(play: Play, run: Run) -> list[Export]:
    """Return an environment for each platform and vendor that is mirrored, with its lock if the state folder has one."""
    mirror, exports = play.settings.read(MirrorSettings), {}
    for version, settings in _declared(play).items():
        all_builds = environments.builds_without_nodes(settings, mirror.mirror_vendors)
        if not all_builds:
            message = f"The settings select no build for the environment {version or settings.env_tool}"
            raise Failure("no_image", message, "Set pytorch_env_build, or pytorch_mirror_vendors.")
        for need in (environments.need_of(settings, platform, builds) for platform in mirror.mirror_platforms for builds in all_builds):
            recipe = environments.recipe_for(need, settings, settings.conda_channels)
            lock = environment_locks.similar(run.state.environment_locks, recipe)
            wanted = bundle_request.wanted_environment(version, settings, recipe)
            exports[recipe["folder"]] = _export(play, {**wanted, "packages": settings.env_packages, "lock": lock}, settings)
    return list(exports.values())


def are_met(exports: list[Export], present: list[EnvironmentLock]) -> bool:
    """Tell whether a bundle's locks are those of these environments. One that has no lock is not solved again to see."""
    recipes = [export.download["recipe"] for export in exports]
    if [(recipe["folder"], recipe["digest"]) for recipe in recipes] != [(lock["recipe"], lock["digest"]) for lock in present]:
        return False
    return all(locks.same(recipe["lock"], lock) for recipe, lock in zip(recipes, present) if "lock" in recipe)


def explained(export: Export, failure: Failure) -> Failure:
    """Word a failed download with the environment's name. If the tool has found nothing, say which settings it went by."""
    recipe, found = export.download["recipe"], failure.problem
    remedy = found["remedy"]
    if found == Failure("build_failed", str(failure)).problem:
        sources = "pytorch_conda_channels" if recipe["tool"] == "conda" else "pytorch_pip_index, pytorch_torch_index or pytorch_wheel_dir"
        remedy = f"Give the export sources that have these packages, in {sources}."
        if "lock" in recipe:
            remedy += " Or pass over the site's lock with -e pytorch_update=true."
    return Failure(found["code"], f"{recipe['name']} for {recipe['platform']}: {failure}", remedy)
