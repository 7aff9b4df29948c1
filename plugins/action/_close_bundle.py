# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes the mirror's results, and remembers what the bundle offers once all of it is in the registry."""

from __future__ import annotations

from ..module_utils._problems import Failure, errors
from ..plugin_utils._fleet import mirror_host, results
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep, nothing_to_do
from ..plugin_utils._state import lock_file
from ..plugin_utils._state.run import Run


class CopyOutcome(Outcome, total=False):
    results: list[Outcome]  # one for each file


class ActionModule(FleetStep):
    def _require_copy(self, host: str) -> None:
        copied: CopyOutcome = self.registered(host, "copied") or CopyOutcome()
        for outcome in [*copied.get("results", []), copied]:
            failure = results.failure_of(outcome)
            if failure:
                remedy = "Check the connection, and that ansible_remote_tmp there has room for the bundle."
                raise Failure("step_failed", f"Copying the bundle to the mirror host: {failure['message']}", remedy)

    def step(self, run: Run) -> Outcome:
        host = self.variables["inventory_hostname"]
        self._require_copy(host)
        if run.images:
            mirror_host.take_mirror(run, self.registered(host, "served"), self.registered(host, "mirrored"))
        if errors(run.problems):
            run.pins, run.offered, run.problems = {}, {}, errors(run.problems)
            return nothing_to_do("Not every image is in the registry.")
        offers = lock_file.with_offers(lock_file.load(run.state.imported_file) or {}, run.offered)
        return {"changed": lock_file.save(run.state.imported_file, offers, run.check_mode)}
