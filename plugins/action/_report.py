# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes each node's history and the report files, and works out the table and the verdicts."""

from __future__ import annotations

from ..module_utils._problems import Failure, errors
from ..plugin_utils._fleet.batch import batch_of
from ..plugin_utils._fleet.closing import ClosingStep
from ..plugin_utils._planning import removal, verdicts
from ..plugin_utils._report import entries, files, tables
from ..plugin_utils._state.run import Run


def _remember(run: Run, host: str) -> bool:
    """Update the node's history. Return whether it has just begun to fail."""
    try:
        history = run.state.history(host)
    except Failure:  # The run has reported that the file is damaged, and it is not overwritten.
        return True
    entry, node, last = run.entries[host], run.nodes.get(host), history["report"]
    history["report"], history["rates"] = entry, verdicts.remembered(entry, history["rates"])
    if node:
        history["holds"] = removal.held_by(node)
    if node and node.active:
        history["vendor"] = node.active["vendor"]
    run.state.remember(host, history)
    return entry["status"] in entries.FAILED and not (last and last["status"] in entries.FAILED)


class ActionModule(ClosingStep):
    def _write(self, run: Run) -> str:
        """Return a sentence that says where the report is."""
        newly_failed = [host for host in run.entries if _remember(run, host)]
        if not (batch_of(self).is_due_to_report or newly_failed or errors(run.problems)):
            return "The report files follow with a later batch."
        hosts = list(dict.fromkeys([*self.groups["all"], *run.entries]))
        known = {**run.state.last_reports(host for host in hosts if host not in run.entries), **run.entries}
        files.write(run.report_dir, {host: known[host] for host in hosts if host in known}, run.problems)
        return f"Report: {run.report_dir / 'report.html'}"

    def summarise(self, run: Run) -> list[str]:
        if run.check_mode:
            return [*tables.plan(run), "", "Check mode: nothing was changed, verified or written."]
        closing = f"{entries.tally(entry['status'] for entry in run.entries.values())}."
        try:
            closing += f" {self._write(run)}"
        except Failure as failure:
            run.problems.append(failure.problem)
        return [*tables.results(run), "", *run.notes, closing]
