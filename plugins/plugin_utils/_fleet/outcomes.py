"""Reads why a task failed, and makes the results of our own tasks."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...module_utils._problems import ERROR, errors, problem
from ...module_utils._system.diagnosis import last_words
from ...module_utils._types import Problem
from .modules import Outcome

# How Python 3.6, Python 3.8 and Ansible itself refuse our modules.
OLD_PYTHON = r"future feature annotations is not defined|'type' object is not subscriptable|requires a minimum of Python"


def failure_of(outcome: Outcome) -> Problem | None:
    """Return why a task failed, or None if it did not."""
    if outcome.get("unreachable"):
        return outcome.get("problem") or problem("unreachable", last_words(str(outcome.get("msg", ""))))
    if not outcome.get("failed"):
        return None
    if outcome.get("problem"):
        return {**outcome["problem"], "severity": ERROR}
    # ansible-core 2.16 ends its own errors with an excerpt of the task, which would push out the cause.
    message = str(outcome.get("msg") or "").partition("The error appears to be in")[0]
    printed = message, outcome.get("module_stdout"), outcome.get("module_stderr")
    output = "\n".join(str(text or "") for text in printed)
    if re.search(OLD_PYTHON, output):  # Under Mitogen, or behind a command such as env, no other could be tried.
        return problem(
            "python_missing", f"Its Python is too old: {last_words(output)}", "Name Python 3.9 or later in ansible_python_interpreter."
        )
    return problem("step_failed", last_words(output))


def nothing_to_do(why: str) -> Outcome:
    """Return the result of a step that has no work. It is not "skipped", which ansible-core 2.25 takes only from a task's condition."""
    return {"msg": why}


def failed_if(problems: list[Problem]) -> Outcome:
    """Return what makes a task print as failed, if any of these is an error. The report has all of them."""
    found = errors(problems)
    return {"failed": True, "msg": found[0]["message"]} if found else {}


def summarised(outcome: Outcome) -> Outcome:
    """Return what a step shows of a module's result. A host that it cannot reach is not the task's own, so that only fails the task."""
    failure = failure_of(outcome)
    shown: Outcome = {"changed": outcome.get("changed", False), **failed_if([failure] if failure else [])}
    return {**shown, "diff": outcome["diff"]} if "diff" in outcome else shown


def together(outcomes: Sequence[Outcome]) -> Outcome:
    """Return the result of a task that has done several things: its first failure, with all of its changes."""
    failures = [each for each in outcomes if each.get("failed") or each.get("unreachable")]
    shown: Outcome = failures[0] if failures else outcomes[-1] if outcomes else {}
    diffs = [each["diff"] for each in outcomes if "diff" in each and isinstance(each["diff"], dict)]
    combined: Outcome = {**shown, "changed": any(each.get("changed") for each in outcomes)}
    return {**combined, "diff": diffs} if diffs else combined
