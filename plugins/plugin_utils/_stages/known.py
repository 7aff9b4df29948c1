"""The stages, under the names that the roles' task files use."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._system.numbers import Record
from . import builds, bundle, cleanup, hub, network, nodes, plan, registry, report, rollout, speed

_ALL: tuple[Callable[..., Record], ...] = (
    report.guard,
    nodes.survey,
    plan.plan,
    plan.plan_active,
    plan.plan_stock,
    registry.serve,
    registry.mirror,
    builds.convert,
    builds.plan_environments,
    builds.build_environments,
    builds.accept_environments,
    nodes.pull,
    nodes.verify,
    speed.compare,
    speed.measure_again,
    network.form_groups,
    network.join_group,
    network.await_group,
    network.judge_groups,
    rollout.choose_canaries,
    rollout.judge_canaries,
    rollout.pin,
    rollout.plan_rollback,
    nodes.switch_back,
    nodes.activate,
    hub.publish,
    hub.announce,
    report.report,
    report.report_stock,
    report.report_survey,
    report.verdict,
    bundle.write_request,
    bundle.export,
    bundle.open_bundle,
    bundle.close_bundle,
    cleanup.begin_cleanup,
    cleanup.clean_node,
    cleanup.clean_registry,
    hub.clean_hub,
    cleanup.report_cleanup,
)
STAGES = {stage.__name__: stage for stage in _ALL}
