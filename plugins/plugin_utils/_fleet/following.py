"""Takes a version from what its settings and pins call for to the plan that it follows. Every deployment passes through here."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._types import Hold
from .._planning import holds, reasons, scope
from .._planning.holds import Describe
from .._state.plan import Plan
from .._state.run import Run
from .._state.version import Version
from .gathering import give_versions


def prepare(run: Run, update: Collection[str]) -> None:
    """Before any planning, let each version start from what it has been, and keep the defaults on which nodes are held."""
    for host in run.nodes.values():
        kept = None if host.is_left_out else holds.kept_default(host, run.lock, update)
        if kept is not None:
            give_versions(run, host, other_default=kept)
    for version in run.versions():
        reasons.take_over(version, run.lock)


def follow(run: Run, version: Version, wanted: Plan, update: Collection[str], describe: Describe) -> None:
    """Give a version the plan that is wanted, unless it is held, or its image would change for no reason that the run can name.

    In that case it is held on the image that it has, so that no later run moves it either.
    """
    version.plan = holds.respected(version, wanted, update, describe)
    if not reasons.allow(version, run.lock, update) and version.started_with:
        hold: Hold = {"name": version.image.name, "digest": version.image.digest, "stays_on": version.started_with["image"]}
        version.add_problems(reasons.refusal(version))
        version.plan = holds.plan_staying(version, hold, describe)
        reasons.allow(version, run.lock)
    version.follow(version.plan)
    scope.keep_kind(version)
