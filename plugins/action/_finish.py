# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ends one use of the role: prints its summary, releases the run lock and removes the run's temporary folder."""

from __future__ import annotations

import contextlib
import shutil

from ..module_utils._problems import Failure
from ..plugin_utils._ansible.output import show
from ..plugin_utils._fleet import lock_host
from ..plugin_utils._fleet.closing import summary_of
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._state import run_lock


class Finished(Outcome, total=False):
    summary: list[str]


class ActionModule(FleetStep):
    def act(self) -> Finished:
        run = self.load()
        if run.has_cluster_lock:
            needs = lock_host.needs_of_nodes(run) if run.keeps_lock_file and not run.refusal else {}
            with contextlib.suppress(Failure):  # Another run has taken it over.
                lock_host.visit(self, run, {"nodes": needs, "release": True})
        summary = summary_of(run)
        show("\n".join(["", *summary, ""]))
        if run.has_lock:
            run_lock.release(run.state.path)
        shutil.rmtree(run.folder)
        return {"summary": summary}
