"""What the controller knows of one use of the role. Each fleet step loads it, changes it and saves it.

It lives in a temporary folder of its own, which the last step removes. In a registered variable, every host would get a
copy of the whole fleet, and Ansible would template that for each. It holds no secret.
"""

from __future__ import annotations

import pickle
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils._hub.environment_records import EnvironmentLock
from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure
from ...module_utils._system.lease import Lease
from ...module_utils._types import Cleanup, ClusterRecord, Endpoint, Lock, Problem
from . import lock_file, run_lock
from .history import StateFolder
from .host import Host
from .lock_file import Entries
from .plan import PlannedImage
from .records import ReportEntry
from .replica import Replica
from .version import Version

# Which versions a run is about: those that the settings name, only the environments among them, or those that nodes have.
DECLARED, ENVIRONMENTS, HELD = "declared", "environments", "held"


@dataclass
class Pins:
    """What a run would write to the lock file, for one version."""

    entries: Entries = field(default_factory=dict)
    moved: set[str] = field(default_factory=set)  # the names that the lock file has with another digest
    from_upstream: set[str] = field(default_factory=set)  # the names whose tags a registry has just answered for
    canary_objected: bool = False


@dataclass
class Wish:
    """What the settings of a run's hosts ask of one version."""

    is_default: bool = False  # on any of them
    images: set[str] = field(default_factory=set)  # the names among which they choose, as the settings have them


@dataclass
class Run:
    folder: Path
    check_mode: bool
    state: StateFolder
    report_dir: Path
    mirror_host: str
    run_wide: dict[str, str] = field(default_factory=dict)  # fingerprints of the first host's run-wide settings

    scope: str = DECLARED
    wishes: dict[str, Wish] = field(default_factory=dict)  # by version; the unnamed one is there if it is a host's default
    inventory_name: str | None = None  # set if the state folder is the default one of an inventory file
    lock_host: str | None = None  # keeps the run lock and the cluster's record; None if the run has no host for that

    members: list[str] = field(default_factory=list)  # the cluster's nodes, whether or not they take part
    hosts: list[str] = field(default_factory=list)  # all that take part, in the play's order
    nodes: dict[str, Host] = field(default_factory=dict)  # those that were surveyed
    unsurveyed: dict[str, Problem] = field(default_factory=dict)  # those that could not be, and why

    problems: list[Problem] = field(default_factory=list)  # of the run as a whole
    refusal: Problem | None = None  # what ended the run early
    is_slice: bool = False  # It leaves the lock file and the hub alone, so its run lock covers only its own nodes.
    has_lock: bool = False  # in the state folder
    has_cluster_lock: bool = False  # on the lock host

    lock: Lock = field(default_factory=lock_file.empty)  # the lock file, with the cluster's identity, as far as the run has come
    starts_afresh: bool = False  # There is no lock file to be stale, so the run takes over the cluster's revisions.
    has_taken_over: bool = False  # those on the lock host too
    keeps_lock_file: bool = True  # False for the runs that only read it

    images: list[PlannedImage] = field(default_factory=list)  # what the registry must hold
    pins: dict[str, Pins] = field(default_factory=dict)  # by version
    moved_locks: list[EnvironmentLock] = field(default_factory=list)  # of environments; not stored yet
    offered: Entries = field(default_factory=dict)  # by the bundle that is being imported
    record: ClusterRecord | None = None  # the cluster's, once a step has needed it
    registry: Endpoint = field(default_factory=lambda: Endpoint(address=""))  # as nodes reach it, without credentials
    has_site_registry: bool = False
    registry_answers: bool = True
    closed_port: Problem | None = None  # what the registry has said of its firewall
    replicas: dict[str, Replica] = field(default_factory=dict)  # by host
    program_digests: dict[str, str] = field(default_factory=dict)  # platform -> Distribution's image, in the first registry
    pair_groups: list[list[str]] = field(default_factory=list)  # the hosts that are measured in pairs among each other

    builder: str | None = None
    hub: str | None = None  # its path on the builder
    remaining_users: list[str] = field(default_factory=list)  # the hosts that keep an uninstall from removing what is shared
    cleanups: dict[str, Cleanup | None] = field(default_factory=dict)  # by host, "(registry)" and "(hub)"

    notes: list[str] = field(default_factory=list)  # lines for below the table
    summary: list[str] = field(default_factory=list)  # the table and all that follows it
    entries: dict[str, ReportEntry] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # host -> the message with which it fails

    @property
    def declared(self) -> set[str]:
        """The names in any host's pytorch_versions."""
        return self.wishes.keys() - {UNNAMED}

    def ready_nodes(self) -> list[Host]:
        """Return the hosts whose hardware can still be measured."""
        return [host for host in self.nodes.values() if host.lead.ready]

    def versions(self) -> list[Version]:
        """Return every version on every node."""
        return [version for host in self.nodes.values() for version in host.versions]

    def ready_versions(self) -> list[Version]:
        return [version for version in self.versions() if version.ready]

    def by_version(self) -> dict[str, list[Version]]:
        """Return the versions that share their pins, under the name that the lock file has for them."""
        found: dict[str, list[Version]] = {}
        for version in self.versions():
            found.setdefault(lock_file.present_name(self.lock, version.name), []).append(version)
        return found

    def pins_of(self, version: str = UNNAMED) -> Pins:
        return self.pins.setdefault(version, Pins())

    @property
    def has_new_pins(self) -> bool:
        return any(pins.entries for pins in self.pins.values())

    @property
    def cluster(self) -> str:
        """The identity, which the step that plans has settled."""
        if self.lock["cluster"] is None:
            raise ValueError("The run has no cluster yet")
        return self.lock["cluster"]

    @property
    def nodes_at_work(self) -> bool:
        """Whether the survey met a pull or a probe, by which a run that cannot renew its lock shows that it is alive."""
        return any(node.facts["standing"]["working"] for node in self.nodes.values())

    @property
    def lease(self) -> Lease:
        machines = [node.facts["standing"]["machine"] for node in self.nodes.values()]
        return {**run_lock.this_run(), "machines": machines, "is_slice": self.is_slice}

    def take_lock(self) -> None:
        """Keep other runs with this state folder from changing the cluster, until this one ends."""
        if not self.check_mode:
            run_lock.take(self.state.path, self.lease, self.nodes_at_work)
            self.has_lock = True

    def refuse(self, failure: Failure) -> None:
        self.refusal = failure.problem
        for node in self.nodes.values():
            node.stop(failure.problem)

    def save(self) -> None:
        (self.folder / "run.pickle").write_bytes(pickle.dumps(self))

    @staticmethod
    def load(folder: Path) -> Run:
        """Only this run can write to the folder, so its pickle is safe to read."""
        run: Run = pickle.loads((folder / "run.pickle").read_bytes())
        return run
