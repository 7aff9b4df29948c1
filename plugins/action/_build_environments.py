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
from ..plugin_utils._state.run import Run
from ..plugin_utils._state.version import Version


class Built(Outcome, total=False):
    environments: list[str]


def _use(version: Version, built: BuiltEnvironment) -> None:
    image = version.image
    image.digest = built["digest"]
    image.local_reference, image.torch, image.env, image.programs = built["path"], built["torch"], built["env"] or {}, built["programs"]
    if built["solved"]:
        image.name = f"{version.engine['name']}/pytorch:{built['solved'].replace(' ', '-')}"


def _misfits(version: Version) -> list[Problem]:
    """Judge the PyTorch that was installed against the node's cards."""
    vendor, accelerator = version.deployment["vendor"], version.facts["accelerator"]
    cards = launch.usable_cards(accelerator, vendor)
    found = VENDORS[vendor].judge(cards, accelerator["driver_version"], {"name": version.image.name, "env": version.image.env})
    remedy = "Choose another pytorch_env_torch, or a source with more builds."
    return [{**each, "remedy": remedy} for each in errors(launch.overridden(found, version.settings.ignore_checks))]


def _recall(version: Version, latest: Release | None) -> None:
    """Take what the module gives the node now for the active deployment of its unnamed environment."""
    given = latest["hosts"].get(version.facts["hostname"]) if latest else None
    if latest and given:
        image = latest["builds"][given["build"]]
        version.started_with = version.active = {**version.deployment, "image": image, "vendor": given["vendor"]}
        version.facts["present"].append(image["local_reference"])


def _asks_for_update(version: Version, update: list[str]) -> bool:
    return version.plan.vendor in update or scope.is_among(version, update)


class ActionModule(FleetStep):
    def _build(self, run: Run, versions: list[Version], wanted: dict[str, EnvironmentRecipe]) -> EnvironmentResults:
        hub = self.settings.read(HubSettings)
        arguments = {
            "hub": hub.hub,
            "environments": wanted,
            "sources": builder.package_sources(self, versions[0].settings),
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

    def _build_and_lock(self, run: Run, versions: list[Version], waiting: dict[str, list[Version]]) -> EnvironmentResults:
        """Hand the builder each recipe with its lock, and store the locks that come back. A damaged lock stops only its own."""
        wanted, unreadable, update = {}, {}, self.settings.read(SourceSettings).update
        for key, recipe in environments.by_digest([version.image.environment for version in versions if version.image.environment]).items():
            try:
                wanted[key] = environment_locks.attach(run.state, recipe)
                wanted[key]["update"] = any(_asks_for_update(version, update) for version in waiting[key])
            except Failure as failure:
                unreadable[key] = failure.problem
        answer: EnvironmentResults = self._build(run, versions, wanted) if wanted else {"changed": False, "built": {}, "problems": {}}
        answer["problems"] = {**{key: builder.on_builder(run, each) for key, each in answer["problems"].items()}, **unreadable}
        for key, built in answer["built"].items():
            answer["changed"] |= environment_locks.keep(run, wanted[key], built)
        return answer

    def _install(self, run: Run, versions: list[Version]) -> tuple[EnvironmentResults, list[Problem]]:
        """Build the environments of versions that have the same sources. Stop those that fail, and return why too."""
        waiting: dict[str, list[Version]] = {}
        for version in versions:
            if version.image.environment:
                waiting.setdefault(version.image.environment["digest"], []).append(version)
        answer = self._build_and_lock(run, versions, waiting)
        problems = list(answer["problems"].values())
        for key, problem in answer["problems"].items():
            for version in waiting[key]:
                version.stop(problem)
        for key, built in answer["built"].items():
            for version in waiting[key]:
                _use(version, built)
                misfits = _misfits(version) if built["env"] is not None else []  # Check mode installs nothing to judge.
                if misfits:
                    version.stop(*misfits)
                    problems += misfits
        return answer, problems

    def step(self, run: Run) -> Built:
        problems = builder.keep_kinds(self, run, [version for version in run.ready_versions() if version.is_environment])
        versions, answers = [version for version in run.ready_versions() if version.image.environment], []
        for group in builder.by_sources(versions):
            answer, found = self._install(run, group)
            answers.append(answer)
            problems += found

        unnamed = [version for version in versions if not version.name and version.image.local_reference]
        if unnamed:
            latest = lookup.newest(builder.hub_contents(self, self.settings.read(HubSettings).hub)["releases"])
            for version in unnamed:
                _recall(version, latest.get(version.engine["name"]))
        orders.order_probes(run, [version for version in run.ready_versions() if version.is_environment])
        return {
            **failed_if(problems),
            "changed": any(answer["changed"] for answer in answers),
            "environments": [each["path"] for answer in answers for each in answer["built"].values()],
        }
