"""What the fleet steps need to work with registries, through the mirror host."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure
from ...module_utils._registry.refusals import CACHE_REMEDY, means_absent
from ...module_utils._registry.service import writer_endpoint
from ...module_utils._registry.sources import as_upstream
from ...module_utils._system.own_registry import is_its_ca
from ...module_utils._system.reference import Reference, parse_address, parse_reference, stored_as
from ...module_utils._types import Donor, Endpoint, LockEntry, MirrorImage, PlatformImage, Problem, Upstream
from ...module_utils._vendors.known import VENDORS
from .._ansible import logins
from .._ansible.addresses import address_of, with_brackets
from .._planning import lineup
from .._planning.resolver import CUT_OFF, Resolver
from .._settings import inventory
from .._settings.groups import DEFAULT, OmniaRegistry, RegistrySettings, SourceSettings
from .._settings.reading import as_data
from .._state import lock_file
from .._state.plan import PlannedImage
from .._state.run import Run
from .._state.version import Version
from . import record, results
from .results import Outcome
from .step import FleetAction

# Problems of the host itself, and not of an image or a registry that it asks.
OF_THE_HOST = ("unreachable", "no_answer", "step_failed", "package_failed")


class SourceArguments(TypedDict):
    """The options with which a module reaches upstreams."""

    upstreams: list[Upstream | OmniaRegistry]
    proxy: str
    no_proxy: list[str]
    retries: int


class RegistryContents(TypedDict):
    """What the module _registry_contents returns."""

    present: list[str]
    needs_image: bool
    platform: str


class AskedContents(RegistryContents, total=False):
    obstacle: Problem | None  # why the registry could not be asked


class MirrorPlan(Outcome, total=False):
    """The inputs of the role pytorch_mirror."""

    needs_mirror: bool  # In check mode it may, although no image could be resolved.
    images_file: str  # a list of MirrorImage, as JSON
    registry: dict[str, str | int]  # the fields of RegistrySettings
    scrub: bool
    cluster: str  # whose the images are
    has_replicas: bool
    changes_cluster: bool  # whether the run needs the cluster's run lock


def on_mirror_host(run: Run, problem: Problem) -> Problem:
    """Word a problem of the mirror host so that nobody takes it for the node's own."""
    code = "registry_unreachable" if problem["code"] in ("unreachable", "no_answer") else problem["code"]
    return {**problem, "code": code, "message": f"On the mirror host {run.mirror_host}: {problem['message']}"}


def source_arguments(sources: SourceSettings) -> SourceArguments:
    return {"upstreams": sources.upstreams, "proxy": sources.proxy, "no_proxy": sources.no_proxy, "retries": sources.retries}


def _resolving_arguments(sources: SourceSettings, name: str, is_update: bool) -> SourceArguments:
    """Return where to resolve a name. A site that only pulls may have no way to the upstream, so its registry is first.

    Omnia never renews a tag in its registry, so an update from there would stand still or go back.
    """
    arguments, site = source_arguments(sources), sources.registry
    if is_update:
        arguments["upstreams"] = [each for each in sources.upstreams if "omnia" not in each]
    if site and not site.push:
        arguments["upstreams"] = [as_upstream(site.endpoint, name, None), *arguments["upstreams"]]
    return arguments


