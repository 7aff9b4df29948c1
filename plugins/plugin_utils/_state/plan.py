"""What a run plans for one version on one node: its image, and how that is started."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...module_utils._hub.environment_records import EnvironmentRecipe
from ...module_utils._types import Blob, DeployedImage, Deployment, LaunchSpec, MirrorImage, Problem
from .records import Rejection


@dataclass
class PlannedImage:
    """The image that a node is to get. The steps fill it in as they resolve, mirror and build it."""

    name: str
    digest: str = ""  # empty in check mode, while the name cannot be resolved
    platform: str = ""
    config: Blob | None = None
    layers: list[Blob] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    created: str | None = None
    in_registry: str | None = None  # its reference in the local registry
    local_reference: str = ""  # on the node: that reference, or a path in the hub
    recipe: str | None = None  # of a site image
    torch: str | None = None  # known of what was built in the hub
    environment: EnvironmentRecipe | None = None  # set if it is a conda environment or a venv
    programs: list[str] = field(default_factory=list)  # of what was built in the hub
    on_node: DeployedImage | None = None  # set if the plan is to use an image that the node has recorded

    @classmethod
    def from_node(cls, image: DeployedImage) -> PlannedImage:
        return cls(image["name"], image["digest"], local_reference=image["local_reference"], recipe=image.get("recipe"), on_node=image)

    @property
    def build(self) -> str:
        """What tells one image from another. A site image has its base's digest, and a recipe of its own."""
        return self.recipe or self.digest

    @property
    def has_no_base(self) -> bool:
        """Whether it is built from a definition alone, and so is in no registry or lock file."""
        return self.recipe == self.digest

    @property
    def needs_registry(self) -> bool:
        return not (self.has_no_base or self.environment or self.on_node)

    def for_mirror(self) -> MirrorImage:
        if self.config is None:
            raise ValueError(f"{self.name} has not been resolved")
        return {
            "name": self.name,
            "platform": self.platform,
            "digest": self.digest,
            "config": self.config,
            "layers": self.layers,
            "donors": [],
        }

    def for_deployment(self, in_hub: bool) -> DeployedImage:
        if self.on_node:
            return self.on_node
        image: DeployedImage = {"name": self.name, "digest": self.digest, "local_reference": self.local_reference}
        if in_hub:
            image.update({"torch": self.torch, "platform": self.platform, "env": self.env})
        if self.environment:
            image.update({"programs": self.programs, "vendor": self.environment["vendor"]})
        elif in_hub:
            image["recipe"] = self.recipe
        if self.programs:
            image["programs"] = self.programs
        return image


@dataclass
class Plan:
    """A node with some bad cards has errors, and is ready all the same."""

    vendor: str | None = None
    image: PlannedImage | None = None
    spec: LaunchSpec | None = None
    rejected: list[Rejection] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    ready: bool = False
    exactly: Deployment | None = None  # set if it is one that the node has, which today's settings must not alter
