"""What the controller knows of one version of PyTorch on one node during a run, and what it has planned for it."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._engines.known import engine_of
from ...module_utils._node.state import UNNAMED
from ...module_utils._types import Deployment, EngineFacts, FailedReplica, Hold, NodeFacts, ProbeResult, Problem
from .._settings.groups import NodeSettings
from .._settings.versions import ENVIRONMENT_TOOLS
from .host import Host
from .plan import Plan, PlannedImage


@dataclass(eq=False, slots=True)
class Version:
    host: Host = field(repr=False)
    settings: NodeSettings
    facts: NodeFacts  # the host's, with this version's engine and its store
    name: str = UNNAMED
    is_default: bool = True  # or is to be
    has_own_engine: bool = False
    sif_files: dict[str, str] = field(default_factory=dict)  # vendor -> a file that exists already

    # Where it comes from
    active: Deployment | None = None  # what the host has under this name, before the switch and after
    started_with: Deployment | None = None  # what users had of it, perhaps under the name in continues
    continues: str | None = None  # the host's version whose previous deployment it takes over, as after a change of name
    displaces: Deployment | None = None  # the default's, if it is to take the place of one that it does not continue
    hold: Hold | None = None  # as it is to be after this run

    # What this run has found and done
    ready: bool = True  # False once it takes no further part
    problems: list[Problem] = field(default_factory=list)
    plan: Plan = field(default_factory=Plan)
    reason: str | None = None  # for which its image may change
    is_to_be_solved_again: bool = False  # pytorch_update covers its environment.
    leaves_omnia: bool = False  # pytorch_update may move it from Omnia's image to the current catalog.
    canary: bool = False
    failed_replicas: list[FailedReplica] = field(default_factory=list)  # those that it has asked in vain
    result: ProbeResult | None = None
    has_suspect_copy: bool = False  # Its image may be damaged on this node, and so is pulled again.
    switched: bool = False  # or would have, in check mode

    # What its next tasks are to do. Each is cleared once the task's result has been taken.
    to_pull: bool = False
    pull_job: str = ""  # names the work on the node, since one task may start it and another follow it
    to_probe: bool = False
    to_test_launcher: bool = False
    to_switch: bool = False
    takes_default: bool = False  # The switch makes it the default.
    goes_back: bool = False  # The switch is a rollback, and leaves no previous image.

    def add_problems(self, *problems: Problem) -> None:
        self.problems += [each for each in problems if each not in self.problems]

    def stop(self, *problems: Problem) -> None:
        """Take this version out of the run. It stays in the report."""
        self.ready = False
        self.add_problems(*problems)

    @property
    def previous(self) -> Deployment | None:
        return self.host.held[self.name]["previous"] if self.name in self.host.held else None

    @property
    def recorded_hold(self) -> Hold | None:
        """The hold as the node's own state has it."""
        return self.host.held[self.name]["hold"] if self.name in self.host.held else None

    @property
    def outgoing(self) -> Deployment | None:
        """What the users of this version had until now. For a new default, that is the old one's deployment."""
        return self.displaces or self.started_with

    @property
    def is_named(self) -> bool:
        """Whether the engine knows its image by the usual name, which only the default's must have."""
        return self.facts["named"] or self.name != self.host.default

    def follow(self, plan: Plan) -> None:
        self.plan = plan
        self.ready = self.ready and plan.ready

    @property
    def engine(self) -> EngineFacts:
        """The engine of a version that is known to have one, as a ready one does."""
        if self.facts["engine"] is None:
            raise ValueError(f"{self.host.name} has no engine")
        return self.facts["engine"]

    @property
    def uses_hub(self) -> bool:
        return self.facts["engine"] is not None and engine_of(self.engine).uses_hub

    @property
    def is_environment(self) -> bool:
        return self.facts["engine"] is not None and self.engine["name"] in ENVIRONMENT_TOOLS

    @property
    def image(self) -> PlannedImage:
        """The planned image of a version that is known to have one, as a ready one does once it has a plan."""
        if self.plan.image is None:
            raise ValueError(f"{self.host.name} has no planned image")
        return self.plan.image

    @property
    def deployment(self) -> Deployment:
        """The plan, as the node will keep it once it has switched."""
        if self.plan.exactly:
            return self.plan.exactly
        if self.plan.vendor is None or self.plan.spec is None:
            raise ValueError(f"{self.host.name} has no launch spec")
        return {
            "image": self.image.for_deployment(self.uses_hub),
            "pip": self.settings.pip_variables,
            "vendor": self.plan.vendor,
            "engine": self.engine,
            "spec": self.plan.spec,
            "binds": self.settings.binds,
        }

    def has_image(self, local_reference: str) -> bool:
        return local_reference in self.facts["present"]
