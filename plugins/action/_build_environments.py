# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Has the builder solve and install the planned environments in the hub, and tells each node to probe its own."""

from __future__ import annotations

from typing import TypedDict

from ..module_utils._hub import lookup
from ..module_utils._hub.environment_records import BuiltEnvironment
from ..module_utils._hub.records import Release
from ..module_utils._node import launch
from ..module_utils._problems import Failure, errors
from ..module_utils._types import Problem
from ..module_utils._vendors.known import VENDORS
from ..plugin_utils import _payload
from ..plugin_utils._fleet import builder, orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import environments
from ..plugin_utils._settings.groups import HubSettings, TransferSettings
from ..plugin_utils._state.node import Node
from ..plugin_utils._state.run import Run


class Builds(TypedDict):
    """What the module _environment returns."""

    changed: bool
    built: dict[str, BuiltEnvironment]
    problems: dict[str, Problem]


class Built(Outcome, total=False):
    environments: list[str]


def _use(node: Node, built: BuiltEnvironment) -> None:
    image = node.image
    image.local_reference, image.torch, image.env, image.programs = built["path"], built["torch"], built["env"] or {}, built["programs"]
    if built["solved"]:
        image.name = f"{node.engine['name']}/pytorch:{built['solved'].replace(' ', '-')}"


def _misfits(node: Node) -> list[Problem]:
    """Judge the PyTorch that was installed against the node's cards."""
    vendor, accelerator = node.deployment["vendor"], node.facts["accelerator"]
    cards = launch.usable_cards(accelerator, vendor)
    found = VENDORS[vendor].judge(cards, accelerator["driver_version"], {"name": node.image.name, "env": node.image.env})
    remedy = "Choose another pytorch_env_torch, or a source with more builds."
    return [{**each, "remedy": remedy} for each in errors(launch.overridden(found, node.settings.ignore_checks))]


def _recall(node: Node, latest: Release | None) -> None:
    """Take what the module gives the node now for the active deployment of its unnamed environment."""
    given = latest["hosts"].get(node.facts["hostname"]) if latest else None
    if latest and given:
        image = latest["builds"][given["build"]]
        node.started_with = node.active = {**node.deployment, "image": image, "vendor": given["vendor"]}
        node.facts["present"].append(image["local_reference"])


class ActionModule(FleetStep):
    def _build(self, run: Run, nodes: list[Node]) -> Builds:
        wanted = environments.by_digest([node.image.environment for node in nodes if node.image.environment])
        hub = self.settings.read(HubSettings)
        arguments = {
            "hub": hub.hub,
            "environments": wanted,
            "sources": builder.package_sources(self, nodes[0].settings),
            "scripts": _payload.container_files(),
            "options": {
                "cluster": builder.owner(run, hub.hub),
                "tmp": hub.build_tmp,
                "timeout": self.settings.read(TransferSettings).transfer_timeout,
            },
        }
        try:
            answer: Builds = self.require("_environment", arguments, long=True)
        except Failure as failure:
            return {"changed": False, "built": {}, "problems": dict.fromkeys(wanted, failure.problem)}
        return answer

    def _install(self, run: Run, nodes: list[Node]) -> tuple[Builds, list[Problem]]:
        """Build the environments of versions that have the same sources. Stop those that fail, and return why too."""
        waiting: dict[str, list[Node]] = {}
        for node in nodes:
            waiting.setdefault(node.image.digest, []).append(node)
        answer = self._build(run, nodes)
        problems = builder.stop_unbuilt(run, waiting, answer["problems"])
        for key, built in answer["built"].items():
            for node in waiting[key]:
                _use(node, built)
                misfits = _misfits(node) if built["env"] is not None else []  # Check mode installs nothing to judge.
                if misfits:
                    node.stop(*misfits)
                    problems += misfits
        return answer, problems

    def step(self, run: Run) -> Built:
        problems = builder.keep_kinds(self, run, [node for node in run.ready_versions() if node.is_environment])
        nodes, answers = [node for node in run.ready_versions() if node.image.environment], []
        for group in builder.by_sources(nodes):
            answer, found = self._install(run, group)
            answers.append(answer)
            problems += found

        unnamed = [node for node in nodes if not node.version and node.image.local_reference]
        if unnamed:
            latest = lookup.newest(builder.hub_contents(self, self.settings.read(HubSettings).hub)["releases"])
            for node in unnamed:
                _recall(node, latest.get(node.engine["name"]))
        orders.order_probes(run, [node for node in run.ready_versions() if node.is_environment])
        return {
            **failed_if(problems),
            "changed": any(answer["changed"] for answer in answers),
            "environments": [each["path"] for answer in answers for each in answer["built"].values()],
        }
