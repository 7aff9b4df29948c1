# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Has the builder convert the images of Apptainer nodes to SIF files in the hub, and points their plans at those."""

from __future__ import annotations

import json
from typing import TypedDict

from ..module_utils._hub.records import BuiltSif, PackageSources, SifOrder
from ..module_utils._problems import Failure
from ..module_utils._system.fileio import fingerprint
from ..module_utils._types import Problem
from ..plugin_utils import _payload
from ..plugin_utils._fleet import builder, mirror_host, orders
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import environments
from ..plugin_utils._settings import site_image
from ..plugin_utils._settings.groups import HubSettings, NodeSettings, TransferSettings
from ..plugin_utils._state.run import Run
from ..plugin_utils._state.version import Version


class Conversions(TypedDict):
    """What the module _sif returns."""

    changed: bool
    built: dict[str, BuiltSif]
    problems: dict[str, Problem]


class Converted(Outcome, total=False):
    files: list[str]


def _cuda_for_packages(version: Version) -> str:
    """Return the newest CUDA that the node can run, if its site image has conda packages that depend on it."""
    site = version.settings.site_image
    return environments.newest_cuda(version.facts, version.deployment["vendor"]) if site and site.conda else ""


def _key(version: Version) -> str:
    """Nodes with the same key share a SIF file."""
    image = version.image
    return fingerprint(
        json.dumps([image.name, image.digest, image.platform, repr(version.settings.site_image), _cuda_for_packages(version)])
    )


def _order(version: Version, sources: PackageSources) -> SifOrder:
    image, site = version.image, version.settings.site_image
    return {
        "name": image.name,
        "digest": image.digest,
        "platform": image.platform,
        "reference": None if image.has_no_base else image.in_registry,
        "size": sum(layer["size"] for layer in image.layers),
        "site": site_image.inputs(site, _cuda_for_packages(version), sources) if site else None,
    }


def _use(version: Version, sif: BuiltSif) -> None:
    image = version.image
    if image.has_no_base and sif["recipe"]:
        image.digest = sif["recipe"]
    image.local_reference, image.recipe, image.torch = sif["path"], sif["recipe"], sif["torch"]


class ActionModule(FleetStep):
    def _build(self, run: Run, wanted: dict[str, SifOrder], sources: PackageSources, settings: NodeSettings) -> Conversions:
        hub = self.settings.read(HubSettings)
        options = {
            "cluster": builder.owner(run, hub.hub),
            "tmp": hub.build_tmp,
            "timeout": self.settings.read(TransferSettings).transfer_timeout,
            "program": hub.apptainer_program,
            "build_args": hub.apptainer_build_args,
            "run_args": settings.apptainer_args,
            "allow_ram": "store_in_ram" in settings.ignore_checks,
        }
        arguments = {"hub": hub.hub, "images": wanted, "registry": mirror_host.reader(self, run), "sources": sources, "options": options}
        try:
            answer: Conversions = self.require("_sif", {**arguments, "scripts": _payload.container_files()}, long=True)
        except Failure as failure:
            return {"changed": False, "built": {}, "problems": dict.fromkeys(wanted, failure.problem)}
        return answer

    def _convert(self, run: Run, versions: list[Version]) -> Conversions:
        """Convert the images of versions that have the same sources, and stop those whose image fails."""
        sources = builder.package_sources(self, versions[0].settings)
        waiting: dict[str, list[Version]] = {}
        for version in versions:
            waiting.setdefault(_key(version), []).append(version)

        wanted, problems = {}, {}
        for key, members in waiting.items():
            try:
                wanted[key] = _order(members[0], sources)
            except Failure as failure:  # The definition's files cannot be read.
                problems[key] = failure.problem
                for version in members:
                    version.stop(failure.problem)
        if not wanted:
            return {"changed": False, "built": {}, "problems": problems}

        answer = self._build(run, wanted, sources, versions[0].settings)
        problems.update(zip(answer["problems"], builder.stop_unbuilt(run, waiting, answer["problems"])))
        for key, sif in answer["built"].items():
            for version in waiting[key]:
                _use(version, sif)
            orders.order_pulls(run, waiting[key])
        return {**answer, "problems": problems}

    def step(self, run: Run) -> Converted:
        versions = [version for version in run.ready_versions() if version.uses_hub and not version.is_environment]
        problems = builder.keep_kinds(self, run, versions)
        versions = [version for version in versions if version.ready and version.image.digest and not version.image.on_node]
        answers = [self._convert(run, group) for group in builder.by_sources(versions)]
        orders.expect_pulls(run)
        return {
            **failed_if(problems + [each for answer in answers for each in answer["problems"].values()]),
            "changed": any(answer["changed"] for answer in answers),
            "files": [sif["path"] for answer in answers for sif in answer["built"].values()],
        }
