# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Starts one use of the role: finds the hosts that take part, and gathers their settings and surveys."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path

from ..module_utils._problems import Failure
from ..plugin_utils._ansible.variables import OUT_OF_ORDER
from ..plugin_utils._fleet import early_report, handout, home, results
from ..plugin_utils._fleet.gathering import CheckedSettings, Survey, new_host, note_wishes
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.run_wide import refuse_ignored_settings
from ..plugin_utils._fleet.step import FleetAction
from ..plugin_utils._report import files
from ..plugin_utils._settings import inventory
from ..plugin_utils._settings.groups import Folders
from ..plugin_utils._settings.reading import FOLDERS
from ..plugin_utils._state import default_folder
from ..plugin_utils._state.history import StateFolder
from ..plugin_utils._state.run import DECLARED, ENVIRONMENTS, Run

NEEDS_LOCKSTEP = (
    "The role torchyard.cluster.pytorch plans for all nodes at once, so it needs the linear strategy, and this play has {}. "
    "Set 'strategy: linear' on the play, or use the roles pytorch_mirror, pytorch_pull and pytorch_verify, which suit any."
)


class Begun(Outcome, total=False):
    folder: str
    mirror_host: str
    runs_registry: bool
    lock_host: str


class ActionModule(FleetAction):
    def _settings_for_this_use(self, host: str) -> CheckedSettings | None:
        """Return None for a host that has skipped this use of the role, and may still have results from an earlier one."""
        checked: CheckedSettings | None = self.registered(host, "settings")
        last_run: Begun = self.registered(host, "earlier_run") or Begun()
        if checked is None or ("last_run" in checked and checked["last_run"] != last_run.get("folder", "")):
            return None
        return checked

    def _survey(self, host: str) -> Survey:
        survey: Survey | None = self.registered(host, "prepared") or self.registered(host, "survey")
        if survey is None:
            raise Failure("step_failed", "The survey did not run", "Run the whole role, or choose steps with its tags.")
        failure = results.failure_of(survey)
        if failure and "accelerator" not in survey:
            raise Failure.of(failure)
        return survey

    def _gather(self, run: Run) -> dict[str, tuple[CheckedSettings, Survey]]:
        """Note the hosts that take part, and return the settings and the survey of those that have both."""
        surveyed = {}
        for host in self.variables["ansible_play_batch"]:
            checked = self._settings_for_this_use(host)
            if checked is None:
                continue
            run.hosts.append(host)
            try:
                bad_setting = results.failure_of(checked)
                if bad_setting:
                    raise Failure.of(bad_setting)
                note_wishes(run, checked)
                if "survey" in self._task.args:
                    surveyed[host] = checked, self._survey(host)
            except Failure as failure:
                if "survey" in self._task.args:
                    run.unsurveyed[host] = failure.problem
                else:
                    run.refuse(failure)
        return surveyed

    def _members(self) -> list[str]:
        """Return the cluster's nodes: those that the inventory names, or else all that the play would cover without --limit."""
        if inventory.names_its_nodes(self.groups):
            return inventory.nodes(self.groups)
        if "survey" not in self._task.args:
            return []
        manager = self._task.get_variable_manager()._inventory
        pattern = self._templar.template(self._task.get_play().hosts)
        return [host.name for host in manager.get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)]

    def _find_folders(self, run: Run, state_dir: str, surveys: list[Survey]) -> None:
        """Settle the folders that the settings leave open. The state folder may depend on what the nodes say."""
        if not state_dir:
            memberships = [survey["standing"]["membership"] for survey in surveys]
            clusters = {membership["cluster"] for membership in memberships if membership}
            sources = self.variables.get("ansible_inventory_sources", [])
            run.state, run.inventory_name = default_folder.locate(sources, self.groups["all"], clusters)
        hub = home.own_hub(self)
        if hub and home.keeps_state(hub, run):
            run.report_dir = home.report_folder(self, hub)
            if not state_dir:
                run.state, run.inventory_name = home.state_folder(hub), None

    def _add_nodes(self, run: Run, state_dir: str) -> None:
        """Find the state folder, and then give each node its history from that."""
        surveyed = self._gather(run)
        if run.scope == ENVIRONMENTS:
            surveyed = {host: (checked, home.as_its_user_has_it(self, survey)) for host, (checked, survey) in surveyed.items()}
        surveys = {host: survey for host, (_checked, survey) in surveyed.items()}
        self._find_folders(run, state_dir, list(surveys.values()))
        for host, (checked, _survey) in surveyed.items():
            try:
                run.nodes[host] = new_host(run, host, checked, surveys)
            except Failure as failure:  # Its history is of a later format.
                run.unsurveyed[host] = failure.problem

    def act(self) -> Begun:
        strategy, reports = self.play_keyword("strategy"), bool(self._task.args.get("reports"))
        if strategy.endswith(("free", "host_pinned")):
            return {**early_report.refuse(self, NEEDS_LOCKSTEP.format(strategy), reports)}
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
            check_mode=self.is_check_mode,
            state=StateFolder(Path(folders.state_dir).absolute()),
            report_dir=Path(folders.report_dir).absolute(),
            mirror_host=inventory.mirror_host(self.groups, has_site_registry),
            has_site_registry=has_site_registry,
            run_wide=run_wide,
            members=self._members(),
            scope=self._task.args.get("versions", DECLARED),
        )
        self._add_nodes(run, folders.state_dir)
        if not run.hosts:
            run.folder.rmdir()
            return {"failed": True, "msg": OUT_OF_ORDER}
        is_first_batch = self.variables["ansible_play_batch"][0] == self.variables["ansible_play_hosts"][0]
        if reports and not run.check_mode and is_first_batch:
            with contextlib.suppress(Failure):  # The report's own step will say that its folder cannot be written.
                files.mark_unfinished(run.report_dir)
        run.lock_host = min(run.nodes, default=None) if has_site_registry else run.mirror_host
        refuse_ignored_settings(run, run.ready_versions(), FOLDERS)
        run.save()
        handout.hand_out(run)
        return {
            "folder": str(run.folder),
            "mirror_host": run.mirror_host,
            "runs_registry": not has_site_registry,
            "lock_host": run.lock_host or "localhost",
        }
