import os
import secrets
import time

import pytest

from plugins.module_utils._problems import Failure
from plugins.module_utils._system import background
from plugins.plugin_utils._context import next_turn
from plugins.plugin_utils._planning import advice
from plugins.plugin_utils._state.history import Scratch


def test_work_is_started_once_and_tells_its_progress(tmp_path):
    def work():
        with open(tmp_path / "starts", "a") as stream:
            stream.write("x")
        background.doing(lambda: "half way")
        while not (tmp_path / "go").exists():
            time.sleep(0.02)
        return {"changed": True}

    token = secrets.token_hex(8)
    answers = (background.attend(token, 0.1, work) for _attempt in range(300))
    try:
        assert {"progress": "half way"} in answers
    finally:
        (tmp_path / "go").touch()
    assert (background.attend(token, 30, work), (tmp_path / "starts").read_text()) == ({"changed": True}, "x")


def test_work_that_dies_or_breaks_is_reported():
    assert "ZeroDivisionError" in background.attend(secrets.token_hex(8), 30, lambda: 1 / 0)["problem"]["message"]
    with pytest.raises(Failure, match="was killed"):
        background.attend(secrets.token_hex(8), 30, lambda: os._exit(9))


def test_hosts_take_turns_at_telling_and_a_lone_one_tells_in_every_interval(tmp_path):
    scratch = Scratch(tmp_path)
    assert [next_turn(scratch, "mirror", now) for now in (10, 11, 12)] == [1, 1, 1]
    assert [next_turn(scratch, "pull", 12) for _host in range(6)] == [1, 2, 3, 4, None, None]
    assert next_turn(scratch, "pull", 13) == 4


@pytest.mark.parametrize(
    ("count", "forks", "pipelining", "present", "expected"),
    [(100, 5, False, [], ["20 turns", "Pipelining is off", "pigz"]), (100, 50, True, ["r"], []), (4, 1, False, ["r"], [])],
)
def test_what_slows_a_large_run_is_named(count, forks, pipelining, present, expected):
    node = {"name": "n", "ready": True, "pipelining": pipelining, "plan": {"image": {"local_reference": "r"}}}
    warnings = advice.speed_warnings([{**node, "facts": {"present": present, "lacks_pigz": True}}] * count, forks)
    assert [words in warning for words, warning in zip(expected, warnings, strict=True)] == [True] * len(expected)
