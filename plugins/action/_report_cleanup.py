# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the registry's clean-up, and works out the table of what was removed and the verdicts."""

from __future__ import annotations

from ..plugin_utils._fleet import mirror_host, results
from ..plugin_utils._fleet.closing import ClosingStep
from ..plugin_utils._report import tables
from ..plugin_utils._state.run import Run


class ActionModule(ClosingStep):
    def summarise(self, run: Run) -> list[str]:
        outcome = self.registered(self.variables["inventory_hostname"], "registry_cleanup")
        if outcome:
            run.cleanups["(registry)"], problems = results.cleanup_of(outcome)
            run.problems += [mirror_host.on_mirror_host(run, each) for each in problems]
        return tables.cleanup(run)
