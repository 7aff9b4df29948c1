"""A pass means that the user's own command works, and a failure says what is to blame."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from lab import hardware

from plugins.module_utils._node import launcher
from plugins.module_utils._problems import CODES, problem
from unit.builders import codes
from unit.modules import failure, pull_app


@pytest.fixture
def active(run, world, tree):
    """Activates an image with the given options, and returns its deployment."""
    return lambda **options: run("image_activate", name=pull_app(run, world)["reference"], **options)["deployments"]["active"]


def test_the_probe_has_the_launchers_flags_and_the_sites_folders_and_as_root_no_other(run, world, tree, active, tmp_path):
    hardware.nvidia(tree, hook=True)
    active(binds=[f"{tmp_path}:/data:ro"], engine_args=["--ulimit=stack=9"], shm_size="3g")
    run("image_verify")
    probe = world.calls("run")[0]["argv"]
    users = shlex.split(subprocess.run([launcher.LAUNCHER, "--dry-run"], cwd=tree.root, capture_output=True, text=True, check=True).stdout)

    def settled(argv):
        """Leave out what differs from one command to the next."""
        own = ("--name", "--interactive", "--tty", "--volume", "--tmpfs", "--env=HOME", "--env=TORCHYARD_", "--env=PYTORCH_")
        return {word for word in argv if word.startswith("--") and not word.startswith(own) and not re.fullmatch(r"--env=\w+", word)}

    assert {"--read-only", "--ulimit=stack=9", "--shm-size=3g"} <= settled(probe)
    assert settled(probe) == settled(users)
    assert [word for word in probe if word.startswith("--volume") and "/.torchyard" not in word] == [f"--volume={tmp_path}:/data:ro"]
    assert f"--volume={tmp_path}:/data:ro" in users


@pytest.mark.parametrize(
    ("options", "setting"), [({"binds": ["/usr"]}, "pytorch_binds"), ({"engine_args": ["--bad"]}, "pytorch_engine_args")]
)
def test_a_setting_that_breaks_the_image_fails_the_probe_and_is_named(run, active, options, setting):
    found = run("image_verify", deployment=active(**options))["problem"]
    assert (found["code"], found["category"], f"passes without {setting}" in found["message"]) == ("settings_break_image", "setup", True)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.chmod(0o644), lambda path: path.write_text("#!/bin/sh\n# Torchyard\n")])
def test_a_launcher_that_does_not_work_fails_the_test_and_is_written_again(run, active, harm):
    deployment = active()
    harm(Path(launcher.LAUNCHER))
    assert failure(run("image_verify")) == "launcher_broken"
    assert run("image_activate", deployment=deployment)["changed"]
    assert run("image_verify")["status"] == "pass"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize(("rule", "expected"), [("(root) /usr/bin/less", ["user_denied"]), ("(ALL : ALL) ALL", [])])
def test_a_user_who_may_not_use_the_engine_fails_the_test(run, tree, active, rule, expected):
    tree.tool("sudo", "*", f"User nobody may run the following commands on node:\n    {rule}\n")
    assert codes(run("image_verify", deployment=active(), user="nobody")["problems"]) == expected


@pytest.mark.parametrize(("old_fails", "category"), [(False, "image"), (True, "hardware")])
def test_a_wrong_result_is_the_images_fault_if_the_old_image_passes(run, world, old_fails, category):
    old, new = pull_app(run, world)["reference"], pull_app(run, world, "newer")["reference"]
    world.set(bad={new: ["cpu"], old: ["cpu"] if old_fails else []})
    found = run("image_verify", name=new, compare_with=old)["problem"]
    assert (found["code"], found["category"]) == ("wrong_result", category)


def test_every_problem_has_one_of_three_categories():
    categories = {code: problem(code, "")["category"] for code in CODES}
    assert set(categories.values()) == {"hardware", "image", "setup"}
    assert [categories[code] for code in ("device_missing", "torch_broken", "bad_setting")] == ["hardware", "image", "setup"]
