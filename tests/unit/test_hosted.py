"""Apptainer and environments as engines: every device is in view, so variables must select them."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import hardware
from lab.hardware import uuid

from plugins.module_utils._engines.apptainer import bind_flag
from plugins.module_utils._engines.base import Container, Mount
from plugins.module_utils._engines.known import engine_of, find_engine
from plugins.module_utils._launcher import grants
from plugins.module_utils._node import slurm
from plugins.module_utils._problems import Failure, errors
from plugins.module_utils._system.process import Outcome
from unit.builders import codes, facts, plan


def command(tree, engine="apptainer", environ=None, may_open=lambda path: True, **values):
    node = facts(tree, engine, store={"in_ram": True, "free_bytes": 0})  # The hub is judged where it is written.
    planned = plan(node, **values)
    assert planned.ready, planned.problems
    spec = grants.narrowed(planned.spec, grants.granted(planned.spec, environ or {}, may_open))
    return engine_of(node["engine"]).run_argv(spec, Container("/hub/a.sif", ["true"]))


def test_nvidia_needs_no_toolkit_but_needs_uvm(tree):
    hardware.nvidia(tree)
    assert {"--nv", "--cleanenv", "PYTHONNOUSERSITE=1", f"CUDA_VISIBLE_DEVICES={uuid(0)},{uuid(1)}"} <= set(command(tree))
    assert f"CUDA_VISIBLE_DEVICES={uuid(1)}" in command(tree, environ={"CUDA_VISIBLE_DEVICES": "1"})
    without = command(tree, environ={"SLURM_JOB_ID": "1"})
    assert ("--nv" in without, "CUDA_VISIBLE_DEVICES=" in without) == (False, True)
    (tree.root / "dev/nvidia-uvm").unlink()
    assert codes(errors(plan(facts(tree, "apptainer")).problems)) == ["device_node_missing"]


@pytest.mark.parametrize("engine", ["apptainer", "conda"])
def test_amd_devices_are_numbered_among_those_that_can_be_opened(tree, engine):
    hardware.amd(tree, count=3)
    assert "ROCR_VISIBLE_DEVICES=2" in command(tree, engine, {"ROCR_VISIBLE_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "2"})
    confined = command(tree, engine, {"ROCR_VISIBLE_DEVICES": "0"}, lambda path: path.endswith("130"))
    assert "ROCR_VISIBLE_DEVICES=0" in confined
    if engine == "apptainer":
        assert [word for word in confined if "/dev/" in word or "rocm" in word] == ["--bind=/dev/kfd", "--bind=/dev/dri/renderD130"]
    else:
        assert "-u CUDA_VISIBLE_DEVICES" in " ".join(confined)


def test_gaudi_gets_its_files_and_modules_and_each_engine_its_own_arguments(tree):
    hardware.gaudi(tree)
    tree.tool("habana-container-runtime", "*")
    argv = command(tree, environ={"HABANA_VISIBLE_DEVICES": "0"}, engine_args=["--ulimit=memlock=-1"], apptainer_args=["--userns"])
    assert {"--bind=/dev/accel/accel0", "HABANA_VISIBLE_MODULES=1", "--userns"} <= set(argv)
    assert not {"--bind=/dev/accel/accel1", "--ulimit=memlock=-1"} & set(argv)


@pytest.mark.parametrize(
    ("answer", "prefix", "no_eval"),
    [("singularity-ce version 3.9.5", "SINGULARITY", False), ("apptainer version 1.4.5", "APPTAINER", True)],
)
def test_singularity_is_found_and_values_stay_out_of_argv(tree, answer, prefix, no_eval):
    tree.tool("singularity", "--version", answer)
    engine, container = find_engine(["docker", "apptainer"], hub="/hub"), Container("/a.sif", ["true"], env={"KEY": None, "UNSET": None})
    argv = engine.run_argv(plan(facts(tree, "apptainer")).spec, container)
    assert ("--no-eval" in argv, "secret" in " ".join(argv)) == (no_eval, False)
    assert engine.run_env(container, {"KEY": "secret"}).keys() == {"PATH", f"{prefix}ENV_KEY"}


@given(st.text(st.characters(blacklist_characters="\0\r", blacklist_categories=["Cs"])))
def test_any_folder_can_be_bound(name):
    flag, _equals, value = bind_flag(Mount(f"/{name}", "/b", True)).partition("=")
    if flag == "--bind":
        assert [entry.split(":") for entry in next(csv.reader([value]))] == [[f"/{name}", "/b", "ro"]]
    else:
        assert (flag, next(csv.reader([value]))) == ("--mount", ["type=bind", f"source=/{name}", "destination=/b", "ro"])


@pytest.mark.parametrize(
    ("gres", "flag"),
    [
        ("(null)", None),
        ("gpu:4", "gpu:4"),
        ("gpu:a100:2(S:0,1),gpu:1g.5gb:7(S:1),shard:8", "gpu:9"),
        ("tmpdisk:100G,gpu:gaudi2:8", "gpu:8"),
    ],
)
def test_the_probes_job_asks_for_the_whole_node(gres, flag):
    flags = slurm.whole_node(f"NodeName=n1 Arch=x86_64\n   Gres={gres}\n   GresUsed=gpu:1\n   Partitions=a,b \n")
    assert flags[4:] == ["--nodelist=n1", "--partition=a,b", *([f"--gres={flag}"] if flag else [])]


def test_a_busy_node_is_not_a_refusal():
    assert slurm.stayed_busy(Outcome(1, "", "srun: error: Unable to allocate resources: Requested nodes are busy"))
    assert not slurm.stayed_busy(Outcome(1, "", "srun: error: n1: task 0: Exited with exit code 1"))
    with pytest.raises(Failure, match="Invalid account"):
        slurm.stayed_busy(Outcome(1, "", "srun: error: Unable to allocate resources: Invalid account or account/partition"))
