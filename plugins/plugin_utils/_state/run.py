"""What the controller knows of one use of the role. Each fleet step loads it, changes it and saves it.

It lies in Ansible's temporary folder. In a registered variable, every host would get a copy of the whole fleet, and Ansible
would template that for each. It holds no secret.
"""

from __future__ import annotations

import pickle
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils._hub.environment_records import EnvironmentLock
from ...module_utils._node.state import UNNAMED
from ...module_utils._problems import Failure
from ...module_utils._system.lease import Lease
from ...module_utils._types import Cleanup, ClusterRecord, Endpoint, Lock, Problem
from .._settings.groups import RegistrySettings
from .._settings.tags import TAGS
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
class Roster:
    """Which hosts the run is about, and what their settings ask for."""

    members: list[str] = field(default_factory=list)  # the cluster's nodes, whether or not they take part
    hosts: list[str] = field(default_factory=list)  # all that take part, in the play's order
    unsurveyed: dict[str, Problem] = field(default_factory=dict)  # those that could not be surveyed, and why
    spared: set[str] = field(default_factory=set)  # those whose pytorch_fail_on_error is false
    wishes: dict[str, Wish] = field(default_factory=dict)  # by version; the unnamed one is there if it is a host's default
    run_wide: dict[str, str] = field(default_factory=dict)  # fingerprints of the first host's run-wide settings
    inventory_name: str | None = None  # set if the state folder is the default one of an inventory file


@dataclass
class Claim:
    """The run lock."""

    host: str | None = None  # the lock host, which also keeps the cluster's record; None if the run has none
    is_slice: bool = False  # The run leaves the lock file and the hub alone, so its lock covers only its own nodes.
    in_state_folder: bool = False
    on_lock_host: bool = False


@dataclass
class Pinning:
    """What the run has for the lock file, and has not written yet."""

    pins: dict[str, Pins] = field(default_factory=dict)  # by version
    moved_locks: list[EnvironmentLock] = field(default_factory=list)  # of environments
    offered: Entries = field(default_factory=dict)  # by the bundle that is being imported
    record: ClusterRecord | None = None  # the cluster's, once a step has needed it
    starts_afresh: bool = False  # There is no lock file to be stale, so the run takes over the cluster's revisions.
    has_taken_over: bool = False  # those on the lock host too
    keeps_lock_file: bool = True  # False for the runs that only read it


@dataclass
class Registry:
    """The cluster's first registry, and its replicas."""

    host: str = "localhost"  # the mirror host, where skopeo runs
    is_sites: bool = False
    settings: RegistrySettings | None = None  # of our own, with its address filled in
    endpoint: Endpoint = field(default_factory=lambda: Endpoint(address=""))  # as nodes reach it, without credentials
    images: list[PlannedImage] = field(default_factory=list)  # what it must hold
    answers: bool = True
    closed_port: Problem | None = None  # what it has said of its firewall
    replicas: dict[str, Replica] = field(default_factory=dict)  # by host
    program_digests: dict[str, str] = field(default_factory=dict)  # platform -> Distribution's image, which it holds for replicas


@dataclass
class Hub:
    builder: str | None = None
    path: str | None = None  # on the builder


@dataclass
class Agenda:
    """The steps that the run needs. Those that nodes take follow from each node's own record."""

    tags: Collection[str] = TAGS  # those whose steps the command line has chosen
    claim: bool = False
    mirror: bool = False
    replicas: bool = False
    convert: bool = False
    environments: bool = False
    canaries: bool = False
    pin: bool = False
    mend_replicas: bool = False
    pair_groups: list[list[str]] = field(default_factory=list)  # the hosts that are measured in pairs among each other
    pair_round: int = 0  # counted from 1


@dataclass
class Removal:
    """A prune or an uninstall."""

    is_uninstall: bool = False
    remaining_users: list[str] = field(default_factory=list)  # the hosts that keep an uninstall from removing what is shared
    done: dict[str, Cleanup | None] = field(default_factory=dict)  # by host, "(registry)" and "(hub)"


@dataclass
class Verdict:
    notes: list[str] = field(default_factory=list)  # lines for below the table
    summary: list[str] = field(default_factory=list)  # the table and all that follows it
    entries: dict[str, ReportEntry] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # host -> the message with which it fails


@dataclass
class Run:
    folder: Path
    check_mode: bool
    state: StateFolder
    report_dir: Path
    scope: str = DECLARED

    nodes: dict[str, Host] = field(default_factory=dict)  # the hosts that were surveyed
    lock: Lock = field(default_factory=lock_file.empty)  # the lock file, with the cluster's identity, as far as the run has come
    problems: list[Problem] = field(default_factory=list)  # of the run as a whole
    refusal: Problem | None = None  # what ended the run early

    roster: Roster = field(default_factory=Roster)
    agenda: Agenda = field(default_factory=Agenda)
    claim: Claim = field(default_factory=Claim)
    pinning: Pinning = field(default_factory=Pinning)
    registry: Registry = field(default_factory=Registry)
    hub: Hub = field(default_factory=Hub)
    removal: Removal = field(default_factory=Removal)
    verdict: Verdict = field(default_factory=Verdict)

    @property
    def declared(self) -> set[str]:
        """The names in any host's pytorch_versions."""
        return self.roster.wishes.keys() - {UNNAMED}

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
        return self.pinning.pins.setdefault(version, Pins())

    @property
    def has_new_pins(self) -> bool:
        return any(pins.entries for pins in self.pinning.pins.values())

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
        return {**run_lock.this_run(), "machines": machines, "is_slice": self.claim.is_slice}

    def take_lock(self) -> None:
        """Keep other runs with this state folder from changing the cluster, until this one ends."""
        if not self.check_mode:
            run_lock.take(self.state.path, self.lease, self.nodes_at_work)
            self.claim.in_state_folder = True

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