class Fetcher:
    """Resolves names with the module image_info. It has skopeo installed if the mirror host lacks that."""

    def __init__(self, action: FleetAction, run: Run) -> None:
        self.action, self.run = action, run
        self.changed = False

    def _is_in_a_cache(self, name: Reference) -> bool:
        """Say whether the site's registry serves a name under the upstream's own path, as a proxy cache does."""
        site = self.action.settings.read(SourceSettings).registry
        if not site:
            return False
        arguments = {"name": str(name), "platforms": [], "upstreams": [{**site.endpoint, "host": name.host}], "retries": 0}
        try:
            self.action.require("image_info", arguments, long=True)
        except Failure:
            return False
        return True

    def _describe(self, name: str, version: str, platforms: list[str]) -> LockEntry:
        reference, is_tag = parse_reference(name), ":" not in version
        exact_name = f"{reference.host}/{reference.repository}{':' if is_tag else '@'}{version}"
        is_update = is_tag and any(name in entries for entries in lock_file.by_version(self.run.lock).values())
        sources = _resolving_arguments(self.action.settings.read(SourceSettings), name, is_update)
        try:
            found: LockEntry = self.action.require("image_info", {"name": exact_name, "platforms": platforms, **sources}, long=True)
        except Failure as failure:
            if failure.problem["code"] in CUT_OFF and self._is_in_a_cache(reference):
                remedy = f"pytorch_registry serves this image under the upstream's own path. {CACHE_REMEDY}"
                raise Failure.of({**failure.problem, "remedy": remedy}) from failure
            raise
        return {"digest": found["digest"], "platforms": found["platforms"]}

    def _describe_with_skopeo(self, name: str, version: str, platforms: list[str]) -> LockEntry | None:
        try:
            return self._describe(name, version, platforms)
        except Failure as failure:
            if failure.problem["code"] != "skopeo_missing":
                raise
        self.changed = True
        if self.run.check_mode:
            return None
        self.action.require("image_mirror", {"images": []}, long=True)  # With no image, it only installs skopeo.
        return self._describe(name, version, platforms)

    def __call__(self, name: str, version: str, platforms: list[str]) -> LockEntry | None:
        try:
            return self._describe_with_skopeo(name, version, platforms)
        except Failure as failure:
            if failure.problem["code"] in OF_THE_HOST:
                raise Failure.of(on_mirror_host(self.run, failure.problem)) from failure
            raise

    def resolver(self, name: str = UNNAMED, is_default: bool = True, on_nodes: Sequence[Version] = ()) -> Resolver:
        """Return a resolver that starts from a version's pins, then from those of the others, and then from what bundles offer."""
        run, asked = self.run, self.action.settings.read(SourceSettings).update
        outgoing = [each.started_with for each in on_nodes if each.started_with]
        defaults = list(dict.fromkeys(each.host.default for each in on_nodes if each.host.active))
        return Resolver(
            self,
            locked=lock_file.pins_of(run.lock, name),
            of_others=lineup.pins_of_others(run.lock, name, defaults),
            imported=record.offers(run),
            update=[*asked, *VENDORS] if name in asked or (is_default and DEFAULT in asked) else asked,
            deployed={deployment["image"]["name"] for deployment in outgoing},
            lock_name=str(run.state.lock_file),
        )


def describe_stored(action: FleetAction, run: Run, name: str, digest: str, platform: str) -> PlatformImage | None:
    """Read an image's layers from the cluster's registry, and ask no upstream. None if the registry lacks it."""
    site, reference = action.settings.read(SourceSettings).registry, parse_reference(name)
    endpoint = site.endpoint if site else writer_endpoint(action.settings.read(RegistrySettings).registry_push_port)
    arguments = {
        "name": f"{reference.host}/{reference.repository}@{digest}",
        "platforms": [platform],
        "upstreams": [as_upstream(endpoint, name, reference.host)],
    }
    try:
        image: PlatformImage | None = action.require("image_info", arguments, long=True)["platforms"].get(platform)
    except Failure as failure:
        if not means_absent(failure.problem):
            raise Failure.of(on_mirror_host(run, failure.problem)) from failure
        return None
    return image


def _own_registry(action: FleetAction, run: Run) -> RegistrySettings:
    """Return the settings of our registry, with the name under which nodes reach it filled in."""
    given = action.settings.read(RegistrySettings)
    name = given.registry_address or address_of(run.mirror_host, action.variables["hostvars"], inventory.nodes(action.groups))
    return replace(given, registry_address=with_brackets(name))


