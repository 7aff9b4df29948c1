"""The modules that the flow executes, each with the type of its result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypedDict, TypeVar

from ...module_utils._hub.environment_records import BuilderFacts, EnvironmentLock, EnvironmentResults, LackingPackages
from ...module_utils._hub.records import HubContents, SifResults
from ...module_utils._node.lock_host import Visit
from ...module_utils._registry.serving import ReaderEndpoint
from ...module_utils._types import (
    ClusterRecord,
    Endpoint,
    FailedReplica,
    Finding,
    LockEntry,
    NodeFacts,
    NodeVersion,
    ProbeResult,
    Problem,
    RankResult,
)

Result = TypeVar("Result")


@dataclass(frozen=True)
class Module(Generic[Result]):
    name: str


class Outcome(TypedDict, total=False):
    """What Ansible, or any of our modules, may put in a task's result."""

    changed: bool
    failed: bool
    unreachable: bool
    msg: str
    module_stdout: str
    module_stderr: str
    problem: Problem
    diff: dict[str, str] | list[dict[str, str]]


class WithWarnings(Outcome, total=False):
    problems: list[Problem]


class Survey(WithWarnings, NodeFacts):
    """The keys of NodeFacts are there if the module ran, even where the engine failed."""


class Probed(Outcome, ProbeResult):
    """The keys of ProbeResult are there if the probe ran."""


class ProbedVersions(Probed, total=False):
    versions: dict[str, Probed]


class Pulled(WithWarnings, total=False):
    failed_replicas: list[FailedReplica]


class Switched(WithWarnings):
    versions: dict[str, NodeVersion]
    default_version: str | None
    not_switched: dict[str, Problem]


class Acted(WithWarnings):
    findings: list[Finding]
    action: str | None
    drain_reason: str | None
    schedulers: list[str]


class Reduced(Outcome, total=False):
    result: RankResult | None


class Cleaned(WithWarnings, total=False):
    """A clean-up that ran has these keys, even if it failed."""

    removed: list[str]
    freed: int


class RegistryCleaned(Cleaned, total=False):
    kept: list[str]


class Served(WithWarnings, total=False):
    ready: bool
    registry: Endpoint


class MirroredImage(TypedDict):
    name: str
    digest: str
    problem: Problem | None


class Mirrored(Outcome, total=False):
    images: list[MirroredImage]
    digests: dict[str, dict[str, str]]  # by name and platform


class ReplicaVisited(WithWarnings, total=False):
    """These keys are there unless it failed."""

    registry: ReaderEndpoint | None
    platform: str
    is_whole: bool
    damaged: list[str]


class RegistryContents(TypedDict):
    present: list[str]
    needs_image: bool
    platform: str


class AskedContents(RegistryContents, total=False):
    obstacle: Problem | None  # why the registry could not be asked


class Records(TypedDict):
    records: list[ClusterRecord]


class Downloaded(TypedDict):
    lock: EnvironmentLock


# On nodes
NODE_INFO = Module[Survey]("node_info")
PREPARE_NODE = Module[Survey]("_prepare_node")
IMAGE_PULL = Module[Pulled]("image_pull")
IMAGE_VERIFY = Module[ProbedVersions]("image_verify")
ALLREDUCE = Module[Reduced]("_allreduce")
IMAGE_ACTIVATE = Module[Switched]("image_activate")
PROFILE = Module[Outcome]("_profile")
ACT = Module[Acted]("_act")
NODE_CLEANUP = Module[Cleaned]("_node_cleanup")

# On the mirror host, the lock host and replicas
IMAGE_INFO = Module[LockEntry]("image_info")
REGISTRY = Module[Served]("registry")
IMAGE_MIRROR = Module[Mirrored]("image_mirror")
REGISTRY_PORTS = Module[Outcome]("_registry_ports")
REGISTRY_CONTENTS = Module[AskedContents]("_registry_contents")
REGISTRY_CLEANUP = Module[RegistryCleaned]("_registry_cleanup")
REPLICA = Module[ReplicaVisited]("_replica")
CLUSTER_LOCK = Module[Visit]("_cluster_lock")
CLUSTER_RECORDS = Module[Records]("_cluster_records")

# On the builder
SIF = Module[SifResults]("_sif")
ENVIRONMENT = Module[EnvironmentResults]("_environment")
BUILDER_INFO = Module[BuilderFacts]("_builder_info")
HUB_INFO = Module[HubContents]("_hub_info")
HUB_FILES = Module[Cleaned]("_hub_files")
HUB_PACKAGES = Module[LackingPackages]("_hub_packages")

# On the machine that exports a bundle
EXPORT = Module[Outcome]("_export")
EXPORT_PACKAGES = Module[Downloaded]("_export_packages")
