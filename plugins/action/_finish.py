# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ends one use of the role: prints its summary, releases the run lock and removes the run's temporary folder."""

from __future__ import annotations

import contextlib
import shutil
import time

from ..module_utils._problems import Failure
from ..module_utils._types import HostHolds
from ..plugin_utils._ansible.output import show
from ..plugin_utils._fleet import lock_host
from ..plugin_utils._fleet.closing import summary_of
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import removal
from ..plugin_utils._state import run_lock
from ..plugin_utils._state.run import Run


class Finished(Outcome, total=False):
    summary: list[str]


def _holds(run: Run) -> dict[str, HostHolds]:
    """Return the news for the cluster's record. A node that was uninstalled has no holds, unless the record has gone with it."""
    if run.keeps_lock_file:
        return {} if run.refusal else lock_host.holds_of_nodes(run)
    cleared = removal.uninstalled(run) if run.remaining_users else []
    return {} if run.has_site_registry and run.lock_host in cleared else {host: {"at": time.time(), "versions": {}} for host in cleared}


class ActionModule(FleetStep):
    def act(self) -> Finished:
        run = self.load()
        if run.has_cluster_lock:
            needs = lock_host.needs_of_nodes(run) if run.keeps_lock_file and not run.refusal else {}
            with contextlib.suppress(Failure):  # Another run has taken it over.
                lock_host.visit(self, run, {"nodes": needs, "holds": _holds(run), "release": True})
        summary = summary_of(run)
        show("\n".join(["", *summary, ""]))
        if run.has_lock:
            run_lock.release(run.state.path)
        shutil.rmtree(run.folder)
        return {"summary": summary}
