# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Starts a prune or an uninstall: makes sure that the lock file is the cluster's, and finds the hub and its builder."""

from __future__ import annotations

from ..module_utils._hub import layout
from ..module_utils._system import fileio
from ..plugin_utils._fleet import cluster
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._settings.groups import HubSettings
from ..plugin_utils._state.records import KnownHub
from ..plugin_utils._state.run import Run


class Planned(Outcome, total=False):
    changes_cluster: bool
    builder: str | None
    builder_needs_root: bool
    steps_before_report: list[str]


class ActionModule(FleetStep):
    def step(self, run: Run) -> Planned:
        run.take_lock()
        known: KnownHub | None = fileio.read_versioned(run.state.hub_file, layout.FORMAT)
        if known:
            run.hub, run.builder = known["hub"], self.settings.read(HubSettings).builder or known["builder"]
        run.cleanups = dict.fromkeys(run.hosts)
        for version in run.versions():
            version.problems = []  # An engine that is missing matters only if there is an image to remove from it.
        run.keeps_lock_file = False
        cluster.join(self, run, may_start_afresh=True)
        for node in run.nodes.values():
            node.to_clean = not node.lead.problems
        return {
            "changes_cluster": bool(run.lock["revisions"]),
            "builder": run.builder,
            "builder_needs_root": not (run.hub or "").startswith("~"),
            "steps_before_report": ["clean_hub"] if run.hub else [],
        }
