"""Finds a step by its name, and takes it."""

from __future__ import annotations

import traceback
from collections.abc import Callable

from ...module_utils._problems import Failure
from .._fleet import handout
from .._fleet.modules import Outcome
from .._fleet.outcomes import failed_if, nothing_to_do
from .._fleet.play import Play
from .._state.run import Run
from . import (
    adopting,
    beginning,
    building,
    cleaning,
    exporting,
    importing,
    judging,
    mirroring,
    planning,
    publishing,
    reporting,
    rollback,
    rollout,
    surveying,
)

Step = Callable[..., Outcome]

FILES = {
    "adopting": adopting,
    "beginning": beginning,
    "building": building,
    "cleaning": cleaning,
    "exporting": exporting,
    "importing": importing,
    "judging": judging,
    "mirroring": mirroring,
    "planning": planning,
    "publishing": publishing,
    "reporting": reporting,
    "rollback": rollback,
    "rollout": rollout,
    "surveying": surveying,
}
WITHOUT_A_RUN: tuple[Step, ...] = (beginning.check_inventory, beginning.begin, reporting.finish)
EVEN_AFTER_REFUSAL: tuple[Step, ...] = (reporting.report, surveying.report, adopting.report, mirroring.report, cleaning.report)


def _attempt(step: Step, play: Play, run: Run, **options: object) -> Outcome:
    """A Failure that escapes from a step refuses the run: later steps are left out, and every host fails at the end."""
    try:
        if run.claim.in_state_folder and not run.refusal:
            run.take_lock()  # which renews it
        return step(play, run, **options)
    except Failure as failure:
        refusal = failure
    except Exception:  # The task ignores errors, so without this a fault of ours would let the run go on as if all were well.
        refusal = Failure("step_failed", traceback.format_exc(limit=-3), "This is a fault in Torchyard. Please report it.")
    run.refuse(refusal)
    return failed_if([refusal.problem])


def take(name: str, play: Play, **options: object) -> Outcome:
    """Load the run, call the function that is named as file.function, and hand out what is to be done next."""
    file, function = name.split(".")
    step: Step = getattr(FILES[file], function)
    if step in WITHOUT_A_RUN:
        return step(play, **options)
    run = Run.load(play.folder)
    if run.refusal and step not in EVEN_AFTER_REFUSAL:
        return nothing_to_do("The run has been refused.")
    outcome = _attempt(step, play, run, **options)
    run.save()
    handout.hand_out(run)
    return outcome
