"""Random histories, one for each seed. histories/__init__.py has the rule by which they are judged.

pytest 'tests/flow/test_histories.py::test_no_history_changes_an_image_unasked_or_loses_one[17]'   # one seed
pytest -n 2 -m histories tests/flow                                                                # the 200 further seeds
HISTORY_STEPS=steps.txt pytest tests/flow/test_histories.py                                        # the steps that a failure has printed
"""

import functools
import os
import shutil
from pathlib import Path

import pytest

from flow.histories.steps import BEGINNINGS, Chooser, take
from flow.histories.team import Team

FIRST, FURTHER = range(8), range(8, 208)


def cases():
    if "HISTORY_STEPS" in os.environ:
        return [pytest.param(Path(os.environ["HISTORY_STEPS"]), id="replay")]
    return [*FIRST, *(pytest.param(seed, marks=pytest.mark.histories) for seed in FURTHER)]


def steps_of(beginning):
    base, steps = BEGINNINGS[beginning]
    return [*steps_of(base), *steps] if base else steps


def live_through(team, steps, earlier=()):
    taken = list(earlier)
    try:
        for line in steps:
            taken.append(line)
            take(team, line)
    except Exception:
        print(team.last_output, "The steps, from the start:", *taken, sep="\n")
        raise


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Gives the team at a beginning, which saves each history the first runs."""

    @functools.cache
    def team_at(beginning):
        (base, steps), folder = BEGINNINGS[beginning], tmp_path_factory.mktemp(beginning) / "team"
        team = team_at(base).copy(folder) if base else Team(folder)
        live_through(team, steps, steps_of(base) if base else ())
        return team

    return team_at


@pytest.mark.parametrize("case", cases())
def test_no_history_changes_an_image_unasked_or_loses_one(prepared, tmp_path, case):
    if isinstance(case, Path):
        live_through(Team(tmp_path / "team"), case.read_text().strip().splitlines())
    else:
        chooser = Chooser(case)
        team = prepared(chooser.beginning).copy(tmp_path / "team")
        live_through(team, chooser.steps(team), steps_of(chooser.beginning))
    shutil.rmtree(tmp_path / "team")
