"""Makes a node's plan: its image and launch spec, or the problems that stand in their way. All pure."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace

from ...module_utils._node import launch
from ...module_utils._node.state import is_pinned
from ...module_utils._problems import ERROR, Failure, errors, problem
from ...module_utils._system.fileio import fingerprint
from ...module_utils._types import DeployedImage, Deployment, LaunchSpec, NodeFacts, PlatformImage, Problem
from .._settings import site_image
from .._settings.groups import NodeSettings
from .._state.host import Host
from .._state.lock_file import Entries
from .._state.plan import Plan, PlannedImage
from .._state.version import Version
from . import environments
from .catalog import AUTO, candidates, is_omnias, settled
from .choice import Choice, Lookup, Target, choose_image
from .resolver import Resolver


def cards_of(facts: NodeFacts) -> list[str]:
    """Return the PCI addresses of the cards of the node's vendor."""
    return launch.addresses_of(facts["accelerator"])


def expected_cards(host: Host, remembered: list[str]) -> list[str]:
    """Return the cards that a node ought to have: the most that it or its history knows of, less those that are ignored.

    Firmware may renumber the bus, so other addresses are no loss as long as there are as many.
    """
    present, membership = cards_of(host.facts), host.membership
    if host.settings.vendor == "cpu" or host.worked_before not in (None, host.facts["accelerator"]["vendor"]):
        return present
    in_use = [unit["pci_address"] for unit in host.active["spec"]["units"] if unit["pci_address"]] if host.active else []
    in_its_state = [] if host.is_clone else [membership["cards"] if membership else [], list(dict.fromkeys(in_use))]
    earlier = [[each for each in cards if each not in host.settings.ignore_devices] for cards in (remembered, *in_its_state)]
    return max([present, *earlier], key=len)


def assess(host: Host, settings: NodeSettings) -> tuple[str | None, list[Problem]]:
    """Return the vendor whose image the node gets, or None, and the problems of its hardware. settings are a version's."""
    vendor, problems = launch.assess(
        host.facts["accelerator"], settings.vendor, settings.require_accelerator, host.worked_before, settings.ignore_checks
    )
    if vendor:
        problems += launch.missing_cards(host.cards, cards_of(host.facts))
    return vendor, problems


def target_of(version: Version, vendor: str) -> Target:
    accelerator, settings = version.facts["accelerator"], version.settings
    return Target(
        vendor=vendor,
        platform=version.facts["platform"],
        driver_version=accelerator["driver_version"],
        cards=launch.usable_cards(accelerator, vendor),
        catalog="current" if settings.catalog == AUTO else settings.catalog,
        images=settings.images,
        ignore_checks=settings.ignore_checks,
        facts=version.facts,
    )


def _launch_spec(version: Version, vendor: str) -> tuple[LaunchSpec, list[Problem]]:
    settings = version.settings
    options = launch.LaunchOptions(
        settings.launch_flags, settings.shm_size, settings.engine_args, settings.apptainer_args, settings.ignore_checks
    )
    return launch.launch_spec(version.facts, version.engine, vendor, options)


def plan_with(version: Version, choose: Callable[[str], Choice]) -> Plan:
    """Plan a deployment of whatever choose(vendor) gives."""
    vendor, hardware_problems = assess(version.host, version.settings)
    store = version.facts["store"]
    if vendor is None or store is None:
        return Plan(vendor, problems=hardware_problems)
    spec, obstacles = _launch_spec(version, vendor)
    if store["in_ram"] and not version.uses_hub:
        in_ram = problem("store_in_ram", f"{store['path']} is in RAM, where an image would take memory from jobs")
        obstacles += launch.overridden([in_ram], version.settings.ignore_checks)
    choice = choose(vendor)
    problems = hardware_problems + obstacles + choice.problems
    return Plan(vendor, choice.image, spec, choice.rejected, problems, ready=bool(choice.image) and not errors(obstacles))


def _existing_sif(version: Version, path: str) -> PlannedImage:
    """Plan a file that exists already. Until the builder has read it, it is taken for what the node knows at that path."""
    known = version.started_with["image"] if version.started_with and version.started_with["image"]["name"] == path else None
    digest = known["digest"] if known else f"sha256:{fingerprint(path)}"
    return PlannedImage(path, digest, version.facts["platform"], local_reference=path, recipe=digest)


def plan_environment(version: Version) -> Plan:
    """Plan a conda environment or a venv with the build of PyTorch that fits the node."""

    def choose(vendor: str) -> Choice:
        try:
            recipe = environments.recipe(version.facts, vendor, version.settings, version.settings.conda_channels)
        except Failure as failure:
            return Choice(problems=[failure.problem])
        return Choice(PlannedImage(recipe["name"], recipe["digest"], recipe["platform"], environment=recipe))

    return plan_with(version, choose)


