"""The lease that lets one run at a time change a cluster."""

import json
import os
import subprocess
import sys
import time

import pytest

from plugins.module_utils._problems import Failure
from plugins.module_utils._system import lease
from plugins.plugin_utils._state import run_lock

ELSEWHERE = {"host": "awx-job-17", "place": "0" * 12, "pid": 1, "started": "5", "machines": ["a"], "is_slice": False}


def whole(*machines):
    return {**run_lock.this_run(), "machines": list(machines), "is_slice": False}


def a_slice(pid, *machines):
    return {**ELSEWHERE, "pid": pid, "machines": list(machines), "is_slice": True}


def leave(path, holder, age=0):
    path.write_text(json.dumps(holder))
    os.utime(path, (time.time() - age,) * 2)


def test_another_controllers_lock_holds_until_it_runs_out(tmp_path):
    leave(tmp_path / "running", ELSEWHERE, age=lease.SECONDS - 30)
    with pytest.raises(Failure, match="process 1 on awx-job-17") as caught:
        run_lock.take(tmp_path, whole(), nodes_at_work=False)
    assert "its lock runs out in" in caught.value.problem["remedy"]

    leave(tmp_path / "running", ELSEWHERE, age=lease.SECONDS + 1)
    with pytest.raises(Failure, match="Another run"):
        run_lock.take(tmp_path, whole(), nodes_at_work=True)
    run_lock.take(tmp_path, whole(), nodes_at_work=False)
    assert json.loads((tmp_path / "running").read_text())["pid"] == os.getpid()


def test_a_run_on_this_controller_holds_its_lock_exactly_as_long_as_it_lives(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        leave(tmp_path / "running", {**whole(), **run_lock._holder(other.pid)}, age=10 * lease.SECONDS)
        with pytest.raises(Failure, match=f"process {other.pid} on"):
            run_lock.take(tmp_path, whole(), nodes_at_work=False)
        other.communicate(b"\n")
    os.utime(tmp_path / "running")
    run_lock.take(tmp_path, whole(), nodes_at_work=False)


@pytest.mark.parametrize("text", ["", "{}", "[]", "not JSON"])
def test_a_damaged_lock_holds_nothing(tmp_path, text):
    (tmp_path / "running").write_text(text)
    run_lock.take(tmp_path, whole(), nodes_at_work=False)
    run_lock.release(tmp_path)
    assert not (tmp_path / "running").exists()


def test_a_run_does_not_release_the_lock_that_another_has_taken_over(tmp_path):
    leave(tmp_path / "running", ELSEWHERE)
    run_lock.release(tmp_path)
    assert (tmp_path / "running").exists()


@pytest.mark.parametrize(("machines", "rivals"), [(["a", "b"], 1), (["b"], 0)])
def test_two_clusters_stand_in_each_others_way_only_on_the_same_machines(tmp_path, machines, rivals):
    leave(tmp_path / "one.lease", ELSEWHERE)
    assert len(lease.take(tmp_path / "two.lease", whole(*machines), [], siblings=True)) == rivals


@pytest.mark.parametrize(("name", "siblings"), [("running", False), ("one.lease", True)])
def test_slices_exclude_only_a_slice_with_one_of_their_machines_and_a_run_for_the_whole_cluster(tmp_path, name, siblings):
    def rivals(mine):
        return sorted(rival["holder"]["pid"] for rival in lease.take(tmp_path / name, mine, [], siblings))

    assert rivals(a_slice(1, "a")) == rivals(a_slice(2, "b")) == []
    assert rivals(a_slice(3, "b", "c")) == [2]
    assert rivals(whole("c")) == [1, 2]
    lease.release(tmp_path / name, a_slice(1))
    lease.release(tmp_path / name, a_slice(2))
    assert rivals(whole("c")) == []
    assert rivals(a_slice(1, "a")) == [os.getpid()]


def test_of_two_slices_that_both_need_the_whole_cluster_one_gets_it(tmp_path):
    first, second = a_slice(1, "a"), a_slice(2, "b")
    assert not lease.take(tmp_path / "running", first, []) + lease.take(tmp_path / "running", second, [])
    assert lease.take(tmp_path / "running", {**first, "is_slice": False}, [])
    assert not lease.take(tmp_path / "running", {**second, "is_slice": False}, [])
    assert [path.name for path in tmp_path.iterdir()] == ["running"]
