import os
import re
import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from lab.cache import CHECKOUT

from plugins.module_utils._problems import Failure
from plugins.module_utils._system import background
from plugins.plugin_utils._ansible.progress import ProgressBoard, Sighting, standing
from plugins.plugin_utils._report import advice
from unit.builders import facts, planned_node
from unit.fake_world import World

ANSIBLE_PLAYBOOK = Path(sys.executable).with_name("ansible-playbook")
CALLBACK = """
from ansible.plugins.callback import {module}

DOCUMENTATION = "{{name: chosen, extends_documentation_fragment: [default_callback, result_format_callback]}}"

class CallbackModule({base}):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "stdout", "chosen"
"""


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
        assert {"progress": "half way", "bytes_read": 0} in answers
    finally:
        (tmp_path / "go").touch()
    assert (background.attend(token, 30, work), (tmp_path / "starts").read_text()) == ({"changed": True}, "x")


def test_work_that_dies_or_breaks_is_reported():
    assert "ZeroDivisionError" in background.attend(secrets.token_hex(8), 30, lambda: 1 / 0)["problem"]["message"]
    with pytest.raises(Failure, match="was killed"):
        background.attend(secrets.token_hex(8), 30, lambda: os._exit(9))


def test_hosts_take_turns_at_telling_and_a_lone_one_tells_in_every_interval(tmp_path):
    board = ProgressBoard(tmp_path)
    assert [board.next_turn("mirror", now) for now in (10, 11, 12)] == [1, 1, 1]
    assert [board.next_turn("pull", 12) for _host in range(6)] == [1, 2, 3, 4, None, None]
    assert board.next_turn("pull", 13) == 4


def test_the_board_counts_the_expected_hosts_whose_downloads_have_all_ended(tmp_path):
    board = ProgressBoard(tmp_path / "board")
    board.note(Sighting("a", "x", 0, has_ended=True))
    assert board.heading("a") == ""
    board.expect({"a": {"x": 0, "y": 0}, "b/1": {"x": 0}, "c": {"x": 0}})
    for host in ("a", "b/1", "unexpected"):
        ProgressBoard(tmp_path / "board").note(Sighting(host, "x", 0, has_ended=True))
    assert board.heading("a") == "1 of 3 nodes done. a: "
    board.expect({"a": {"x": 0}, "b/1": {"x": 0}})
    assert board.heading("a") == "0 of 2 nodes done. a: "


def test_the_fleets_bytes_and_time_follow_from_the_last_host_that_was_seen():
    expected = {host: {"x": 10**10} for host in "abcd"}
    seen = [Sighting("a", "x", 0), Sighting("b", "x", 0)]
    assert str(standing(expected, seen, 50)) == "0 of 4 nodes done"
    seen.append(Sighting("a", "x", 50, bytes_read=5 * 10**9))
    assert str(standing(expected, seen, 50)) == "0 of 4 nodes done, about 10.0 GB of 40.0 GB, 2 min left"
    seen += [Sighting("a", "x", 100, has_ended=True), Sighting("b", "x", 100, has_ended=True, has_failed=True), Sighting("c", "x", 100)]
    assert str(standing(expected, seen, 150)) == "2 of 4 nodes done, about 15.0 GB of 30.0 GB, 2 min left"


def play(tree, tasks, *flags, **environment):
    """Run tasks on this machine, with the tree's tools as the only ones. Return all that Ansible printed."""
    variables = {"PATH": f"{tree.root}/bin", "NERDCTL_TOML": "/dev/null", "CONTAINERD_ADDRESS": f"{tree.root}/none"}
    playbook = tree.write("play.yml", yaml.safe_dump([{"hosts": "all", "gather_facts": False, "environment": variables, "tasks": tasks}]))
    environment.update(PATH=os.defpath, ANSIBLE_COLLECTIONS_PATH=str(CHECKOUT / "collections"), ANSIBLE_PIPELINING="true")
    environment["PYTHONUNBUFFERED"] = "1"  # so that printed() sees each line while the play runs
    argv = [ANSIBLE_PLAYBOOK, "-i", "node1,", "-c", "local", "-e", f"ansible_python_interpreter={sys.executable}", *flags, playbook]
    with open(tree.root / "stdout", "w") as stdout, open(tree.root / "stderr", "w") as stderr:
        done = subprocess.run(argv, env={**os.environ, **environment}, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, timeout=300)
    output = "".join(printed(tree).values())
    assert done.returncode == 0, output
    return output


