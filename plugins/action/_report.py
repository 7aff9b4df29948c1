# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Writes each node's history and the report files, and works out the table and the verdicts."""

from __future__ import annotations

import contextlib

from ..module_utils._problems import Failure, errors, problem
from ..module_utils._system import fileio
from ..module_utils._types import Problem
from ..plugin_utils._fleet.batch import batch_of
from ..plugin_utils._fleet.closing import ClosingStep
from ..plugin_utils._fleet.remembering import remember
from ..plugin_utils._report import entries, files, tables, text
from ..plugin_utils._state.records import ReportEntry
from ..plugin_utils._state.run import Run


def _drain_notes(run: Run) -> list[str]:
    """Say which nodes this run has drained or resumed, and which ones it leaves drained."""
    hosts: dict[str, list[str]] = {}
    for node in run.nodes.values():
        where = f"in {' and '.join(node.drained_in)}"
        if node.drain_action == "resumed":
            hosts.setdefault(f"{'Would resume' if run.check_mode else 'Resumed'} {where}", []).append(node.name)
        elif node.drain_action == "drained":
            hosts.setdefault(f"{'Would drain' if run.check_mode else 'Drained'} {where} ({node.drain_reason})", []).append(node.name)
        elif node.drain_reason:
            hosts.setdefault(f"Still drained {where} ({node.drain_reason})", []).append(node.name)
    return [line for what, named in hosts.items() for line in text.paragraph(f"{what}: {text.names(named)}", indent="")]


def _version_notes(run: Run) -> list[str]:
    """Say which versions this run has retired, and where it has not been able to move the default."""
    hosts: dict[str, list[str]] = {}
    for node in run.nodes.values():
        for name in node.retired:
            what = f"Would retire {name}" if run.check_mode else f"Retired {name}, which warns its users until prune.yml removes it"
            hosts.setdefault(what, []).append(node.name)
        present = node.default
        if node.lead.is_default and present != node.lead.name and present in node.held and not run.check_mode:
            hosts.setdefault(f"The default is still {present or 'the unnamed version'}", []).append(node.name)
    return [line for what, named in hosts.items() for line in text.paragraph(f"{what}: {text.names(named)}", indent="")]


def _has_tested(entry: ReportEntry) -> bool:
    """Say whether the probe has come to a result on any of a node's devices."""
    versions = (entry, *entry["versions"].values())
    return any(device["matmul_tflops"] or "ran_on" in device for version in versions for device in version["devices"])


class ActionModule(ClosingStep):
    counts_findings = True

    def _proved_nothing(self, run: Run) -> bool:
        """Say whether the play was to test, and found every device busy. With serial, its last batch judges for all."""
        results = [each.result for each in run.versions() if each.result]
        if not results or any(device["status"] != "untested" for result in results for device in result["devices"]):
            return False
        batch = batch_of(self)
        if batch.later:
            return False
        others = [
            self.host_variable(host, "pytorch_result") for host in self.variables["ansible_play_hosts_all"] if host not in batch.hosts
        ]
        may_follow = self.play_keyword("order") == "shuffle" and None in others
        return not may_follow and not any(_has_tested(entry) for entry in others if entry)

    def _whole_fleet(self, run: Run) -> dict[str, ReportEntry]:
        """Return this run's entries, the last ones of the other hosts, and one for each node that has none.

        A host that the play has reached and skipped, by a condition on the role, is taken for no node.
        """
        hosts = list(dict.fromkeys([*self.groups["all"], *run.entries]))
        skipped = set(self.variables["ansible_play_hosts"]) - set(batch_of(self).later)
        known = {host: entries.unvisited_entry() for host in run.members if host not in skipped}
        known.update(run.state.last_reports(host for host in hosts if host not in run.entries))
        known.update(run.entries)
        return {host: known[host] for host in hosts if host in known}

    def _write_files(self, run: Run, problems: list[Problem]) -> dict[str, ReportEntry]:
        """Slices take turns at this. Each has stored its histories before, so the last one's report has them all."""
        with fileio.turn_at(run.report_dir):
            fleet = self._whole_fleet(run)
            files.write(run.report_dir, fleet, problems)
        return fleet

    def _write(self, run: Run) -> str:
        """Return a sentence that says where the report is."""
        newly_failed = [host for host, entry in run.entries.items() if remember(run, host, entry)]
        if not (batch_of(self).is_due_to_report or newly_failed or errors(run.problems)):
            return "The report files follow with a later batch."
        fleet = self._write_files(run, run.problems)
        unvisited = sum(each["code"] == "not_visited" for entry in fleet.values() for each in entry["problems"])
        return f"{f'{unvisited} more never visited. ' if unvisited else ''}Report: {run.report_dir / 'report.html'}"

    def refused(self, run: Run) -> None:
        """Say so in the report files. The histories stay as they are, since nothing was learnt of the nodes."""
        if run.refusal and not run.check_mode:
            with contextlib.suppress(Failure):
                self._write_files(run, [*run.problems, run.refusal])

    def summarise(self, run: Run) -> list[str]:
        if run.check_mode:
            return [
                *tables.plan(run),
                "",
                *_version_notes(run),
                *_drain_notes(run),
                "Check mode: nothing was changed, verified or written.",
            ]
        if self._proved_nothing(run):
            run.problems.append(problem("nothing_tested", "No device was tested, so this run has proved nothing"))
        untested = entries.untested_text(run.entries.values())
        closing = f"{entries.tally(map(entries.worst_status, run.entries.values()))}{f' ({untested})' if untested else ''}."
        try:
            closing += f" {self._write(run)}"
        except Failure as failure:
            run.problems.append(failure.problem)
        return [*tables.results(run), "", *run.notes, *_version_notes(run), *_drain_notes(run), closing]
