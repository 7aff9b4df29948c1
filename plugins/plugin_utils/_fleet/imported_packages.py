"""What the steps that bring a bundle's packages to the hub share."""

from __future__ import annotations

from ...module_utils._hub.environment_records import LackingPackages
from ...module_utils._problems import Failure
from ...module_utils._system import fileio
from .._state import bundles
from .._state.records import BundleContents
from .._state.run import Run
from . import builder
from .step import FleetAction


def save(run: Run, contents: BundleContents) -> None:
    """Keep the table of contents that has been verified, for the later steps."""
    fileio.write(run.folder / bundles.CONTENTS, fileio.json_text(contents))


def load(run: Run) -> BundleContents:
    contents: BundleContents = fileio.read_json(run.folder / bundles.CONTENTS)
    return contents


def ask_hub(action: FleetAction, run: Run, contents: BundleContents) -> LackingPackages:
    """Have the builder record the bundle's packages as ours, and say which of them it does not have undamaged."""
    arguments = {"hub": run.hub, "cluster": builder.owner(run, run.hub or ""), "packages": bundles.all_packages(contents)}
    try:
        answer: LackingPackages = action.require("_hub_packages", arguments, long=True)
    except Failure as failure:
        raise Failure.of(builder.on_builder(run, failure.problem)) from failure
    return answer
