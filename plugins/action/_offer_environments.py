# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Offers a bundle's locks to later builds, once the builder has found all of their packages whole in the hub."""

from __future__ import annotations

from ..module_utils._problems import Failure
from ..plugin_utils._fleet import environment_locks, imported_packages, results
from ..plugin_utils._fleet.results import Outcome
from ..plugin_utils._fleet.step import FleetStep
from ..plugin_utils._report import text
from ..plugin_utils._state.records import BundleContents
from ..plugin_utils._state.run import Run


class CopyOutcome(Outcome, total=False):
    results: list[Outcome]  # one for each file


class ActionModule(FleetStep):
    def _require_copies(self, run: Run, contents: BundleContents) -> None:
        copied: CopyOutcome | None = self.registered(self.variables["inventory_hostname"], "copied")
        if not copied:
            return
        remedy = "Check the connection, and that the hub and ansible_remote_tmp there have room. Then import again."
        for outcome in [*copied.get("results", []), copied]:
            failure = results.failure_of(outcome)
            if failure:
                raise Failure("step_failed", f"Copying the packages to the builder {run.builder}: {failure['message']}", remedy)
        for path in imported_packages.ask_hub(self, run, contents)["lacking"].values():
            raise Failure("step_failed", f"On the builder {run.builder}: {path} does not match its checksum", remedy)

    def step(self, run: Run) -> Outcome:
        contents = imported_packages.load(run)
        self._require_copies(run, contents)
        changed = imported_packages.leave_locks(self, run, contents)
        changed |= environment_locks.offer(run, contents["environments"])
        rows = [[lock["recipe"][:-13], lock["platform"], lock["python"], str(len(lock["packages"]))] for lock in contents["environments"]]
        run.notes = [*text.table(["ENVIRONMENT", "PLATFORM", "PYTHON", "PACKAGES"], rows), "", *run.notes]
        return {"changed": changed}
