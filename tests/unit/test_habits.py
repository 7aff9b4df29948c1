"""The module's programs, run for real from a hub in a temporary folder. tests/cluster/habits/test_habits.py has the real SIF."""

import os
import shlex
import signal
import socket
import subprocess
import sys

import pytest
from lab import daemon, repositories, tools
from lab.cache import CHECKOUT

from plugins.module_utils._engines.base import Container
from plugins.module_utils._engines.known import engine_of
from plugins.module_utils._hub import contents
from plugins.module_utils._launcher import image_servers, variables
from plugins.module_utils._system.host import platform_name, short_name
from plugins.module_utils._vendors.base import new_spec
from unit.builders import ENGINES
from unit.hubs import OURS, offer, publish

FILES = CHECKOUT / "roles/pytorch/files"


class Researcher:
    """Somebody with a home, and a hub whose releases are real environments."""

    def __init__(self, folder):
        self.hub, self.home = folder / "hub", folder / "home"
        self.home.mkdir()
        self.release = None

    def offer(self, torch="2.13", path=None, kind="conda", vendor="cpu"):
        path = path or tools.torch_environment()
        made = offer(torch, vendor, {**new_spec("cpu"), "shm_size": "8g", "engine_args": []}, kind)
        programs = [] if kind == "apptainer" else sorted(os.listdir(path / "bin"))
        made["image"].update(local_reference=str(path), platform=platform_name(), programs=programs)
        made["engine"].update(path="/usr/bin/env", store=str(self.hub))
        made["pip"] = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(repositories.small_wheels())}
        return made

    def load(self, *arguments, others=None, **options):
        """Publish a release for this host, and load its module. Returns whether that changed the hub."""
        changed, self.release = publish(self.hub, {short_name(): self.offer(*arguments, **options), **(others or {})})
        return changed

    def run(self, script):
        env = {"HOME": str(self.home), "PATH": f"{self.release}/bin:/usr/bin:/bin:{self.home}/.local/share/torchyard/commands"}
        return subprocess.run(
            ["/bin/bash", "-ec", script], cwd=self.home, env=env, capture_output=True, text=True, timeout=300, check=False
        )

    def sh(self, script):
        done = self.run(script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def user(tmp_path):
    researcher = Researcher(tmp_path)
    researcher.load()
    return researcher


def test_an_environment_hides_no_program_of_the_system_even_in_an_older_hub(user):
    (user.release / "bin/openssl").symlink_to("pytorch-run")  # as the first release left it
    assert user.sh("openssl version") == user.sh("/usr/bin/openssl version")
    assert [user.load(), user.load()] == [True, False]
    assert user.sh("command -v openssl torchrun isympy").split() == [
        "/usr/bin/openssl",
        *(f"{user.release}/bin/{name}" for name in ("torchrun", "isympy")),
    ]
    code = "import shutil, subprocess; print(shutil.which('openssl')); subprocess.check_call(['python', '-c', 'import numpy'])"
    assert user.sh(f"python -c {shlex.quote(code)}") == "/usr/bin/openssl\n"
    assert str(tools.torch_environment()) in user.sh("pytorch-run openssl version -d")


def test_the_launcher_has_its_bytecode_and_uninstall_leaves_none(user):
    assert list(user.hub.glob("launcher/*/cpython-*.zip"))
    contents.write(False, str(user.hub), OURS, [], list(contents.read(str(user.hub))["owners"]))
    assert [path.name for path in user.hub.rglob("*") if not path.name.startswith(".torchyard-hub")] == []


def test_a_project_is_installed_editable_and_removed_with_its_command(user):
    (user.home / "mine/src").mkdir(parents=True)
    (user.home / "mine/pyproject.toml").write_text('[project]\nname = "mine"\nversion = "1"\n[project.scripts]\nmine = "mine:main"\n')
    (user.home / "mine/src/mine.py").write_text("")
    user.sh("cd mine; pytorch-run --install --no-build-isolation -e .")
    (user.home / "mine/src/mine.py").write_text("def main(): print('edited')")
    assert user.sh("python -c 'import mine; mine.main()'; mine") == "edited\n" * 2
    user.load("2.14")
    gone = user.run("mine")
    assert (gone.returncode, f"pytorch-run --install -e {user.home}/mine\n" in gone.stderr) == (127, True)
    user.sh("pytorch-run --use 2.13-conda-1 --uninstall mine")
    assert list(user.home.glob(".local/share/torchyard/commands/*")) == []


def test_missing_packages_are_named_with_their_versions_until_they_are_there(user):
    user.sh("python -m pip install --user tabulate")
    pinned = user.sh("pip freeze --local").strip()
    user.load("2.14")
    first, second = (user.run("python -c 'print(1)'") for _start in range(2))
    assert (first.stdout, second.stderr) == ("1\n", first.stderr)
    assert first.stderr.endswith(f"To get that here: pytorch-run --install {pinned}\n")
    assert user.run("SLURM_PROCID=1 python -c pass").stderr == ""
    user.sh(first.stderr.partition("To get that here: ")[2])
    assert (user.sh("pip freeze --local").strip(), user.run("python -c pass").stderr) == (pinned, "")
    user.sh("pip uninstall -y tabulate")
    assert user.run("python -c pass").stderr == ""


def test_a_user_can_do_without_the_missing_packages_or_get_them_from_their_lock(user):
    user.sh("pip install tabulate")
    [lock] = user.home.glob(".local/share/torchyard/*/requirements.txt")
    user.load("2.14")
    user.sh(user.run("python -c pass").stderr.partition("To do without: ")[2].splitlines()[0])
    assert user.run("python -c pass").stderr == ""
    user.sh(f"pytorch-run --install -r {lock}")
    assert user.sh("pip freeze --local").splitlines() == lock.read_text().splitlines()[1:] != []


def test_a_venv_runs_the_release_that_made_it_through_every_launcher(user):
    user.sh("python -m venv --without-pip --system-site-packages 'my venv'")
    made_it = user.release
    user.load("2.14")
    code = "-c 'import os; print(os.environ[\"PYTORCH_RELEASE\"])'"
    starts = ["python", "pytorch-run python", f"{user.release}/bin/python"]
    assert user.sh(f". 'my venv/bin/activate'; {'; '.join(f'{start} {code}' for start in starts)}").split() == [made_it.name] * 3
    assert user.sh(f"pytorch-run 'my venv/bin/python' {code}; python {code}").split() == [made_it.name, user.release.name]
    assert user.sh(f". 'my venv/bin/activate'; pytorch-run --use default python {code}").strip() == user.release.name
    (made_it / "release.json").unlink()
    gone = user.run(". 'my venv/bin/activate'; torchrun --help")
    assert (gone.returncode, f"my venv was made with {made_it.name}. The release" in gone.stderr) == (125, True)


def test_packages_are_installed_for_another_nodes_build(user, tmp_path):
    theirs = user.offer("2.13", vendor="nvidia")
    user.load(others={"gpu1": theirs})
    user.sh("pytorch-run --use @gpu1 --install tabulate")
    [installed] = user.home.glob(".local/share/torchyard/*/site/tabulate")
    assert installed.parts[-3] == theirs["image"]["digest"][7:19]
    unknown = user.run("pytorch-run --use @gpu9 --install tabulate")
    assert (unknown.returncode, "no node named gpu9. Try" in unknown.stderr, "gpu1 (nvidia)" in unknown.stderr) == (125, True, True)


def test_a_venv_on_top_of_a_venv_sees_its_packages_and_a_foreign_one_is_explained(user, tmp_path):
    base = tmp_path / "base"
    user.sh(f"{tools.torch_environment()}/bin/python -m venv --without-pip {base}; /usr/bin/python3 -m venv --without-pip foreign")
    (next(base.glob("lib/*/site-packages")) / "of_the_site.py").write_text("")
    user.load(path=base, kind="pip")
    code = "import of_the_site, sys; print(sys.prefix)"
    script = f"python -m venv --without-pip --system-site-packages v; . v/bin/activate; python -c '{code}'; pytorch-run python -c '{code}'"
    assert user.sh(script) == f"{user.home}/v\n" * 2
    done = user.run(f". foreign/bin/activate; pytorch-run python -c '{code}'")
    assert (done.stdout, f"the venv {user.home}/foreign is not used, since" in done.stderr) == (f"{base}\n", True)


def test_the_users_own_sitecustomize_still_runs_and_b_cannot_move_a_folder_in_an_environment(user):
    (user.home / "sitecustomize.py").write_text("print('mine')")
    assert user.sh("PYTHONPATH=~ pytorch-run -B ~ python -c pass") == "mine\n"
    done = user.run("pytorch-run -B ~:/data true")
    assert (done.returncode, "cannot show" in done.stderr) == (125, True)


def test_a_sif_gets_the_users_variables_outside_argv_and_none_that_describes_the_host(user, tmp_path):
    apptainer, sif = tmp_path / "apptainer", tmp_path / "a.sif"
    apptainer.write_text('#!/bin/sh\necho "$@"; env | sed -n s/^APPTAINERENV_//p\n')
    apptainer.chmod(0o755)
    sif.touch()
    made = user.offer(path=sif, kind="apptainer")
    made["engine"]["path"] = str(apptainer)
    user.release = publish(user.hub, {short_name(): made})[1]
    own = "WANDB_API_KEY=secret HF_HOME=/tmp/secret"
    of_host = "LD_LIBRARY_PATH=/x CUDA_HOME=/x CUDA_VISIBLE_DEVICES=0 SSL_CERT_FILE=/etc/ssl/x SLURM_JWT=x"
    argv, *passed = user.sh(f"{own} {of_host} PYTHONPATH=/tmp/secret python").splitlines()
    assert (sorted(passed), "secret" in argv) == (sorted([*own.split(), f"{variables.PYTHONPATH}=/tmp/secret"]), False)


def test_an_old_singularity_does_not_evaluate_a_value():
    engine = engine_of({**ENGINES["apptainer"], "path": "singularity", "prefix": "SINGULARITY", "version": "3.9.5"})
    assert engine.run_env(Container("/a.sif", [], env={"A": None}), {"A": "$(id) `id` \\"})["SINGULARITYENV_A"] == r"\$(id) \`id\` \\"


def test_a_process_whose_signals_were_blocked_from_outside_survives_them():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        image_servers.block_signals(server.pid)
        for number in (signal.SIGUSR1, signal.SIGTERM):
            server.send_signal(number)
        assert (server.communicate(b"data", 60)[0], server.returncode) == (b"data", 0)


# Apptainer forks for its own tools before it mounts anything, and until exec such a child has Apptainer's command line.
LIKE_APPTAINER = """
import os, subprocess, sys, time
if os.fork() == 0:
    time.sleep(0.5)
    os._exit(0)
os.wait()
server = subprocess.Popen([sys.argv[1], "60"])
container = subprocess.Popen(["sh", "-c", "read line", "/init.py"])
container.wait()
server.send_signal(10)
server.kill()
print(server.wait())
"""


def test_an_image_is_protected_once_its_container_runs_and_not_before(tmp_path):
    (tmp_path / "squashfuse").symlink_to("/bin/sleep")
    argv = [sys.executable, "-c", LIKE_APPTAINER, tmp_path / "squashfuse", "exec", "image.sif", "/init.py", "train.py"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as apptainer:
        image_servers.protect(apptainer.pid)
        assert int(apptainer.communicate(b"\n", 60)[0]) == -signal.SIGKILL


# Apptainer first asks squashfuse for its options, and only then starts the one that serves the image.
KILLED_SOON = """
import os, subprocess, sys, time
from plugins.module_utils._engines.base import Container
from plugins.module_utils._launcher import image_servers, sif_guard
sif_guard.PAUSE_SECONDS = 3
sif_guard.tie(Container("image.sif", []))
subprocess.run([sys.argv[1], "0.5"])
server = subprocess.Popen([sys.argv[1], "30"], stdout=subprocess.DEVNULL).pid
while not image_servers.is_server(server):  # Apptainer waits for the mount.
    time.sleep(0.01)
print(server, flush=True)
subprocess.Popen(["sh", "-c", "sleep 1; :", "/init.py"]).wait()
os.kill(os.getpid(), 9)
"""


def test_the_images_server_ends_with_an_apptainer_that_is_killed_soon_after_its_start(tmp_path):
    (tmp_path / "squashfuse").symlink_to("/bin/sleep")
    killed = subprocess.run([sys.executable, "-c", KILLED_SOON, tmp_path / "squashfuse"], stdout=subprocess.PIPE, cwd=CHECKOUT, check=False)
    daemon.wait_for("the server to end", lambda: not image_servers.is_running(int(killed.stdout)), 15)


def test_the_job_helper_runs_the_hosts_scontrol_for_the_container(tmp_path):
    (tmp_path / "scontrol").write_text('#!/bin/sh\nprintf "[%s]" "$@"; echo refused >&2; exit 3\n')
    (tmp_path / "scontrol").chmod(0o755)
    address = f"torchyard-test-{socket.gethostname()}-{os.getpid()}"
    # In Apptainer's place: a process with a child that looks like the container's first.
    inside = ["sh", "-c", f'{sys.executable} {FILES}/scontrol.py requeue "a b"; exit $?', "/init.py"]
    code = f"from plugins.module_utils._launcher import job_helper; job_helper.start({address!r})"
    code += f"; import subprocess; exit(subprocess.call({inside!r}))"
    env = {**os.environ, "PATH": f"{tmp_path}:/usr/bin:/bin", variables.SCONTROL: address}
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=CHECKOUT, env=env, capture_output=True, text=True, timeout=120, check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, "[requeue][a b]", "refused\n")
