# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the cluster's run lock on the lock host, and refuses a lock file that is older than the record there."""

from __future__ import annotations

from ..plugin_utils._fleet import lock_host
from ..plugin_utils._fleet.lock_host import News
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._planning import removal
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class ActionModule(FleetStep):
    def step(self, run: Run) -> Outcome:
        # The first release recorded no owners in the registry, so all that this cluster knows of is claimed.
        news: News = {"images": removal.known_images(run)} if run.keeps_lock_file and not run.has_site_registry else {}
        answer = lock_host.visit(self, run, news) if run.lock_host else None
        if answer:
            lock_host.require_current(run, answer)
        # A new cluster keeps its identity before anything is made in its name. Its pins follow once they are approved.
        is_new = run.starts_afresh and not run.lock["revisions"]
        if run.keeps_lock_file and (is_new or not run.starts_afresh):
            return {"changed": lock_file.write(run.state.lock_file, run.lock, run.check_mode)}
        return {}