def choose_registry(action: FleetAction, run: Run) -> MirrorPlan:
    """Record how nodes will reach the registry, and return the settings with which ours is to run."""
    site = action.settings.read(SourceSettings).registry
    run.has_site_registry = site is not None
    if site:
        run.registry = {"address": site.endpoint["address"], "ca_cert": site.endpoint.get("ca_cert")}
        auth = site.endpoint.get("auth")
        if auth and is_its_ca(run.registry["ca_cert"]):  # It is another cluster's, so nodes keep its login too.
            logins.remember(run.registry, auth)
        return {"registry": as_data(action.settings.read(RegistrySettings))}
    own = _own_registry(action, run)
    run.registry = {"address": f"{own.registry_address}:{own.registry_port}", "ca_cert": None}
    return {"registry": as_data(own)}


def reader(action: FleetAction, run: Run) -> Endpoint:
    """Return how a builder pulls from the registry, with the credentials that the run itself does not keep."""
    site = action.settings.read(SourceSettings).registry
    return site.endpoint if site else run.registry


def locate(run: Run, image: PlannedImage) -> None:
    """Give a resolved image its reference in the registry."""
    address = parse_address(run.registry["address"], "The registry's address")
    image.in_registry = image.local_reference = address.locate(stored_as(image.name, image.digest))


def list_in_file(run: Run, images: list[MirrorImage]) -> str:
    """Write the images to a file and return its path. In a task's result, a failure would print every layer of them."""
    path = run.folder / "images.json"
    path.write_text(json.dumps(images))
    return str(path)


def images_to_mirror(run: Run) -> MirrorPlan:
    resolved = [image.for_mirror() for image in run.images if image.digest]
    return {"needs_mirror": bool(run.images), "images_file": list_in_file(run, resolved), "cluster": run.cluster}


def registry_contents(action: FleetAction, images: list[MirrorImage], donors: list[Donor]) -> AskedContents:
    """Ask which of these the registry has."""
    site = action.settings.read(SourceSettings).registry
    arguments = {"images": images, "donors": donors, "image": action.settings.read(RegistrySettings).registry_image}
    where = {"registry": site.endpoint} if site else {}
    contents: AskedContents = action.require("_registry_contents", {**arguments, **where}, long=True)
    return contents


class MirroredImage(TypedDict):
    name: str
    digest: str
    problem: Problem | None


class RegistryOutcome(Outcome, total=False):
    ready: bool
    registry: Endpoint


class MirrorOutcome(Outcome, total=False):
    images: list[MirroredImage]


def _withdraw(run: Run, lacking: dict[tuple[str, str], Problem]) -> None:
    """Give up the images, by name and digest, that the registry cannot serve. Nodes that already hold theirs go on."""
    for version in run.ready_versions():
        problem = lacking.get((version.image.name, version.image.digest))
        if problem and not version.has_image(version.image.local_reference):
            version.stop(problem)
    run.images = [image for image in run.images if (image.name, image.digest) not in lacking]
    for (name, digest), problem in lacking.items():
        for pins in run.pins.values():
            digests = [image["digest"] for image in pins.entries[name]["platforms"].values()] if name in pins.entries else []
            if digest in digests:
                del pins.entries[name]
        if problem not in run.problems:
            run.problems.append(problem)


def take_mirror(run: Run, served: RegistryOutcome | None, mirrored: MirrorOutcome | None) -> None:
    """Take the results of the role pytorch_mirror. None is a task that did not run."""
    outage = results.failure_of(served) if served else None
    if served and not outage:
        run.registry_answers = served["ready"]
        run.registry["ca_cert"] = served["registry"].get("ca_cert")
    if mirrored and "images" not in mirrored:
        outage = outage or results.failure_of(mirrored)
    if outage:
        run.registry_answers = False
        _withdraw(run, {(image.name, image.digest): on_mirror_host(run, outage) for image in run.images})
    elif mirrored:
        _withdraw(run, {(each["name"], each["digest"]): each["problem"] for each in mirrored["images"] if each["problem"]})
