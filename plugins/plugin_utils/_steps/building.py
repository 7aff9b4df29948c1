"""The step that has the builder make SIF files and environments in the hub."""

from __future__ import annotations

import json

from ...module_utils._hub import lookup
from ...module_utils._hub.environment_records import BuiltEnvironment, EnvironmentRecipe, EnvironmentResults
from ...module_utils._hub.records import BuiltSif, PackageSources, Release, SifOrder, SifResults
from ...module_utils._node import launch
from ...module_utils._problems import Failure, errors
from ...module_utils._system.fileio import fingerprint
from ...module_utils._types import Problem
from ...module_utils._vendors.known import VENDORS
from .. import _payload
from .._fleet import builder, environment_locks, mirror_host, modules, orders
from .._fleet.modules import Outcome
from .._fleet.outcomes import failed_if, together
from .._fleet.play import Play
from .._planning import environments, scope
from .._settings import site_image
from .._settings.groups import HubSettings, NodeSettings, SourceSettings, TransferSettings
from .._state.run import Run
from .._state.version import Version


def _cuda_for_packages(version: Version) -> str:
    """Return the newest CUDA that the node can run, if its site image has conda packages that depend on it."""
    site = version.settings.site_image
    return environments.newest_cuda(version.facts, version.deployment["vendor"]) if site and site.conda else ""


def _key(version: Version) -> str:
    """Nodes with the same key share a SIF file."""
    image = version.image
    return fingerprint(
        json.dumps([image.name, image.digest, image.platform, repr(version.settings.site_image), _cuda_for_packages(version)])
    )


def _order(version: Version, sources: PackageSources) -> SifOrder:
    image, site = version.image, version.settings.site_image
    return {
        "name": image.name,
        "digest": image.digest,
        "platform": image.platform,
        "reference": None if image.has_no_base else image.in_registry,
        "size": sum(layer["size"] for layer in image.layers),
        "site": site_image.inputs(site, _cuda_for_packages(version), sources) if site else None,
    }


def _use_sif(version: Version, sif: BuiltSif) -> None:
    image = version.image
    if image.has_no_base and sif["recipe"]:
        image.digest = sif["recipe"]
    image.local_reference, image.recipe, image.torch = sif["path"], sif["recipe"], sif["torch"]


def _build_sifs(play: Play, run: Run, wanted: dict[str, SifOrder], sources: PackageSources, settings: NodeSettings) -> SifResults:
    hub = play.settings.read(HubSettings)
    options = {
        "cluster": builder.owner(run, hub.hub),
        "tmp": hub.build_tmp,
        "timeout": play.settings.read(TransferSettings).transfer_timeout,
        "program": hub.apptainer_program,
        "build_args": hub.apptainer_build_args,
        "run_args": settings.apptainer_args,
        "allow_ram": "store_in_ram" in settings.ignore_checks,
    }
    arguments = {"hub": hub.hub, "images": wanted, "registry": mirror_host.reader(play, run), "sources": sources, "options": options}
    try:
        return play.require(modules.SIF, {**arguments, "scripts": _payload.container_files()})
    except Failure as failure:
        return {"changed": False, "built": {}, "problems": dict.fromkeys(wanted, failure.problem)}


def _convert_group(play: Play, run: Run, versions: list[Version]) -> SifResults:
    """Convert the images of versions that have the same sources, and stop those whose image fails."""
    sources = builder.package_sources(play, versions[0].settings)
    waiting: dict[str, list[Version]] = {}
    for version in versions:
        waiting.setdefault(_key(version), []).append(version)

    wanted, problems = {}, {}
    for key, members in waiting.items():
        try:
            wanted[key] = _order(members[0], sources)
        except Failure as failure:  # The definition's files cannot be read.
            problems[key] = failure.problem
            for version in members:
                version.stop(failure.problem)
    if not wanted:
        return {"changed": False, "built": {}, "problems": problems}

    answer = _build_sifs(play, run, wanted, sources, versions[0].settings)
    problems.update(zip(answer["problems"], builder.stop_unbuilt(run, waiting, answer["problems"])))
    for key, sif in answer["built"].items():
        for version in waiting[key]:
            _use_sif(version, sif)
        orders.order_pulls(run, waiting[key])
    return {**answer, "problems": problems}


def _convert(play: Play, run: Run) -> Outcome:
    """Have the builder convert the images of Apptainer nodes to SIF files in the hub, and point their plans at those."""
    versions = [version for version in run.ready_versions() if version.uses_hub and not version.is_environment]
    problems = builder.keep_kinds(play, run, versions)
    versions = [version for version in versions if version.ready and version.image.digest and not version.image.on_node]
    answers = [_convert_group(play, run, group) for group in builder.by_sources(versions)]
    orders.arrange_pulls(play, run)
    return {
        **failed_if(problems + [each for answer in answers for each in answer["problems"].values()]),
        "changed": any(answer["changed"] for answer in answers),
    }


def _use_environment(version: Version, built: BuiltEnvironment) -> None:
    image = version.image
    image.digest = built["digest"]
    image.local_reference, image.torch, image.env, image.programs = built["path"], built["torch"], built["env"] or {}, built["programs"]
    if built["solved"]:
        image.name = f"{version.engine['name']}/pytorch:{built['solved'].replace(' ', '-')}"


