"""The stages, under the names that the roles' task files use."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._records import Record
from . import nodes, plan, registry, report

_ALL: tuple[Callable[..., Record], ...] = (
    report.guard,
    nodes.survey,
    plan.plan,
    plan.plan_stock,
    registry.serve,
    registry.mirror,
    nodes.pull,
    nodes.verify,
    plan.pin,
    nodes.activate,
    report.report,
    report.report_stock,
    report.report_survey,
    report.verdict,
)
STAGES = {stage.__name__: stage for stage in _ALL}
