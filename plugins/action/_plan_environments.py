# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the build of PyTorch that each node's conda environment or venv needs."""

from __future__ import annotations

from ..plugin_utils._fleet import cluster, environment_locks, following
from ..plugin_utils._fleet.builder import choose_builder
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.run_wide import require_known_versions
from ..plugin_utils._fleet.step import FleetStep, failed_if
from ..plugin_utils._planning import twins
from ..plugin_utils._planning.plans import plan_environment
from ..plugin_utils._settings.groups import HubSettings, SourceSettings
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class Planned(Outcome, total=False):
    builder: str | None
    steps_before_report: list[str]


class ActionModule(FleetStep):
    def _identify(self, run: Run) -> None:
        """Environments have locks of their own, so any revision of the lock file will do. It only keeps a new cluster's identity."""
        stored = lock_file.read(run.state.lock_file)
        cluster.identify(self, run, stored)
        if self.settings.read(HubSettings).hub.startswith("~"):  # It is its user's, whichever cluster the nodes belong to.
            return
        cluster.leave_out_strangers(run)
        if not stored and run.nodes and not any(node.held_images or node.revision for node in run.nodes.values()):
            lock_file.write(run.state.lock_file, run.lock, run.check_mode)

    def step(self, run: Run) -> Planned:
        run.take_lock()
        require_known_versions(self, run)
        self._identify(run)
        update = self.settings.read(SourceSettings).update
        following.prepare(run, update)
        for version in run.versions():
            if not version.name:  # What the node has without a name is an image. The hub knows its environment.
                version.started_with = version.active = version.continues = version.hold = None
            plan = environment_locks.pinned(run, plan_environment(version))
            following.follow(run, version, plan, update, lambda _version, _image: None)
        twins.notice(run)
        choose_builder(self, run)
        return {
            **failed_if([each for version in run.versions() if not version.ready for each in version.problems + version.plan.problems]),
            "builder": run.builder,
            "steps_before_report": ["publish"] if run.builder else [],
        }