def _misfits(version: Version) -> list[Problem]:
    """Judge the PyTorch that was installed against the node's cards."""
    vendor, accelerator = version.deployment["vendor"], version.facts["accelerator"]
    cards = launch.usable_cards(accelerator, vendor)
    found = VENDORS[vendor].judge(cards, accelerator["driver_version"], {"name": version.image.name, "env": version.image.env})
    remedy = "Choose another pytorch_env_torch, or a source with more builds."
    return [{**each, "remedy": remedy} for each in errors(launch.overridden(found, version.settings.ignore_checks))]


def _recall(version: Version, latest: Release | None) -> None:
    """Take what the module gives the node now for the active deployment of its unnamed environment."""
    given = latest["hosts"].get(version.facts["hostname"]) if latest else None
    if latest and given:
        image = latest["builds"][given["build"]]
        version.started_with = version.active = {**version.deployment, "image": image, "vendor": given["vendor"]}
        version.facts["present"].append(image["local_reference"])


def _asks_for_update(version: Version, update: list[str]) -> bool:
    return version.plan.vendor in update or scope.is_among(version, update)


def _build_environments(play: Play, run: Run, versions: list[Version], wanted: dict[str, EnvironmentRecipe]) -> EnvironmentResults:
    hub = play.settings.read(HubSettings)
    arguments = {
        "hub": hub.hub,
        "environments": wanted,
        "sources": builder.package_sources(play, versions[0].settings),
        "scripts": _payload.container_files(),
        "options": {
            "cluster": builder.owner(run, hub.hub),
            "tmp": hub.build_tmp,
            "timeout": play.settings.read(TransferSettings).transfer_timeout,
        },
    }
    try:
        return play.require(modules.ENVIRONMENT, arguments)
    except Failure as failure:
        return {"changed": False, "built": {}, "problems": dict.fromkeys(wanted, failure.problem)}


def _build_and_lock(play: Play, run: Run, versions: list[Version], waiting: dict[str, list[Version]]) -> EnvironmentResults:
    """Hand the builder each recipe with its lock, and store the locks that come back. A damaged lock stops only its own."""
    wanted, unreadable, update = {}, {}, play.settings.read(SourceSettings).update
    for key, recipe in environments.by_digest([version.image.environment for version in versions if version.image.environment]).items():
        try:
            wanted[key] = environment_locks.attach(run.state, recipe)
            wanted[key]["update"] = any(_asks_for_update(version, update) for version in waiting[key])
        except Failure as failure:
            unreadable[key] = failure.problem
    answer: EnvironmentResults = (
        _build_environments(play, run, versions, wanted) if wanted else {"changed": False, "built": {}, "problems": {}}
    )
    answer["problems"] = {**{key: builder.on_builder(run, each) for key, each in answer["problems"].items()}, **unreadable}
    for key, built in answer["built"].items():
        answer["changed"] |= environment_locks.keep(run, wanted[key], built)
    return answer


def _install(play: Play, run: Run, versions: list[Version]) -> tuple[EnvironmentResults, list[Problem]]:
    """Build the environments of versions that have the same sources. Stop those that fail, and return why too."""
    waiting: dict[str, list[Version]] = {}
    for version in versions:
        if version.image.environment:
            waiting.setdefault(version.image.environment["digest"], []).append(version)
    answer = _build_and_lock(play, run, versions, waiting)
    problems = list(answer["problems"].values())
    for key, problem in answer["problems"].items():
        for version in waiting[key]:
            version.stop(problem)
    for key, built in answer["built"].items():
        for version in waiting[key]:
            _use_environment(version, built)
            misfits = _misfits(version) if built["env"] is not None else []  # Check mode installs nothing to judge.
            if misfits:
                version.stop(*misfits)
                problems += misfits
    return answer, problems


def _install_environments(play: Play, run: Run) -> Outcome:
    """Have the builder install the planned environments in the hub, keep their locks, and tell each node to probe its own."""
    problems = builder.keep_kinds(play, run, [version for version in run.ready_versions() if version.is_environment])
    versions, answers = [version for version in run.ready_versions() if version.image.environment], []
    for group in builder.by_sources(versions):
        answer, found = _install(play, run, group)
        answers.append(answer)
        problems += found

    unnamed = [version for version in versions if not version.name and version.image.local_reference]
    if unnamed:
        latest = lookup.newest(builder.hub_contents(play, play.settings.read(HubSettings).hub)["releases"])
        for version in unnamed:
            _recall(version, latest.get(version.engine["name"]))
    orders.order_probes(run, [version for version in run.ready_versions() if version.is_environment])
    return {**failed_if(problems), "changed": any(answer["changed"] for answer in answers)}


def build(play: Play, run: Run) -> Outcome:
    outcomes = [_convert(play, run)] if run.agenda.convert else []
    if run.agenda.environments:
        outcomes.append(_install_environments(play, run))
    run.agenda.convert = run.agenda.environments = False
    return together(outcomes)
