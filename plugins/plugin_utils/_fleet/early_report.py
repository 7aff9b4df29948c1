"""Keeps an earlier run's green report from standing for a run that ends before its own."""

from __future__ import annotations

import contextlib

from ...module_utils._problems import Failure, problem
from .._report import files
from . import home
from .results import Outcome
from .step import FleetAction


def refuse(action: FleetAction, message: str, reports: bool) -> Outcome:
    """Return the result of a task that ends the play. If the playbook writes reports, they say so."""
    if reports and not action.is_check_mode:
        with contextlib.suppress(Failure):  # The task's own message matters more.
            files.write(home.report_folder(action, home.own_hub(action)), {}, [problem("run_unfinished", message)])
    return {"failed": True, "msg": message}
