"""What users and admins see of the nodes and of a run."""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

from flow.harness import Run
from flow.histories.settings import IMAGES, UNNAMED
from flow.world import image_digest

DIGESTS = {f"{image}#{number}": image_digest(name, number) for image, name in IMAGES.items() for number in range(1, 100)}
LABELS = {digest: label for label, digest in DIGESTS.items()}


def _label(deployment):
    return LABELS[deployment["image"]["digest"]] if deployment else None


@dataclass(frozen=True)
class NodeView:
    default: str
    offered: dict  # name -> digest, without the retired
    retired: dict
    previous: dict
    former_default: str | None
    former_digest: str | None
    pulled: frozenset

    @classmethod
    def of(cls, machine):
        default = machine.default_version or UNNAMED
        versions = {UNNAMED: {**machine.deployments, "retired": True}, **machine.versions}
        deployed = {name: version for name, version in versions.items() if version["active"]}
        retired = {name for name, version in deployed.items() if version.get("retired") and name != default}
        return cls(
            default=default,
            offered={name: _label(version["active"]) for name, version in deployed.items() if name not in retired},
            retired={name: _label(deployed[name]["active"]) for name in retired},
            previous={name: _label(version["previous"]) for name, version in deployed.items() if version["previous"]},
            former_default=machine.former_default["version"] if machine.former_default else None,
            former_digest=LABELS[machine.former_default["build"]] if machine.former_default else None,
            pulled=frozenset(LABELS[digest] for digest in machine.pulled),
        )

    @property
    def running(self):
        return self.offered.get(self.default)

    @property
    def active(self):
        return {**self.offered, **self.retired}

    @property
    def previous_default(self):
        """The former default's own version may have moved on, and then has that digest as its previous one."""
        if self.former_digest and self.former_digest in (self.active.get(self.former_default), self.previous.get(self.former_default)):
            return self.former_digest
        return self.previous.get(self.default)


@dataclass(frozen=True)
class Event:
    """One run of a playbook on one cluster."""

    playbook: str
    admin: str
    run: Run
    report: Path
    before: dict  # host -> NodeView
    after: dict
    reached: frozenset  # the nodes that are up and within the limit
    is_partial: bool
    is_staged: bool
    update: str | bool
    newest: dict  # image -> the digest that its tag has for this cluster

    @property
    def is_killed(self):
        return self.run.status < 0

    @property
    def is_unfinished(self):
        """It may have done any part of its work: it was killed, or had no pin for some of the nodes."""
        return self.is_killed or "lock_missing" in self.errors

    @functools.cached_property
    def errors(self):
        return set(re.findall(r"^ERROR (\w+)", self.run.output, re.MULTILINE))

    def codes(self, host):
        node = json.loads(self.report.read_text())["nodes"][host]
        return {problem["code"] for entry in (node, *node.get("versions", {}).values()) for problem in entry["problems"]}
