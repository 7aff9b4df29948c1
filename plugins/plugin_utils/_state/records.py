"""The records that the controller stores. docs/reference/formats.md describes the files."""

from __future__ import annotations

from typing import TypedDict

from ...module_utils._hub.environment_records import EnvironmentLock, Target
from ...module_utils._types import Allreduce, DeviceResult, Donor, Finding, Hold, HostHolds, Links, MirrorImage, Problem


class Rejection(Problem):
    """Why a node did not get an image that it would have preferred."""

    name: str


class ReportImage(TypedDict):
    name: str
    digest: str | None  # None in check mode, while the name is not resolved
    local_reference: str | None
    created: str | None
    recipe: str | None


class _NetworkKeys(Allreduce):
    nodes: int


class NetworkAllreduce(_NetworkKeys, total=False):
    pair_gbps: float  # the node's best with one other node


class _EntryKeys(TypedDict):
    status: str
    checked_at: str
    vendor: str | None
    accelerator: str
    cpu: str | None
    driver_version: str | None
    engine: str | None
    namespace: str | None
    image: ReportImage | None
    candidate_image: ReportImage | None  # one that was planned or tested, and that the node did not take
    active_digest: str | None
    active_recipe: str | None
    rejected_images: list[Rejection]
    run_flags: list[str]
    verify_level: str | None
    torch_version: str | None
    torch_file: str | None
    devices: list[DeviceResult]
    allreduce: Allreduce | None
    network_allreduce: NetworkAllreduce | None
    problems: list[Problem]  # those found just now, and one for each other open finding
    findings: list[Finding]  # the open ones that count
    versions: dict[str, ReportEntry]  # by name; the other keys describe the default


class ReportEntry(_EntryKeys, total=False):
    """A node in report.json, and the variable pytorch_result."""

    version: str  # the name of the one that this entry describes, if it has one
    links: Links
    active_ports: int  # of its RDMA adapters
    drain_reason: str  # ours, if its scheduler has the node drained for it


class _HistoryKeys(TypedDict):
    report: ReportEntry | None
    vendor: str | None  # of the image that it last ran
    holds: list[str] | None  # its active and previous image, as the registry knows them; None if it was never surveyed
    rates: dict[str, list[float]]
    # These stand in for the state of a node that has lost its own, as a diskless one does.
    cards: list[str]
    hold: Hold | None
    machine: str | None


class NodeHistory(_HistoryKeys, total=False):
    """nodes/<host>.json: what is known of a node from earlier runs."""

    versions: dict[str, Hold | None]  # the names in its pytorch_versions, each with its hold
    offered: HostHolds  # the versions that it had, whatever its settings said
    pulled_again: list[str]  # the builds that a second pull has not mended
    findings: list[Finding]  # a copy of the node's own list, for when it is down or has lost that
    devices: list[DeviceResult]  # the last that were seen, while the report has none


class KnownHub(TypedDict):
    """hub.json."""

    hub: str
    builder: str


class _ContentsKeys(TypedDict):
    format: int
    images: list[MirrorImage]
    registry_image: MirrorImage | None


class BundleContents(_ContentsKeys, total=False):
    """bundle.json. A bundle with only the unnamed version's images has none of these keys."""

    versions: dict[str, list[str]]  # the names in the bundle's lock.json that each version uses; "" is the unnamed one
    environments: list[EnvironmentLock]
    left_out_packages: list[str]  # the checksums of those that the site's hub has


class KindCard(TypedDict):
    """As much of a card as the choice of an image depends on."""

    vendor: str
    model: str
    arch: str | None
    brand: str | None
    cuda_version: str | None


class NodeKind(TypedDict):
    """Nodes that would all get the same image."""

    vendor: str
    platform: str
    driver_version: str | None
    cards: list[KindCard]
    catalog: str
    images: list[str] | None
    ignore_checks: list[str]


class WantedImage(TypedDict):
    name: str
    platform: str


class EnvironmentNeed(TypedDict):
    """What an environment is to hold, wherever that comes from."""

    tool: str
    platform: str
    torch: str
    python: str  # empty leaves the choice to the solver or the builder
    packages: list[str]
    builds: list[str]  # those that the nodes can run, best first


class Misfit(TypedDict):
    """As much of a problem as the export needs to raise it."""

    code: str
    message: str
    remedy: str


class WantedEnvironment(EnvironmentNeed):
    """An environment in a request."""

    version: str  # its name in pytorch_versions, if it has one
    recipe: str  # the folder of the site's recipe, under which the bundle's lock is to be offered
    channels: list[str]  # the site's, if they are names that mean the same outside; otherwise empty
    pypi_misfit: Misfit | None
    target: Target
    lock: EnvironmentLock | None


class WantedImages(TypedDict):
    """What one version needs of images."""

    kinds: list[NodeKind]
    pinned: dict[str, str]  # name -> digest


class _RequestKeys(WantedImages):
    format: int
    present: list[Donor]
    registry_image: WantedImage | None


class BundleRequest(_RequestKeys, total=False):
    """request.json. Its own kinds and pinned are the unnamed version's, and a site with only that has none of these keys."""

    versions: dict[str, WantedImages]
    environments: list[WantedEnvironment]
    present_packages: list[str]  # checksums