def settle_catalog(version: Version, resolver: Resolver) -> None:
    """Give a node whose pytorch_catalog is auto the catalog that this means for it."""
    vendor, running = assess(version.host, version.settings)[0], version.started_with["image"]["name"] if version.started_with else None
    if vendor and version.settings.catalog == AUTO and not version.settings.images.get(vendor):
        version.settings = replace(version.settings, catalog=resolver.catalog_for(AUTO, vendor, running))
        version.leaves_omnia = vendor in resolver.update and running is not None and is_omnias(vendor, running)


def plan_image(version: Version, lookup: Lookup) -> Plan:
    """Plan a deployment of the container image, or the site's own image, that fits the node."""

    def choose(vendor: str) -> Choice:
        if vendor in version.sif_files:
            return Choice(_existing_sif(version, version.sif_files[vendor]))
        own = site_image.own_name(version.settings.site_image)
        if own is None:
            return choose_image(target_of(version, vendor), lookup)
        name, digest = own
        return Choice(PlannedImage(name, digest, version.facts["platform"], recipe=digest))

    return plan_with(version, choose)


def plan_as(version: Version, image: PlannedImage, *problems: Problem) -> Plan:
    """Plan a deployment of an image that has been chosen already."""
    return plan_with(version, lambda _vendor: Choice(image, problems=list(problems)))


def pinned_image(locked: Entries, name: str, platform: str) -> PlatformImage | None:
    return locked[name]["platforms"].get(platform) if name in locked else None


def _lock_drift(image: DeployedImage, pinned: PlatformImage | None) -> list[Problem]:
    if not is_pinned(image) or (pinned and pinned["digest"] == image["digest"]):
        return []
    in_lock_file = pinned["digest"][:19] if pinned else "no such image"
    return [problem("drift", f"It runs {image['name']} at {image['digest'][:19]}; the lock file has {in_lock_file}")]


def _name_drift(version: Version, deployment: Deployment, locked: Entries) -> list[Problem]:
    image, settings = deployment["image"], version.settings
    catalog = settled(settings.catalog, deployment["vendor"], locked, {}, is_update=False, running=image["name"])
    with contextlib.suppress(Failure):  # Gaudi's name, on a node without that driver
        names = candidates(deployment["vendor"], version.facts["accelerator"]["driver_version"], settings.images, catalog)
        if image["name"] not in names and is_pinned(image):
            return [problem("drift", f"It runs {image['name']}, which is what was tested, but the settings name {names[0]}")]
    return []


def plan_existing(version: Version, deployment: Deployment | None, locked: Entries, named: bool, is_explained: bool = False) -> Plan:
    """Plan a test of a deployment that the node has, exactly as it is, and say how that has drifted.

    named is whether the image's usual name points at it. is_explained is whether the caller says why it has that image.
    """
    vendor, problems = assess(version.host, version.settings)
    if vendor is None or version.facts["engine"] is None:
        return Plan(vendor, problems=problems)
    if deployment is None:
        return Plan(
            vendor,
            problems=[
                *problems,
                problem("not_deployed", f"This node lacks the version {version.name}" if version.name else "This node has no active image"),
            ],
        )
    image = deployment["image"]
    if not version.has_image(image["local_reference"]):
        gone = problem("not_deployed", f"The active image {image['name']} is gone from {version.engine['name']}")
        return Plan(vendor, problems=[*problems, gone])

    planned, pinned = PlannedImage.from_node(image), pinned_image(locked, image["name"], version.facts["platform"])
    if pinned and pinned["digest"] == image["digest"]:
        planned.created = pinned.get("created")
    if vendor != deployment["vendor"]:
        message = f"It runs the {deployment['vendor']} image, but needs the {vendor} one"
        return Plan(vendor, planned, problems=[*problems, problem("drift", message, severity=ERROR)])

    spec, obstacles = _launch_spec(version, vendor)
    problems += obstacles + ([] if version.hold or is_explained else _lock_drift(image, pinned))
    if not named:
        problems.append(problem("drift", f"The name {image['name']} no longer points at the active image"))
    problems += [] if is_explained else _name_drift(version, deployment, locked)
    if not launch.same_launch(spec, deployment["spec"]) or version.settings.binds != deployment["binds"]:
        problems.append(problem("drift", "Its devices, flags or folders are no longer those that pytorch-run uses"))
    # The new spec has today's model names, by which peers are compared.
    as_it_is: Deployment = {**deployment, "spec": spec} if launch.same_launch(spec, deployment["spec"]) else deployment
    return Plan(vendor, planned, as_it_is["spec"], problems=problems, ready=not errors(obstacles), exactly=as_it_is)
