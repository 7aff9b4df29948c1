"""The steps that end a run."""

from __future__ import annotations

import contextlib
import shutil
import time

from ...module_utils._problems import Failure, errors, problem
from ...module_utils._system import fileio
from ...module_utils._types import HostHolds, Problem
from .._ansible.output import show
from .._fleet import closing, lock_host, results
from .._fleet.modules import Outcome
from .._fleet.play import Play
from .._fleet.remembering import remember
from .._planning import consequences, removal
from .._report import entries, files, tables, text
from .._state import run_lock
from .._state.records import ReportEntry
from .._state.run import Run


def order_actions(play: Play, run: Run) -> Outcome:
    """Bring each node's open findings up to date, and hand the check to the nodes that must record it or act on it."""
    results.take_switches(run)
    proven = consequences.proven_images(run.versions())
    for host, entry in entries.of_run(run).items():
        if host in run.nodes:
            consequences.settle(run.nodes[host], entry, proven)
    last_reports = run.state.last_reports(run.roster.members if any(map(consequences.is_to_be_drained, run.nodes.values())) else [])
    drained = {host for host, report in last_reports.items() if "drain_reason" in report}
    consequences.count_drains(run.nodes.values(), drained, len(run.roster.members))
    return {}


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


def _proved_nothing(play: Play, run: Run) -> bool:
    """Say whether the play was to test, and found every device busy. With serial, its last batch judges for all."""
    probed = [each.result for each in run.versions() if each.result]
    if not probed or any(device["status"] != "untested" for result in probed for device in result["devices"]):
        return False
    batch = play.batch
    if batch.later:
        return False
    others = [play.host_variable(host, "pytorch_result") for host in play.variables["ansible_play_hosts_all"] if host not in batch.hosts]
    may_follow = play.keyword("order") == "shuffle" and None in others
    return not may_follow and not any(_has_tested(entry) for entry in others if entry)


def _whole_fleet(play: Play, run: Run) -> dict[str, ReportEntry]:
    """Return this run's entries, the last ones of the other hosts, and one for each node that has none.

    A host that the play has reached and skipped, by a condition on the role, is taken for no node.
    """
    hosts = list(dict.fromkeys([*play.groups["all"], *run.verdict.entries]))
    skipped = set(play.variables["ansible_play_hosts"]) - set(play.batch.later)
    known = {host: entries.unvisited_entry() for host in run.roster.members if host not in skipped}
    known.update(run.state.last_reports(host for host in hosts if host not in run.verdict.entries))
    known.update(run.verdict.entries)
    return {host: known[host] for host in hosts if host in known}


def _write_files(play: Play, run: Run, problems: list[Problem]) -> dict[str, ReportEntry]:
    """Slices take turns at this. Each has stored its histories before, so the last one's report has them all."""
    with fileio.turn_at(run.report_dir):
        fleet = _whole_fleet(play, run)
        files.write(run.report_dir, fleet, problems)
    return fleet


def _write(play: Play, run: Run) -> str:
    """Return a sentence that says where the report is."""
    newly_failed = [host for host, entry in run.verdict.entries.items() if remember(run, host, entry)]
    if not (play.batch.is_due_to_report or newly_failed or errors(run.problems)):
        return "The report files follow with a later batch."
    fleet = _write_files(play, run, run.problems)
    unvisited = sum(each["code"] == "not_visited" for entry in fleet.values() for each in entry["problems"])
    return f"{f'{unvisited} more never visited. ' if unvisited else ''}Report: {run.report_dir / 'report.html'}"


def _summary(play: Play, run: Run) -> list[str]:
    if run.check_mode:
        return [
            *tables.plan(run),
            "",
            *_version_notes(run),
            *_drain_notes(run),
            "Check mode: nothing was changed, verified or written.",
        ]
    if _proved_nothing(play, run):
        run.problems.append(problem("nothing_tested", "No device was tested, so this run has proved nothing"))
    untested = entries.untested_text(run.verdict.entries.values())
    last_line = f"{entries.tally(map(entries.worst_status, run.verdict.entries.values()))}{f' ({untested})' if untested else ''}."
    try:
        last_line += f" {_write(play, run)}"
    except Failure as failure:
        run.problems.append(failure.problem)
    return [*tables.results(run), "", *run.verdict.notes, *_version_notes(run), *_drain_notes(run), last_line]


def report(play: Play, run: Run) -> Outcome:
    """Write each node's history and the report files, and work out the table and the verdicts."""
    results.take_switches(run)
    results.take_actions(run)
    outcome = closing.conclude(run, lambda: _summary(play, run), counts_findings=True)
    if run.refusal and not run.check_mode:  # The histories stay as they are, since nothing was learnt of the nodes.
        with contextlib.suppress(Failure):
            _write_files(play, run, [*run.problems, run.refusal])
    return outcome


class Finished(Outcome, total=False):
    summary: list[str]


def _holds(run: Run) -> dict[str, HostHolds]:
    """Return the news for the cluster's record. A node that was uninstalled has no holds, unless the record has gone with it."""
    if run.pinning.keeps_lock_file:
        return {} if run.refusal else lock_host.holds_of_nodes(run)
    cleared = removal.uninstalled(run) if run.removal.remaining_users else []
    return {} if run.registry.is_sites and run.claim.host in cleared else {host: {"at": time.time(), "versions": {}} for host in cleared}


def finish(play: Play) -> Finished:
    """End one use of the role: print its summary, release the run lock and remove the run's temporary folder."""
    run = Run.load(play.folder)
    if run.claim.on_lock_host:
        needs = lock_host.needs_of_nodes(run) if run.pinning.keeps_lock_file and not run.refusal else {}
        with contextlib.suppress(Failure):  # Another run has taken it over.
            lock_host.visit(play, run, {"nodes": needs, "holds": _holds(run), "release": True})
    summary = closing.summary_of(run)
    show("\n".join(["", *summary, ""]))
    if run.claim.in_state_folder:
        run_lock.release(run.state.path)
    shutil.rmtree(run.folder)
    return {"summary": summary}
