"""What the fleet steps need to work with registries, through the mirror host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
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
from .._state import lock_file
from .._state.plan import PlannedImage
from .._state.run import Run
from .._state.version import Version
from . import modules, record
from .modules import AskedContents, Mirrored, Outcome, Served
from .outcomes import failure_of, summarised, together
from .play import Play

# Problems of the host itself, and not of an image or a registry that it asks.
OF_THE_HOST = ("unreachable", "no_answer", "step_failed", "package_failed")


class SourceArguments(TypedDict):
    """The options with which a module reaches upstreams."""

    upstreams: list[Upstream | OmniaRegistry]
    proxy: str
    no_proxy: list[str]
    retries: int


def on_mirror_host(run: Run, problem: Problem) -> Problem:
    """Word a problem of the mirror host so that nobody takes it for the node's own."""
    code = "registry_unreachable" if problem["code"] in ("unreachable", "no_answer") else problem["code"]
    return {**problem, "code": code, "message": f"On the mirror host {run.registry.host}: {problem['message']}"}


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

    def __init__(self, play: Play, run: Run) -> None:
        self.play, self.run = play, run
        self.changed = False

    def _is_in_a_cache(self, name: Reference) -> bool:
        """Say whether the site's registry serves a name under the upstream's own path, as a proxy cache does."""
        site = self.play.settings.read(SourceSettings).registry
        if not site:
            return False
        arguments = {"name": str(name), "platforms": [], "upstreams": [{**site.endpoint, "host": name.host}], "retries": 0}
        try:
            self.play.require(modules.IMAGE_INFO, arguments)
        except Failure:
            return False
        return True

    def _describe(self, name: str, version: str, platforms: list[str]) -> LockEntry:
        reference, is_tag = parse_reference(name), ":" not in version
        exact_name = f"{reference.host}/{reference.repository}{':' if is_tag else '@'}{version}"
        is_update = is_tag and any(name in entries for entries in lock_file.by_version(self.run.lock).values())
        sources = _resolving_arguments(self.play.settings.read(SourceSettings), name, is_update)
        try:
            found = self.play.require(modules.IMAGE_INFO, {"name": exact_name, "platforms": platforms, **sources})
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
        self.play.require(modules.IMAGE_MIRROR, {"images": []})  # With no image, it only installs skopeo.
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
        run, asked = self.run, self.play.settings.read(SourceSettings).update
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


def describe_stored(play: Play, run: Run, name: str, digest: str, platform: str) -> PlatformImage | None:
    """Read an image's layers from the cluster's registry, and ask no upstream. None if the registry lacks it."""
    site, reference = play.settings.read(SourceSettings).registry, parse_reference(name)
    endpoint = site.endpoint if site else writer_endpoint(play.settings.read(RegistrySettings).registry_push_port)
    arguments = {
        "name": f"{reference.host}/{reference.repository}@{digest}",
        "platforms": [platform],
        "upstreams": [as_upstream(endpoint, name, reference.host)],
    }
    try:
        image = play.require(modules.IMAGE_INFO, arguments)["platforms"].get(platform)
    except Failure as failure:
        if not means_absent(failure.problem):
            raise Failure.of(on_mirror_host(run, failure.problem)) from failure
        return None
    return image


def _own_registry(play: Play, run: Run) -> RegistrySettings:
    """Return the settings of our registry, with the name under which nodes reach it filled in."""
    given = play.settings.read(RegistrySettings)
    name = given.registry_address or address_of(run.registry.host, play.hostvars, inventory.nodes(play.groups))
    return replace(given, registry_address=with_brackets(name))


def choose_registry(play: Play, run: Run) -> None:
    """Record how nodes will reach the registry, and the settings with which ours is to run."""
    site = play.settings.read(SourceSettings).registry
    if site:
        run.registry.endpoint = {"address": site.endpoint["address"], "ca_cert": site.endpoint.get("ca_cert")}
        auth = site.endpoint.get("auth")
        if auth and is_its_ca(run.registry.endpoint["ca_cert"]):  # It is another cluster's, so nodes keep its login too.
            logins.remember(run.registry.endpoint, auth)
    else:
        own = run.registry.settings = _own_registry(play, run)
        run.registry.endpoint = {"address": f"{own.registry_address}:{own.registry_port}", "ca_cert": None}


