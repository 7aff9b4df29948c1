"""What the steps that end a run share."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils._problems import errors
from .._report import entries, text
from .._state.run import Run
from .modules import Outcome


def _failures(run: Run) -> dict[str, str]:
    """Return host -> a short reason why it fails. A problem of the run fails every host, unless some node fails anyway."""
    failing = {
        host: [each for version in (entry, *entry["versions"].values()) for each in version["problems"]]
        for host, entry in run.verdict.entries.items()
        if entries.has_failed(entry)
    }
    if not failing and errors(run.problems):
        failing = dict.fromkeys(run.roster.hosts, run.problems)
    return {
        host: f"{', '.join(dict.fromkeys(each['code'] for each in errors(problems)))}. The summary below says why, and what to do."
        for host, problems in failing.items()
    }


def conclude(run: Run, summarise: Callable[[], list[str]], counts_findings: bool = False) -> Outcome:
    """Work out each node's entry and verdict, and the summary that the last task prints.

    Findings do not count for a clean-up, which has done its work on a sick node too.
    """
    verdict = run.verdict
    verdict.entries = entries.of_run(run)
    if counts_findings:
        verdict.entries = {host: entries.with_findings(run, host, entry) for host, entry in verdict.entries.items()}
    if run.refusal is None:
        verdict.summary = summarise()
        verdict.failures = _failures(run)
    return {}


def summary_of(run: Run) -> list[str]:
    return text.problem_lines({}, [*run.problems, run.refusal])[1:] if run.refusal else run.verdict.summary
