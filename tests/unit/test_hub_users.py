"""Root runs only what root alone can write, and a hub is tested as a user without privileges."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from plugins.module_utils._hub import commands, contents, lookup
from plugins.module_utils._launcher import cli, versions
from plugins.module_utils._node import access, slurm
from plugins.module_utils._node import state as node_state
from plugins.module_utils._node.container import Runner
from plugins.module_utils._problems import Failure
from plugins.module_utils._vendors.base import cpu_unit, new_spec
from plugins.plugin_utils._hub import files
from unit.hubs import OURS, offer, publish

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="these are about what root does")
NOBODY, OWNER = pwd.getpwnam("nobody").pw_uid, 4321


@pytest.fixture
def top(monkeypatch):
    """A folder that every user can reach, which pytest's own is not."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    (folder / "seen").touch()
    (folder / "seen").chmod(0o666)
    monkeypatch.setattr(node_state, "PATH", folder / "state.json")
    monkeypatch.setattr(socket, "gethostname", lambda: "n1")
    monkeypatch.chdir("/")
    monkeypatch.delenv("SUDO_UID", raising=False)
    yield folder
    shutil.rmtree(folder)


def witness(top, path, more=""):
    """Write a program that notes as whom it ran."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\necho "$(/usr/bin/id -u)" >>{top}/seen\n{more}\n')
    path.chmod(0o755)


def seen(top):
    return [int(word) for word in (top / "seen").read_text().split()]


@pytest.fixture
def venv(top):
    """The deployment of a published venv, whose Python and launcher are witnesses."""
    made = offer("2.1", kind="pip", spec={**new_spec("cpu"), "units": [cpu_unit("CPU")], "shm_size": "8g", "engine_args": []})
    made["image"].update(name="pip/torch:2.1", local_reference=f"{top}/hub/envs/a")
    made["engine"].update(path="/usr/bin/env", store=f"{top}/hub")
    release = publish(top / "hub", {"n1": made})[1]
    witness(top, release / "bin/pytorch-run")
    witness(top, top / "hub/envs/a/bin/python3", 'touch "$HOME/cache" && id -G')
    return made


def give_away(top, mode=0o777):
    os.chown(top / "hub", OWNER, OWNER)
    (top / "hub").chmod(mode)


def probe(top, deployment, user=None, job=None):
    return Runner(deployment, f"{top}/payload", user, job).run("probe.py", "{}", 30)


@pytest.mark.parametrize("is_roots", [True, False])
def test_the_probe_and_the_launcher_run_as_nobody(top, venv, is_roots):
    if not is_roots:
        give_away(top)
    assert (probe(top, venv).ok, access.obstacles(venv, None, True), seen(top)) == (True, [], [NOBODY, NOBODY])


def test_nobody_gets_the_groups_of_the_devices_and_no_others(top, venv):
    for name, group in (("kfd", 77), ("roots", 0)):
        os.mknod(top / name, 0o20660, os.stat(os.devnull).st_rdev)
        os.chown(top / name, 0, group)
    os.chown(top / "seen", 0, 78)
    venv["spec"].update(devices=[f"{top}/{name}" for name in ("kfd", "roots", "seen", "gone")], groups=[79])
    assert set(probe(top, venv).stdout.split()) == {str(pwd.getpwnam("nobody").pw_gid), "77"}


def test_root_tests_only_a_hub_that_is_its_own(top, venv):
    probe(top, venv, "root")
    (top / "hub").chmod(0o700)
    probe(top, venv)
    give_away(top, 0o700)
    for user, code in (("root", "hub_untrusted"), (None, "user_denied")):
        for attempt in (lambda user=user: probe(top, venv, user), lambda user=user: access.obstacles(venv, user, True)):
            with pytest.raises(Failure, match=f"{top}/hub") as caught:
                attempt()
            assert caught.value.problem["code"] == code
    assert seen(top) == [0, 0]


def test_root_asks_slurm_for_the_node_and_the_job_runs_as_nobody(top, venv, monkeypatch):
    """nobody has no account with Slurm. The environment's own programs must not stand in for those that root runs."""
    witness(top, top / "bin/srun", 'exec "$@"')
    for name in ("srun", "setpriv", "env"):
        witness(top, top / "hub/envs/a/bin" / name, "exit 1")
    monkeypatch.setenv("PATH", f"{top}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "srun", lambda _limit, _job: ["srun"])
    assert (probe(top, venv, job=slurm.Job(1, [])).ok, seen(top)) == (True, [0, NOBODY])


def start(monkeypatch, top, *words):
    monkeypatch.setattr("sys.argv", ["pytorch-run", *words])
    monkeypatch.setattr(cli, "_exec", lambda argv: subprocess.run(argv, check=True))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return cli.main(f"{top}/payload", f"{top}/hub/releases/2.1-pip-1")


def test_roots_own_check_runs_as_nobody_and_its_commands_are_refused(top, venv, monkeypatch, capsys):
    give_away(top)
    assert (start(monkeypatch, top, "python3"), seen(top)) == (125, [])
    assert f"Root runs nothing from {top}/hub" in capsys.readouterr().err
    start(monkeypatch, top, "--check", "--level=smoke", "-e", "A=1")
    assert seen(top) == [NOBODY]


@pytest.mark.parametrize("record", ["nodes/pip/n1.json", "releases/2.1-pip-1/release.json"])
def test_a_hubs_record_cannot_name_an_engine_that_runs_as_root(top, venv, record):
    path = top / "hub" / record
    content = json.loads(path.read_text())
    content.get("site", content)["engine"]["name"] = "nerdctl"
    path.write_text(json.dumps(content))
    with pytest.raises(Failure, match="names the engine nerdctl"):
        versions.choose(f"{top}/hub/releases/2.1-pip-1", None, {})


def test_a_hubs_record_cannot_pass_for_another_hubs(top, venv):
    path = top / "hub/nodes/pip/n1.json"
    path.write_text(path.read_text().replace(f'"{top}/hub"', '"/root"'))
    assert lookup.deployment(top / "hub", lookup.releases(top / "hub")[0])["engine"]["store"] == f"{top}/hub"


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("weak", ["", "hub", "hub/releases", "hub/envs", "hub/.torchyard-hub.json"])
def test_root_does_not_work_in_a_hub_that_others_can_write(top, venv, weak, check):
    os.chown(top / weak, OWNER, OWNER)
    with pytest.raises(Failure, match=f"others can write {top / weak}$") as caught:
        contents.write(check, f"{top}/hub", OURS, [{"path": "jobs/new", "text": ""}], ["README.md"])
    assert "ansible_become_user" in caught.value.problem["remedy"]
    assert ((top / "hub/jobs/new").exists(), (top / "hub/README.md").exists()) == (False, True)


def test_a_new_hub_may_lie_in_a_sticky_folder_and_in_no_other_open_one(top):
    top.chmod(0o777)
    with pytest.raises(Failure, match="others can write"):
        publish(top / "hub", {"n1": offer("2.1")})
    assert not (top / "hub").exists()
    top.chmod(0o1777)
    assert publish(top / "hub", {"n1": offer("2.1")})[0]


@pytest.mark.parametrize(("owner", "expected"), [(0, 0), (OWNER, NOBODY)])
def test_somebody_elses_sif_file_is_examined_as_nobody(top, owner, expected):
    (top / "their.sif").touch()
    os.chown(top / "their.sif", owner, owner)
    witness(top, top / "apptainer", """echo 'apptainer version 1.4.5'""")
    site = {"engine": {"path": f"{top}/apptainer"}, "options": {"engine_args": []}}
    (top / "bin").mkdir()
    commands.link(top / "bin", {"programs": [], "images": {"a": f"{top}/their.sif"}, "site": site, "script": ""}, check=False)
    assert seen(top) == [0, expected]  # The first is the question for Apptainer's version.


@pytest.mark.parametrize(("is_roots", "user", "expected"), [(True, 0, True), (False, 0, False), (False, NOBODY, True)])
def test_roots_login_gets_the_modules_only_of_its_own_hub(is_roots, user, expected):
    script = files.profile("/hub", is_roots) + 'echo "$MODULEPATH $PATH"'
    env = {"PATH": "/usr/bin:/bin", "PYTORCH_HUB": "/hub", "PYTORCH_RELEASE": "1"}
    shown = subprocess.check_output(["/bin/sh", "-c", script], env=env, user=user, text=True)
    assert ("/hub/modulefiles" in shown, "/hub/releases" in shown) == (expected, expected)
