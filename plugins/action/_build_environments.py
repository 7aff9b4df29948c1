# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Has the builder install the planned environments in the hub, keeps their locks, and tells each node to probe its own."""

from __future__ import annotations

from ..module_utils._hub import lookup
from ..module_utils._hub.environment_records import BuiltEnvironment, EnvironmentRecipe, EnvironmentResults
from ..module_utils._hub.records import Release
from ..module_utils._node import launch
from ..module_utils._problems import Failure, errors
from ..module_utils._types import Problem
from ..module_utils._vendors.known import VENDORS
from ..plugin_utils import _payload
from ..plugin_utils._fleet import builder, environment_locks, orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import environments, scope
from ..plugin_utils._settings.groups import HubSettings, SourceSettings, TransferSettings
from ..plugin_utils._state.node import Node
from ..plugin_utils._state.run import Run


class Built(Outcome, total=False):
    environments: list[str]


def _use(node: Node, built: BuiltEnvironment) -> None:
    image = node.image
    image.digest = built["digest"]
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


def _asks_for_update(node: Node, update: list[str]) -> bool:
    return node.plan.vendor in update or scope.is_among(node, update)


class ActionModule(FleetStep):
    def _build(self, run: Run, nodes: list[Node], wanted: dict[str, EnvironmentRecipe]) -> EnvironmentResults:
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
            answer: EnvironmentResults = self.require("_environment", arguments, long=True)
        except Failure as failure:
            return {"changed": False, "built": {}, "problems": dict.fromkeys(wanted, failure.problem)}
        return answer

    def _build_and_lock(self, run: Run, nodes: list[Node], waiting: dict[str, list[Node]]) -> EnvironmentResults:
        """Hand the builder each recipe with its lock, and store the locks that come back. A damaged lock stops only its own."""
        wanted, unreadable, update = {}, {}, self.settings.read(SourceSettings).update
        for key, recipe in environments.by_digest([node.image.environment for node in nodes if node.image.environment]).items():
            try:
                wanted[key] = environment_locks.attach(run.state, recipe)
                wanted[key]["update"] = any(_asks_for_update(node, update) for node in waiting[key])
            except Failure as failure:
                unreadable[key] = failure.problem
        answer: EnvironmentResults = self._build(run, nodes, wanted) if wanted else {"changed": False, "built": {}, "problems": {}}
        answer["problems"] = {**{key: builder.on_builder(run, each) for key, each in answer["problems"].items()}, **unreadable}
        for key, built in answer["built"].items():
            answer["changed"] |= environment_locks.keep(run, wanted[key], built)
        return answer

    def _install(self, run: Run, nodes: list[Node]) -> tuple[EnvironmentResults, list[Problem]]:
        """Build the environments of versions that have the same sources. Stop those that fail, and return why too."""
        waiting: dict[str, list[Node]] = {}
        for node in nodes:
            if node.image.environment:
                waiting.setdefault(node.image.environment["digest"], []).append(node)
        answer = self._build_and_lock(run, nodes, waiting)
        problems = list(answer["problems"].values())
        for key, problem in answer["problems"].items():
            for node in waiting[key]:
                node.stop(problem)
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
