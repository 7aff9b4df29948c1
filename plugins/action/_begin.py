# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Starts one use of the role: finds the hosts that take part, and gathers their settings and surveys."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from pathlib import Path
from typing import Any

from ..module_utils._problems import Failure, errors
from ..module_utils._types import NodeFacts
from ..module_utils._vendors.known import VENDORS
from ..plugin_utils._fleet import orders, results
from ..plugin_utils._fleet.results import Outcome, WithWarnings
from ..plugin_utils._fleet.run_wide import refuse_ignored_settings
from ..plugin_utils._fleet.step import FleetAction
from ..plugin_utils._settings import inventory
from ..plugin_utils._settings.groups import Folders, NodeSettings, SiteImage
from ..plugin_utils._settings.reading import FOLDERS
from ..plugin_utils._state.history import StateFolder
from ..plugin_utils._state.node import Node
from ..plugin_utils._state.run import Run

NEEDS_LOCKSTEP = (
    "The role torchyard.cluster.pytorch plans for all nodes at once, so it needs the linear strategy, and this play has {}. "
    "Set 'strategy: linear' on the play, or use the roles pytorch_mirror, pytorch_pull and pytorch_verify, which suit any."
)


class CheckedSettings(Outcome):
    """What the action _settings returns. One that failed has only last_run."""

    last_run: str
    node: dict[str, Any]  # the fields of NodeSettings
    run_wide: dict[str, str]
    pipelining: bool


class Survey(WithWarnings, NodeFacts):
    """The keys of NodeFacts are there if the module ran, even where the engine failed."""


class Begun(Outcome, total=False):
    folder: str
    mirror_host: str
    runs_registry: bool


def _node_settings(checked: CheckedSettings, facts: NodeFacts) -> NodeSettings:
    """Rebuild the settings from their registered form. A site image counts only on Apptainer, where its base is the image."""
    settings = dataclasses.replace(NodeSettings(**checked["node"]), site_image=None)
    given, engine = checked["node"]["site_image"], facts["engine"]
    if not given or not engine or engine["name"] != "apptainer":
        return settings
    site_image = SiteImage(given["definition"], given["base"], tuple(given["conda"]), tuple(given["pip"]))
    images = {vendor: [site_image.base] for vendor in VENDORS} if site_image.base else settings.images
    return dataclasses.replace(settings, site_image=site_image, images=images)


def _new_node(host: str, checked: CheckedSettings, survey: Survey, state: StateFolder) -> Node:
    history, active = state.history(host), survey["deployments"]["active"]
    last_problems = history["report"]["problems"] if history["report"] else []
    node = Node(
        host,
        _node_settings(checked, survey),
        survey,
        run_wide=checked["run_wide"],
        pipelining=checked["pipelining"],
        started_with=active,
        active=active,
        worked_before=active["vendor"] if active else history["vendor"],
        last_errors={each["code"] for each in errors(last_problems)},
    )
    failure = survey.get("problem") or next(iter(errors(survey.get("problems", []))), None)
    if failure:  # Its hardware is still worth reporting.
        node.stop(failure)
    return node


class ActionModule(FleetAction):
    def _state_dir(self, given: str) -> Path:
        if given:
            return Path(given).absolute()
        sources = [Path(each) for each in self.variables.get("ansible_inventory_sources", []) if os.path.exists(each)]
        source = sources[0] if sources else Path.cwd()
        return (source if source.is_dir() else source.parent).absolute() / ".torchyard"

    def _settings_for_this_use(self, host: str) -> CheckedSettings | None:
        """Return None for a host that has skipped this use of the role, and may still have results from an earlier one."""
        checked: CheckedSettings | None = self.registered(host, "settings")
        last_run: Begun = self.registered(host, "earlier_run") or Begun()
        if checked is None or ("last_run" in checked and checked["last_run"] != last_run.get("folder", "")):
            return None
        return checked

    def _surveyed_node(self, host: str, checked: CheckedSettings, state: StateFolder) -> Node:
        survey: Survey | None = self.registered(host, "prepared") or self.registered(host, "survey")
        if survey is None:
            raise Failure("step_failed", "The survey did not run", "Run the whole role, or choose steps with its tags.")
        failure = results.failure_of(survey)
        if failure and "accelerator" not in survey:
            raise Failure.of(failure)
        return _new_node(host, checked, survey, state)

    def _gather(self, run: Run) -> None:
        for host in self.variables["ansible_play_batch"]:
            checked = self._settings_for_this_use(host)
            if checked is None:
                continue
            run.hosts.append(host)
            try:
                bad_setting = results.failure_of(checked)
                if bad_setting:
                    raise Failure.of(bad_setting)
                if "survey" in self._task.args:
                    run.nodes[host] = self._surveyed_node(host, checked, run.state)
            except Failure as failure:
                if "survey" in self._task.args:
                    run.unsurveyed[host] = failure.problem
                else:
                    run.refuse(failure)

    def act(self) -> Begun:
        strategy = self.play_keyword("strategy")
        if strategy.endswith(("free", "host_pinned")):
            return {"failed": True, "msg": NEEDS_LOCKSTEP.format(strategy)}
        try:
            folders = self.settings.read(Folders)
        except Failure as failure:
            return {"failed": True, "msg": f"{failure}. {failure.problem['remedy']}"}
        has_site_registry, run_wide = False, {}
        with contextlib.suppress(Failure):  # The settings' own check has reported it.
            has_site_registry = self.settings.value("registry") is not None
            run_wide = self.settings.run_wide_fingerprints()

        run = Run(
            folder=Path(tempfile.mkdtemp(prefix="torchyard-run-")),
            check_mode=bool(self._task.check_mode),
            state=StateFolder(self._state_dir(folders.state_dir)),
            report_dir=Path(folders.report_dir).absolute(),
            mirror_host=inventory.mirror_host(self.groups, has_site_registry),
            has_site_registry=has_site_registry,
            run_wide=run_wide,
        )
        self._gather(run)
        refuse_ignored_settings(run, run.ready_nodes(), FOLDERS)
        run.save()
        orders.hand_out(run)
        return {"folder": str(run.folder), "mirror_host": run.mirror_host, "runs_registry": not has_site_registry}
