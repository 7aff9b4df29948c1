"""What the controller knows of one node during a run: its hardware, what it has, and its findings."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...module_utils._node.state import UNNAMED, held_images
from ...module_utils._types import (
    Check,
    DeployedImage,
    Deployment,
    DrainCount,
    Finding,
    Hold,
    HostHolds,
    Membership,
    NodeFacts,
    NodeVersion,
    Problem,
    RankPlace,
)
from .._settings.groups import NodeSettings
from .._settings.versions import VersionSettings
from .records import NetworkAllreduce
from .suspicion import Suspicion

if TYPE_CHECKING:
    from .version import Version


@dataclass
class Rank:
    """A node's part in an all-reduce across nodes."""

    job: str  # the same for all of the group
    place: RankPlace
    timeout: int


@dataclass(eq=False, slots=True)
class Host:
    """A node that could be surveyed."""

    name: str
    settings: NodeSettings  # its own, outside pytorch_versions
    facts: NodeFacts
    run_wide: dict[str, str] = field(default_factory=dict)  # fingerprints of its run-wide settings
    pipelining: bool = True
    declared: dict[str, VersionSettings] = field(default_factory=dict)  # those of its pytorch_versions that are for its vendor
    declared_default: str = UNNAMED
    engine_problem: Problem | None = None  # why its own engine cannot be used
    versions: list[Version] = field(default_factory=list)  # those that the run is about

    # What it has. A switch brings these up to date.
    held: dict[str, NodeVersion] = field(default_factory=dict)  # by name, the retired ones too
    default: str = UNNAMED
    holds: dict[str, Hold | None] = field(default_factory=dict)  # for each version that it offers, or did until it lost its state
    holds_at: float = 0  # when those were last seen on it

    # From earlier runs
    is_clone: bool = False  # Its disk is a copy of another node's, and so its state describes that one.
    worked_before: str | None = None  # the vendor of the image that it last ran
    last_errors: set[str] = field(default_factory=set)
    cards: list[str] = field(default_factory=list)  # the PCI addresses of those that it ought to have
    pulled_again: list[str] = field(default_factory=list)  # the builds that a second pull has not mended

    # What this run has found and done
    findings: list[Finding] = field(default_factory=list)  # the open ones
    is_left_out: bool = False  # True once nothing more is to change on it
    replicas: list[str] = field(default_factory=list)  # the hosts that it asks for layers, in order
    suspicions: list[Suspicion] = field(default_factory=list)
    odd_firmware: dict[str, str] = field(default_factory=dict)  # device -> how its firmware differs from that of like cards
    network: NetworkAllreduce | None = None
    found_across_nodes: list[Problem] = field(default_factory=list)  # those of its problems that the all-reduce found
    partners: dict[str, float] = field(default_factory=dict)  # host -> the rate of their all-reduce as a pair
    drain_action: str | None = None
    drain_reason: str | None = None  # ours, if its scheduler has the node drained for it
    drained_in: list[str] = field(default_factory=list)  # the schedulers to which those two apply
    retired: list[str] = field(default_factory=list)  # the versions that this run has retired

    # What its next tasks are to do. Each is cleared once the task's result has been taken.
    wave: int = 1  # in which it pulls
    starts_ahead: bool = False  # Its wave has more hosts than Ansible has forks.
    to_probe_again: list[str] = field(default_factory=list)  # the subjects of its suspicions
    rank: Rank | None = None
    to_retire: list[str] = field(default_factory=list)
    profile: str | None = None  # the login script to write
    to_act_on: Check | None = None
    drains_before_it: DrainCount | None = None  # set if it is to be drained
    to_clean: bool = False

    @property
    def lead(self) -> Version:
        """The version that speaks for the hardware, which is the default in any run that has one."""
        return self.versions[0]

    @property
    def others(self) -> list[Version]:
        return self.versions[1:]

    def add_problems(self, *problems: Problem) -> None:
        """The report has a host's own problems with those of its lead."""
        self.lead.add_problems(*problems)

    def add_network_problems(self, *problems: Problem) -> None:
        self.add_problems(*problems)
        self.found_across_nodes += problems

    def stop(self, *problems: Problem) -> None:
        """Take the host out of the run, with all its versions. It stays in the report."""
        self.is_left_out = True
        for version in self.versions:
            version.stop(*problems)

    def _own_hold(self, name: str) -> Hold | None:
        hold, active = self.held[name]["hold"], self.held[name]["active"]
        return {"stays_on": active["image"], **hold} if hold and active else None

    def see_holds(self) -> None:
        """Take the holds from the node's own state. One that is remembered stays while the node still lacks some of its versions."""
        lacks_some = any(version.name not in self.held for version in self.versions)
        remembered = {name: hold for name, hold in self.holds.items() if hold and lacks_some and name not in self.held}
        self.holds, self.holds_at = {**remembered, **{name: self._own_hold(name) for name in self.offered}}, time.time()

    def recall_holds(self, remembered: HostHolds) -> None:
        """Take the holds from a copy, as far as the node's own state does not have them."""
        self.holds, self.holds_at = {**dict.fromkeys(self.offered), **remembered["versions"]}, remembered["at"]
        if self.membership:
            self.see_holds()
        for version in self.versions:
            version.hold = self.holds.get(version.name)

    def active_of(self, name: str) -> Deployment | None:
        return self.held[name]["active"] if name in self.held else None

    @property
    def active(self) -> Deployment | None:
        """What users get when they name no version."""
        return self.active_of(self.default)

    @property
    def offered(self) -> list[str]:
        """The versions that it has and has not retired. The default counts in any case."""
        return [name for name, version in self.held.items() if name == self.default or not version.get("retired")]

    @property
    def undeclared(self) -> list[str]:
        """The named versions that it has not retired, although its settings no longer give it them."""
        return [name for name, version in self.held.items() if name and name not in self.declared and not version.get("retired")]

    @property
    def held_images(self) -> list[DeployedImage]:
        """The active and previous images of all its versions, and those on which it is held."""
        stays_on = [hold["stays_on"] for hold in self.holds.values() if hold]
        return [*(image for version in self.held.values() for image in held_images(version)), *stays_on]

    @property
    def pulling(self) -> list[Version]:
        return [each for each in self.versions if each.ready and each.to_pull]

    @property
    def switching(self) -> list[Version]:
        return [each for each in self.versions if each.ready and each.to_switch]

    @property
    def membership(self) -> Membership | None:
        """What the node has on record of its place in a cluster. None if it is new, has lost its state, or has another's."""
        return None if self.is_clone else self.facts["standing"]["membership"]

    @property
    def cluster(self) -> str | None:
        return self.membership["cluster"] if self.membership else None

    @property
    def revision(self) -> str | None:
        """The revision of the lock file from which the node last switched."""
        return self.membership["revision"] if self.membership else None
