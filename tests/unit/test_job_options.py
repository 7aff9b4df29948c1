"""What the job scripts and the page's commands ask the schedulers for."""

import re
import shlex
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._problems import Failure
from unit.builders import reader
from unit.hubs import offer, publish


@pytest.fixture
def hub(tmp_path):
    def with_job(**job):
        publish(tmp_path, {"gpu1": offer("2.0", "nvidia")}, compiles=False, job=job, schedulers=["slurm", "gridengine"])
        return tmp_path

    return with_job


def directives(folder, script):
    return re.findall(r"^#(?:SBATCH|\$) (.*)", (folder / "jobs" / script).read_text(), re.MULTILINE)


def arguments(folder, program):
    """What a shell hands to the program when the page's command is pasted into it."""
    [command] = re.findall(rf"^{program} .*", (folder / "README.md").read_text(), re.MULTILINE)
    script = f'{program}() {{ printf "%s\\n" "$@"; }}; shopt -s failglob; {command}'
    return subprocess.run(["/bin/bash", "-c", script], cwd=folder, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.parametrize(
    ("typed", "for_grid_engine"),
    [
        (30, "00:30:00"),
        ("90", "01:30:00"),
        ("90:30", "01:30:30"),
        ("12:00:00", "12:00:00"),
        ("2-12", "60:00:00"),
        ("2-12:30", "60:30:00"),
        ("2-00:00:00", "48:00:00"),
        ("UNLIMITED", "INFINITY"),
        ("infinite", "INFINITY"),
        (0, "INFINITY"),
    ],
)
def test_each_of_slurms_times_reaches_both_schedulers(hub, typed, for_grid_engine):
    folder = hub(time=typed)
    assert f"--time={typed}" in directives(folder, "train.slurm")
    assert f"--time={typed}" in arguments(folder, "srun")
    assert f"-l h_rt={for_grid_engine}" in directives(folder, "train.sge")


@given(st.integers(0, 400), st.integers(0, 99), st.integers(0, 99), st.integers(1, 99))
def test_a_time_has_the_seconds_that_slurm_counts(days, hours, minutes, seconds):
    for typed, expected in {
        f"{minutes}:{seconds}": minutes * 60 + seconds,
        f"{hours}:{minutes:02}:{seconds:02}": hours * 3600 + minutes * 60 + seconds,
        f"{days}-{hours}:{minutes}": days * 86400 + hours * 3600 + minutes * 60,
        f"{days}-{hours}:{minutes}:{seconds}": days * 86400 + hours * 3600 + minutes * 60 + seconds,
    }.items():
        assert reader(job={"time": typed}).value("job").seconds == expected


@given(st.integers(1, 999), st.lists(st.integers(0, 59), min_size=1, max_size=2))
def test_a_time_that_yaml_has_made_a_number_asks_for_quotes(first, others):
    job = yaml.safe_load(f"time: {first}" + "".join(f":{each:02}" for each in others))
    with pytest.raises(Failure, match=r"pytorch_job\.time .* in quotes"):
        reader(job=job).value("job")


@pytest.mark.parametrize("typed", ["2d", "1:2:3:4", "1-2-3", "12:", "-5", "1:00\n", True])
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(Failure, match=r"pytorch_job\.time holds .* one of Slurm's"):
        reader(job={"time": typed}).value("job")


@pytest.mark.parametrize(
    ("line", "ours"),
    [
        ("--time=2-00:00:00", "--time="),
        ("--time 10", "--time="),
        ("-t 10", "--time="),
        ("-t10", "--time="),
        ("--qos=long -t 10", "--time="),
        ("-p other", "--partition="),
        ("-A other", "--account="),
        ("-c 2", "--cpus-per-task="),
        ("-J own", "--job-name="),
        ("-N 4", "--nodes="),
        ("--mem-per-cpu=2G", "--mem="),
        ("--gpus-per-node=2", "--gres="),
        ("--no-requeue", "--requeue"),
        ("--open-mode=truncate", "--open-mode="),
    ],
)
def test_a_sites_line_takes_the_place_of_ours_in_slurm(hub, line, ours):
    folder = hub(partition="gpu", account="lab", slurm_lines=[line])
    for script in ("check.slurm", "train.slurm", "multinode.slurm"):
        *before, last = directives(folder, script)
        assert (last, [each for each in before if each.startswith(ours)]) == (line, [])
    assert [word for word in arguments(folder, "srun") if word.startswith(ours) and word != line] == []


@pytest.mark.parametrize(
    ("line", "ours"),
    [
        ("-l h_rt=48:00:00", "-l h_rt="),
        ("-l arch=lx-amd64,h_rt=100", "-l h_rt="),
        ("-P rse -l rmem=2G", "-l rmem="),
        ("-l gpu=2", "-l gpu="),
        ("-q other.q", "-q "),
        ("-pe omp 8", "-pe "),
        ("-r n", "-r "),
        ("-wd /scratch", "-cwd"),
    ],
)
def test_a_sites_line_takes_the_place_of_ours_in_grid_engine(hub, line, ours):
    *before, last = directives(hub(queue="gpu.q", cpus=2, gridengine_lines=[line]), "train.sge")
    assert (last, [each for each in before if each.startswith(ours)]) == (line, [])


def test_a_line_that_only_looks_like_ours_leaves_ours(hub):
    folder = hub(slurm_lines=["--time-min=10", "--comment='no --mem=1G'", "--qos=a # -c 2"], gridengine_lines=["-l gpu_type=a100"])
    assert {"--time=04:00:00", "--mem=16G", "--cpus-per-task=4"} <= set(directives(folder, "check.slurm"))
    assert "-l gpu=1" in directives(folder, "check.sge")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--constraint=a100|h100", ["--constraint=a100|h100"]),
        ('--constraint="a100|h100"', ["--constraint=a100|h100"]),
        ("-C [a*2&b]", ["-C", "[a*2&b]"]),
        ('--comment="it\'s $HOME; ok"', ["--comment=it's $HOME; ok"]),
        ("--qos=normal  # the usual", ["--qos=normal"]),
        ("--no-requeue --qos=normal --array 1-4", ["--qos=normal"]),  # srun refuses the other two
    ],
)
def test_the_pages_srun_gets_a_sites_line_as_sbatch_reads_it(hub, line, words):
    ours = ["--gres=gpu:1", "--cpus-per-task=4", "--mem=16G", "--time=04:00:00"]
    assert arguments(hub(slurm_lines=[line]), "srun") == [*ours, *words, "--pty", "bash"]


def test_the_pages_qrsh_gets_patterns_as_they_are(hub):
    folder = hub(cpus=2, parallel_environment="smp*", gridengine_lines=["-l gpu_type=a100|h100", "-r n"])
    assert arguments(folder, "qrsh") == shlex.split("-l h_rt=04:00:00 -l gpu=1 -pe smp* 2 -l rmem=8G -l gpu_type=a100|h100")


@given(st.text("-a '\"\\#=,", max_size=8))
def test_any_line_is_read_or_refused_with_its_name(text):
    try:
        [line] = reader(job={"slurm_lines": [f"-C{text}"]}).value("job").slurm_lines
        assert shlex.split(line, comments=True)[0].startswith("-C")
    except Failure as failure:
        assert str(failure).startswith("pytorch_job.slurm_lines ")
