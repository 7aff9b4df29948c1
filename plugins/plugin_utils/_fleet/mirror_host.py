"""What the fleet steps need to work with registries, through the mirror host."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import replace
from typing import TypedDict

from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure
from ...module_utils._registry.refusals import CACHE_REMEDY
from ...module_utils._registry.sources import as_upstream
from ...module_utils._system.own_registry import is_its_ca
from ...module_utils._system.reference import Reference, parse_address, parse_reference, stored_as
from ...module_utils._types import Donor, Endpoint, LockEntry, MirrorImage, Problem, Upstream
from ...module_utils._vendors.known import VENDORS
from .._ansible import logins
from .._ansible.addresses import address_of, with_brackets
from .._planning.resolver import CUT_OFF, Resolver
from .._settings import inventory
from .._settings.groups import DEFAULT, OmniaRegistry, RegistrySettings, SourceSettings
from .._settings.reading import as_data
from .._state import lock_file
from .._state.node import PlannedImage
from .._state.run import Run
from . import results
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

    def resolver(self, deployed: Collection[str] = (), version: str = UNNAMED, is_default: bool = True) -> Resolver:
        """Return a resolver that starts from a version's pins and from what bundles have offered.

        A new version starts from the unnamed one's pins, so that giving an image a name does not change it.
        """
        state, asked = self.run.state, self.action.settings.read(SourceSettings).update
        locked, offers = lock_file.pins_of(self.run.lock, version), lock_file.load(state.imported_file) or {}
        update = [*asked, *VENDORS] if version in asked or (is_default and DEFAULT in asked) else asked
        if version and not locked and not set(update) & set(VENDORS):
            for name, entry in self.run.lock["images"].items():
                offers[name] = entry.copy()
                offers[name].pop("previous", None)
        return Resolver(self, locked=locked, imported=offers, update=update, deployed=deployed, lock_name=str(state.lock_file))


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
    for node in run.ready_versions():
        problem = lacking.get((node.image.name, node.image.digest))
        if problem and not node.has_image(node.image.local_reference):
            node.stop(problem)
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