def printed(tree):
    """Return stream -> what play() has printed to it so far."""
    return {name: (tree.root / name).read_text(errors="replace") for name in ("stdout", "stderr") if (tree.root / name).exists()}


@pytest.mark.parametrize(
    ("module", "base", "stream"), [("default", "default.CallbackModule", "stdout"), ("CallbackBase", "CallbackBase", "stderr")]
)
def test_a_long_module_shows_its_progress_where_people_read_and_returns_its_result(tree, module, base, stream):
    world = World(tree)
    wanted = world.publish("docker.io/lab/app", architectures=["arm64"])["linux/arm64"]
    world.set(copy_waits_for=f"{tree.root}/seen")
    ProgressBoard(tree.root / "board").expect({"node1": {"": 0}, "node2": {"": 0}})
    tree.write("callback_plugins/chosen.py", CALLBACK.format(module=module, base=base))
    arguments = {"images": ["lab/app:1"], "platforms": ["linux/arm64"], "registry": {"address": "site.test:5000"}}
    tasks = [
        {"torchyard.cluster.image_mirror": {**arguments, "progress_interval": 1, "progress_dir": f"{tree.root}/board"}, "register": "got"},
        {"ansible.builtin.assert": {"that": ["got is changed", f"got.images[0].digest == '{wanted}'"]}},
    ]
    line = r"^0 of 2 nodes done. node1: Mirroring docker.io/lab/app:1 \(1 of 1\): .* of 1.0 kB$"

    def streams_with_the_line():
        return [name for name, text in printed(tree).items() if re.search(line, text, re.MULTILINE)]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(play, tree, tasks, ANSIBLE_STDOUT_CALLBACK="chosen")
        while not streams_with_the_line() and not running.done():
            time.sleep(0.05)
        (tree.root / "seen").touch()
        running.result()
    assert streams_with_the_line() == [stream]
    assert (len(world.calls("copy")), ProgressBoard(tree.root / "board").heading("node2")) == (1, "1 of 2 nodes done. node2: ")


def test_the_actions_send_their_files_and_keep_them_out_of_the_result(tree):
    world = World(tree)
    world.set(images={"docker.io/library/own:latest": "sha256:" + "1" * 64})
    tree.tool("scontrol", "*", "CPUAlloc=0")  # in case this machine runs a slurmd
    image = {"name": "own", "engine": "nerdctl", "vendor": "cpu"}
    tasks = [
        {"torchyard.cluster.image_verify": image, "register": "tested"},
        {"torchyard.cluster.image_verify": image, "register": "untested", "check_mode": True},
        {"torchyard.cluster.image_activate": {"deployment": "{{ tested.deployment }}"}, "register": "switched", "check_mode": True},
        {"ansible.builtin.assert": {"that": ["tested.status == 'pass'", "untested.status is undefined", "switched is changed"]}},
    ]
    output = play(tree, tasks, "--diff", "-vvv")
    assert '+    "active": "docker.io/library/own:latest@sha256:111' in output
    assert "from __future__" not in output
    assert [call["words"][-2] for call in world.calls("run")] == ["/.torchyard/probe.py"]


@pytest.mark.parametrize(
    ("count", "forks", "pipelining", "present", "expected"),
    [(100, 5, False, False, ["20 turns", "Pipelining is off", "pigz"]), (100, 50, True, True, []), (4, 1, False, True, [])],
)
def test_what_slows_a_large_run_is_named(tree, count, forks, pipelining, present, expected):
    node = planned_node({**facts(tree), "lacks_pigz": True})
    node.host.pipelining = pipelining
    node.facts["present"] = [node.image.local_reference] if present else []
    warnings = advice.speed_warnings([node.host] * count, forks)
    assert [words in warning for words, warning in zip(expected, warnings, strict=True)] == [True] * len(expected)
