# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the registry's clean-up, and works out the table of what was removed and the verdicts."""

from __future__ import annotations

from ..module_utils._problems import WARNING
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
        for host, outcome in self.registered_by_delegate("replica_cleanups").items():
            run.cleanups[f"(replica {host})"], problems = results.cleanup_of(outcome)
            for each in problems:  # A prune that misses a replica leaves only what the next one removes.
                severity = each["severity"] if self._task.args.get("uninstall") else WARNING
                run.problems.append({**each, "severity": severity, "message": f"On the replica {host}: {each['message']}"})
        return tables.cleanup(run)