def registry_options(settings: RegistrySettings) -> dict[str, object]:
    """Return the options with which a module runs one of our registries."""
    return {name.removeprefix("registry_"): value for name, value in asdict(settings).items()}


def reader(play: Play, run: Run) -> Endpoint:
    """Return how a builder pulls from the registry, with the credentials that the run itself does not keep."""
    site = play.settings.read(SourceSettings).registry
    return site.endpoint if site else run.registry.endpoint


def locate(run: Run, image: PlannedImage) -> None:
    """Give a resolved image its reference in the registry."""
    address = parse_address(run.registry.endpoint["address"], "The registry's address")
    image.in_registry = image.local_reference = address.locate(stored_as(image.name, image.digest))


def registry_contents(play: Play, images: list[MirrorImage], donors: list[Donor]) -> AskedContents:
    """Ask which of these the registry has."""
    site = play.settings.read(SourceSettings).registry
    arguments = {"images": images, "donors": donors, "image": play.settings.read(RegistrySettings).registry_image}
    where = {"registry": site.endpoint} if site else {}
    return play.require(modules.REGISTRY_CONTENTS, {**arguments, **where})


def _withdraw(run: Run, lacking: dict[tuple[str, str], Problem]) -> None:
    """Give up the images, by name and digest, that the registry cannot serve. Nodes that already hold theirs go on."""
    for version in run.ready_versions():
        problem = lacking.get((version.image.name, version.image.digest))
        if problem and not version.has_image(version.image.local_reference):
            version.stop(problem)
    run.registry.images = [image for image in run.registry.images if (image.name, image.digest) not in lacking]
    for (name, digest), problem in lacking.items():
        for pins in run.pinning.pins.values():
            digests = [image["digest"] for image in pins.entries[name]["platforms"].values()] if name in pins.entries else []
            if digest in digests:
                del pins.entries[name]
        if problem not in run.problems:
            run.problems.append(problem)


def _take_mirror(run: Run, served: Served | None, mirrored: Mirrored | None) -> None:
    """None is a module that was not executed."""
    outage = failure_of(served) if served else None
    if served and not outage:
        run.registry.answers = served["ready"]
        run.registry.endpoint["ca_cert"] = served["registry"].get("ca_cert")
        run.registry.closed_port = next((each for each in served.get("problems", []) if each["code"] == "port_closed"), None)
    if mirrored and "images" not in mirrored:
        outage = outage or failure_of(mirrored)
    if outage:
        run.registry.answers = False
        _withdraw(run, {(image.name, image.digest): on_mirror_host(run, outage) for image in run.registry.images})
    elif mirrored:
        _withdraw(run, {(each["name"], each["digest"]): each["problem"] for each in mirrored["images"] if each["problem"]})


def mirror_options(play: Play, run: Run) -> dict[str, object]:
    """Return the options of image_mirror that do not depend on the images."""
    sources = play.settings.read(SourceSettings)
    site = {"registry": sources.registry.endpoint, "push": sources.registry.push} if sources.registry else {}
    return {**source_arguments(sources), **site, "cluster": run.cluster, "timeout": play.settings.value("transfer_timeout")}


def fill(play: Play, run: Run, images: list[MirrorImage], blobs: str | None = None, program: MirrorImage | None = None) -> Outcome:
    """Run our registry, unless the site has its own, and mirror the images into it. Those that it cannot serve are given up.

    blobs is a bundle's folder on the mirror host, and program is Distribution's image if the bundle has that.
    """
    served, mirrored = None, None
    if run.registry.settings:
        options = {**registry_options(run.registry.settings), **source_arguments(play.settings.read(SourceSettings))}
        served = play.call(modules.REGISTRY, {**options, "blobs": blobs, "image_digest": program["digest"]} if program else options)
    if not (served and failure_of(served)):
        scrub = any("blob_corrupt" in node.last_errors for node in run.nodes.values())
        mirrored = play.call(modules.IMAGE_MIRROR, {**mirror_options(play, run), "resolved": images, "blobs": blobs, "scrub": scrub})
    _take_mirror(run, served, mirrored)
    return together([summarised(each) for each in (served, mirrored) if each])
