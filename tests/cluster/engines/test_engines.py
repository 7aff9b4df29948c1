"""The main job and pytorch-run behave alike on every engine."""

import shlex

import pytest
from lab import machines, repositories, tools
from lab.site import Site, reset
from lab.view_cases import CASES

pytestmark = pytest.mark.xdist_group("engines")  # so that podman and Docker unpack PyTorch in one lab only

FOLDER = '/home/deploy/it\'s a "big" $run, no'
TRAIN = "import os, sys, torch; torch.save(torch.ones(2), 'out.pt'); print(os.getcwd(), sys.argv[1:], sys.stdin.read().strip())"
WAIT = "import signal, time; {} open('up', 'w'); time.sleep(100)"
ON_A_TERMINAL = "python3 -c 'import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)'"


@pytest.fixture(scope="module")
def deployed(lab, tmp_path_factory):
    reset(lab)
    site = Site(tmp_path_factory.mktemp("engines"), lab[:2], machines.Machine("head"))
    site.nodes += [site.boot(engine, engine=engine) for engine in ("podman", "docker")]
    site.variables.update(ansible_user="deploy", pytorch_binds=["/srv/debs:/data:ro", "/absent"])
    yield site, site.play()
    site.close()


@pytest.fixture(params=["node1", "node2", "podman", "docker"])
def node(request, deployed):
    machine = machines.Machine(request.param)
    machine.sh(f"rm -rf {shlex.quote(FOLDER)}; mkdir {shlex.quote(FOLDER)}", user="deploy")
    return machine


def here(node, script, user="root"):
    return node.run(f"cd {shlex.quote(FOLDER)}; {script}", user)


def output_here(node, script):
    """The output of a script that must succeed."""
    return node.sh(f"cd {shlex.quote(FOLDER)}; {script}")


def test_the_main_job_passes_and_is_idempotent(deployed):
    site, run = deployed
    assert {name: (node["engine"], node["status"]) for name, node in run.nodes.items()} == {
        name: (name if name in ("podman", "docker") else "nerdctl", "pass") for name in ("node1", "node2", "podman", "docker")
    }
    assert site.play(pytorch_verify_level="none").changed == 0
    for node in site.nodes[2:]:
        assert node.sh(f"{node.name} ps --all --quiet") == ""
        node.sh(f"{node.name} run --rm --pull=never --network=none pytorch/pytorch:latest true")


def test_a_node_keeps_its_engine_when_another_appears(deployed):
    site, _run = deployed
    site.nodes[2].copy_in(tools.nerdctl("2.0.3"), "/usr/local/bin/nerdctl")
    assert site.play("pytorch", "--limit=podman", pytorch_verify_level="none").nodes["podman"]["engine"] == "podman"


def test_a_script_runs_in_a_folder_with_an_odd_name_as_the_caller(node):
    node.write(f"{FOLDER}/train.py", TRAIN)
    done = here(node, "echo fed | sudo pytorch-run python train.py --help 'a b' 2>/dev/null", user="deploy")
    assert (done.rc, done.text) == (0, f"{FOLDER} ['--help', 'a b'] fed\n")
    assert output_here(node, "stat -c %U out.pt") == "deploy\n"


@pytest.mark.parametrize("case", ["the home", "the job's", "KILL"])
def test_under_sudo_work_is_kept_and_the_container_ends_with_its_launcher(node, case):
    """test_view.py has the whole table."""
    script, expected = CASES[case]
    assert here(node, f"exec 2>/dev/null; RUN='sudo pytorch-run'; rm -f ~/ckpt; {script}", user="deploy").text.strip() == expected


def test_an_empty_input_ends(node):
    done = here(node, "exec 2>/dev/null; timeout -s KILL 30 pytorch-run cat </dev/null && : | timeout -s KILL 30 pytorch-run cat")
    assert (done.rc, done.text) == (0, "")


def test_exit_status_binds_and_variables(node):
    assert here(node, "pytorch-run sh -c 'exit 7'").rc == 7
    assert here(node, "pytorch-run no-such-program").rc == 127
    script = "test -e /data/Packages && ! touch /data/new && echo $A $B $SLURM_JOB_ID $OTHER $PYTHONNOUSERSITE"
    command = f"A=secret SLURM_JOB_ID=5 OTHER=x pytorch-run -e A -e B=2 sh -c '{script}' 2>/dev/null"
    assert output_here(node, command) == "secret 2 5 x 1\n"
    assert "secret" not in output_here(node, "A=secret pytorch-run --dry-run -e A")
    assert node.run("test -e /absent").rc == 1


@pytest.mark.parametrize(("name", "setup", "status"), [("TERM", "", 143), ("USR1", "signal.signal(10, lambda *_: exit(42));", 42)])
def test_signals_reach_the_command(node, name, setup, status):
    wait = "for i in $(seq 300); do [ -e up ] && break; sleep 0.1; done; sleep 0.5"
    assert here(node, f"pytorch-run python -c {shlex.quote(WAIT.format(setup).strip())} & {wait}; kill -{name} $!; wait $!").rc == status


def test_a_terminal_only_when_there_is_one(node):
    ask = "pytorch-run python -c 'import os; print(\"tty\", os.isatty(1))'"
    assert "tty False" in output_here(node, ask)
    assert "tty True" in output_here(node, f"sleep 4 | {ON_A_TERMINAL} {ask}")


def test_extra_packages_belong_to_whoever_called_sudo(deployed):
    node = machines.Machine("node1")
    wheel = next(repositories.small_wheels().glob("tabulate-*"))
    node.copy_in(wheel, f"/srv/wheels/{wheel.name}")
    node.sh("cd /tmp; sudo PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/wheels pytorch-run --install tabulate", user="deploy")
    assert "/home/deploy/.local/share/torchyard/" in node.sh(
        "cd /tmp; sudo pytorch-run python -c 'import tabulate; print(tabulate)'", user="deploy"
    )
    assert node.sh("find ~deploy/.local ! -user deploy") == ""


def test_it_grants_no_privilege(node):
    done = node.run("cd; pytorch-run id", user="researcher")
    assert (done.rc, "You may not use this node's" in done.text) == (125, True)
    assert "@sha256:" in node.sh("cd; pytorch-run --dry-run", user="researcher")
    assert "usage: pytorch-run" in node.sh("pytorch-run --help", user="researcher")


def test_a_member_of_the_docker_group_needs_no_sudo(deployed):
    node = machines.Machine("docker")
    node.sh("usermod -aG docker deploy")
    assert node.sh("cd; pytorch-run id -u", user="deploy") == node.sh("id -u deploy")


@pytest.mark.parametrize("command", ["seq 25000", "seq 25000 >&2"])
def test_a_slow_reader_gets_all_of_the_output(node, command):
    """It fits into the engine's pipes, so the container can end before the reader has begun."""
    assert output_here(node, f"pytorch-run sh -c '{command}' 2>&1 | (sleep 2; grep -cx '[0-9]*')") == "25000\n"


def test_a_start_that_the_engine_refuses_leaves_no_reader_waiting(deployed):
    node = machines.Machine("node1")
    node.sh("cd; pytorch-run true; systemctl stop containerd")
    try:
        assert "containerd.sock" in node.run("cd; pytorch-run true 2>&1 | cat", seconds=60).text
    finally:
        node.sh("systemctl start containerd")


def test_a_check_reads_the_probes_output_and_shows_only_its_verdict(node):
    text = output_here(node, "pytorch-run --check --level=smoke")
    assert ("cpu: PASS" in text, "TORCHYARD-RESULT" in text) == (True, False)
