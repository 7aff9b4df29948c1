"""The stages, under the names that the roles' task files use."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._records import Record
from . import network, nodes, plan, registry, report, speed

_ALL: tuple[Callable[..., Record], ...] = (
    report.guard,
    nodes.survey,
    plan.plan,
    plan.plan_active,
    plan.plan_stock,
    registry.serve,
    registry.mirror,
    nodes.pull,
    nodes.verify,
    speed.compare,
    speed.measure_again,
    network.form_groups,
    network.join_group,
    network.await_group,
    network.judge_groups,
    plan.pin,
    nodes.activate,
    report.report,
    report.report_stock,
    report.report_survey,
    report.verdict,
)
STAGES = {stage.__name__: stage for stage in _ALL}
