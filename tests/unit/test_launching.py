import dataclasses
import json
import os
import shlex
import socket
import sys

import pytest
from lab import hardware
from lab.cache import CHECKOUT
from lab.hardware import RENDER_GID, VIDEO_GID, uuid

from plugins.module_utils._engines.base import Container, Mount, mount_flag
from plugins.module_utils._engines.known import engine_of, find_engine
from plugins.module_utils._launcher import arguments, binds, cli, grants
from plugins.module_utils._node import state as node_state
from plugins.module_utils._problems import Failure, errors
from plugins.module_utils._system import caller, probing, process
from plugins.module_utils._system.host import Host
from plugins.module_utils._system.process import Outcome
from plugins.module_utils._system.reference import parse_address
from plugins.module_utils._vendors.known import VENDORS
from unit.builders import codes, deployment, facts, plan
from unit.test_detection import INSTANCE, MIG, accelerator

COMMON = {"--security-opt=no-new-privileges", "--shm-size=8g", "--env=CUDA_DEVICE_ORDER=PCI_BUS_ID", "--env=NCCL_CUMEM_HOST_ENABLE=0"}


def cdi(names, path="/dev/nvidia0"):
    devices = "".join(f'- containerEdits:\n    deviceNodes:\n    - path: {path}\n  name: "{name}"\n' for name in names)
    return f"cdiVersion: 0.6.0\ndevices:\n{devices}kind: nvidia.com/gpu\n"


def launch(tree, engine="nerdctl", environ=None, may_open=lambda path: True, **values):
    """The hardware's flags, and the errors that stand in their way."""
    node = facts(tree, engine)
    planned = plan(node, **values)
    spec = grants.narrowed(planned.spec, grants.granted(planned.spec, environ or {}, may_open))
    return set(engine_of(node["engine"]).spec_flags(spec)) - COMMON, errors(planned.problems)


@pytest.mark.parametrize(("version", "method"), [("v1.7.7", "hook"), ("v2.2.1", "hook"), ("v2.3.0", "cdi"), ("v1.6.2", None)])
def test_nerdctl_changes_method_with_its_version(tree, version, method):
    tree.tool("nerdctl", "*version*", version)
    if method:
        assert find_engine(["nerdctl"], address=str(tree.root / "absent.sock")).facts["gpu_method"] == method
    else:
        with pytest.raises(Failure, match=r"older than 1\.7"):
            find_engine(["nerdctl"], address=str(tree.root / "absent.sock"))


@pytest.mark.parametrize(
    ("engine", "flag", "code"),
    [
        ("nerdctl", "--gpus=all", "toolkit_missing"),
        ("docker", "--gpus=all", "toolkit_missing"),
        ("nerdctl-2.3", "--device=nvidia.com/gpu=all", "cdi_missing"),
        ("podman", "--device=nvidia.com/gpu=all", "cdi_missing"),
    ],
)
def test_nvidia_flags_and_what_they_need(tree, engine, flag, code):
    hardware.nvidia(tree)
    flags, obstacles = launch(tree, engine)
    assert (flags, codes(obstacles)) == ({flag}, [code])
    tree.write("/etc/cdi/nvidia.yaml", cdi(["all"]))
    for name in ("nvidia-container-cli", "nvidia-container-runtime-hook"):
        tree.write(f"/usr/local/nvidia/toolkit/{name}")  # as the GPU Operator leaves them
    assert launch(tree, engine) == ({flag}, [])
    assert plan(facts(tree, engine)).spec["path"] == ["/usr/local/nvidia/toolkit"]


def test_a_stale_cdi_spec_and_a_missing_uvm_are_found_beforehand(tree):
    hardware.nvidia(tree)
    tree.write(
        "/var/run/cdi/nvidia.json", json.dumps({"kind": "nvidia.com/gpu", "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia7"}]}})
    )
    (stale,) = launch(tree, "podman")[1]
    assert (stale["code"], "/dev/nvidia7" in stale["message"]) == ("cdi_stale", True)
    tree.device("/dev/nvidia7")
    (tree.root / "dev/nvidia-uvm").unlink()
    assert "nvidia-modprobe -u -c=0" in launch(tree, "podman")[1][0]["remedy"]


def test_an_unresolvable_cdi_device_is_explained_with_the_specs_that_exist(tree):
    hardware.nvidia(tree)
    tree.write("/etc/cdi/nvidia.yaml", cdi(["all"]))
    spec = plan(facts(tree, "podman")).spec
    (problem,) = probing.results(spec, spec["units"], Outcome(126, "", "Error: unresolvable CDI devices nvidia.com/gpu=all"))["problems"]
    assert "podman 4.4.1 sees these CDI specs: /etc/cdi/nvidia.yaml (kind nvidia.com/gpu, cdiVersion 0.6.0)" in problem["message"]


@pytest.mark.parametrize("engine", ["nerdctl", "podman"])
def test_the_toolkit_is_installed_on_request_and_only_once(tree, engine):
    hardware.nvidia(tree)
    tree.write("package/nvidia-container-cli", mode=0o755)
    tree.write("package/nvidia-ctk", f"#!/bin/sh\necho '{cdi(['all', uuid(0), uuid(1)])}'\n", 0o755)
    tree.write(
        "bin/apt-get",
        f'#!/bin/sh\ncase "$*" in *"install nvidia-container-toolkit") /bin/cp {tree.root}/package/* {tree.root}/bin;; esac\n',
        0o755,
    )
    node = facts(tree, engine)
    given = Host(str(tree.root)), node["accelerator"]["devices"], node["engine"]
    assert VENDORS["nvidia"].prepare(*given, check=True)
    assert launch(tree, engine)[1]
    assert [VENDORS["nvidia"].prepare(*given, check=False) for _run in range(2)] == [True, False]
    assert not launch(tree, engine)[1]


def test_each_mig_instance_is_a_device_of_its_own(tree):
    hardware.nvidia(tree, count=1, hook=True, extra={0: MIG.format(INSTANCE * 2)})
    tree.tool("nvidia-smi", "-L", f"GPU 0: H (UUID: {uuid(0)})\n  MIG 1g Device 0: (UUID: MIG-a)\n  MIG 1g Device 1: (UUID: MIG-b)\n")
    spec = plan(facts(tree)).spec
    assert [device["selector"] for device in json.loads(probing.request(spec, spec["units"]))["devices"]] == ["MIG-a", "MIG-b"]
    assert launch(tree)[0] == {'--gpus="device=MIG-a,MIG-b"'}
    assert launch(tree, environ={"CUDA_VISIBLE_DEVICES": "MIG-b"})[0] == {'--gpus="device=MIG-b"'}
    tree.write("/etc/cdi/nvidia.yaml", cdi(["0:0", "0:1", "all"]))
    assert launch(tree, "podman") == ({"--device=nvidia.com/gpu=0:0", "--device=nvidia.com/gpu=0:1"}, [])


def test_amd_gets_single_devices_and_numeric_groups(tree):
    hardware.amd(tree)
    least = {"--device=/dev/kfd", "--device=/dev/dri/renderD128", "--device=/dev/dri/renderD129", f"--group-add={RENDER_GID}"}
    least.add("--env=HSA_ENABLE_IPC_MODE_LEGACY=0")
    assert launch(tree) == (least, [])
    omnia = {
        "--device=/dev/dri/card0",
        f"--group-add={VIDEO_GID}",
        "--cap-add=SYS_PTRACE",
        "--security-opt=seccomp=unconfined",
        "--ipc=host",
    }
    assert launch(tree, launch_flags="omnia")[0] == least | omnia
    assert launch(tree, environ={"ROCR_VISIBLE_DEVICES": "1"})[0] == least - {"--device=/dev/dri/renderD128"} | {
        "--env=HIP_VISIBLE_DEVICES=0"
    }
    (tree.root / "dev/kfd").unlink()
    assert codes(launch(tree)[1]) == ["device_node_missing"]


def test_gaudi_uses_its_runtime_where_the_engine_can(tree):
    hardware.gaudi(tree)
    devices = {f"--device=/dev/accel/accel{kind}{n}" for kind in ("", "_controlD") for n in (0, 1)}
    always = {"--cap-add=SYS_NICE", "--env=OMPI_MCA_btl_vader_single_copy_mechanism=none"}
    assert launch(tree)[0] == devices | always
    runtime = tree.write("bin/habana-container-runtime", mode=0o755)
    one_card = {f"--runtime={runtime}", "--env=HABANA_VISIBLE_DEVICES=1", "--env=HLS_MODULE_ID=0"}
    assert launch(tree, environ={"SLURM_JOB_GPUS": "1"})[0] == one_card | always
    assert launch(tree, "docker")[0] == devices | always
    assert "--privileged" in launch(tree, launch_flags="omnia")[0]
    assert "--privileged" not in launch(tree, environ={"SLURM_JOB_GPUS": "1"}, launch_flags="omnia")[0]
    assert [(unit["selector"], unit["number"]) for unit in plan(facts(tree)).spec["units"]] == [("0", 1), ("1", 0)]  # by module id


@pytest.mark.parametrize(
    ("environ", "open_minors", "expected"),
    [
        ({}, "0123", [0, 1, 2, 3]),
        ({"CUDA_VISIBLE_DEVICES": "3,1"}, "0123", [1, 3]),
        ({"CUDA_VISIBLE_DEVICES": uuid(2)[:13]}, "0123", [2]),
        ({"CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_ID": "7"}, "23", [2]),  # Slurm's cgroup renumbers from 0
        ({"SLURM_JOB_ID": "7"}, "23", [2, 3]),
        ({}, "1", [1]),  # sudo dropped the variables, but not the cgroup
        ({"SLURM_JOB_ID": "7"}, "0123", []),
        ({"CUDA_VISIBLE_DEVICES": ""}, "0123", []),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, "0123", []),
        ({"SGE_HGR_gpu": "gpu1 gpu2"}, "0123", [1, 2]),
        ({"CUDA_VISIBLE_DEVICES": "4"}, "0123", None),
        ({"CUDA_VISIBLE_DEVICES": uuid(0)}, "23", None),
    ],
)
def test_only_granted_devices(tree, environ, open_minors, expected):
    hardware.nvidia(tree, count=4, hook=True)
    if expected is None:
        with pytest.raises(Failure, match="not a verified device"):
            launch(tree, environ=environ, may_open=lambda path: path[-1] in open_minors)
        return
    (flag,) = launch(tree, environ=environ, may_open=lambda path: path[-1] in open_minors)[0]
    listed = f'--gpus="device={",".join(map(uuid, expected))}"'
    assert flag == ("--gpus=all" if len(expected) == 4 else listed if expected else "--env=NVIDIA_VISIBLE_DEVICES=void")


def test_an_ignored_card_stays_outside_and_keeps_its_number(tree):
    hardware.nvidia(tree, count=3, hook=True)
    spec = plan({**facts(tree), "accelerator": accelerator(tree, ignore=[hardware.address(0)])}).spec
    assert not spec["gpus"]["all"]
    assert [unit["uuid"] for unit in grants.granted(spec, {"CUDA_VISIBLE_DEVICES": "1"}, lambda path: True)] == [uuid(1)]


@pytest.mark.parametrize("engine", ["nerdctl", "podman", "docker"])
def test_a_probe_has_no_terminal_no_network_and_never_pulls(tree, engine):
    node = facts(tree, engine)
    argv = engine_of(node["engine"]).run_argv(plan(node).spec, Container("image", ["true"]))
    assert {"--rm", "--pull=never", "--network=none"} <= set(argv)
    assert not {"--tty", "--privileged"} & set(argv)


def test_plain_http_only_when_asked_for(tree):
    engine = engine_of(facts(tree)["engine"])
    assert engine.trust_files(parse_address("head:5000", ""), None) == {}
    assert 'server = "http://head:5000"' in engine.trust_files(parse_address("http://head:5000", ""), None)["/certs/head:5000/hosts.toml"]


def test_folders_with_odd_names():
    assert mount_flag(Mount("/a, \"b'", "/a", False)) == "--volume=/a, \"b':/a"
    assert mount_flag(Mount("/run 12:00", "/w", True)) == "--mount=type=bind,source=/run 12:00,target=/w,readonly"
    assert mount_flag(Mount("/a", "/a", False, follows_host=True)) == "--volume=/a:/a:rslave"
    with pytest.raises(Failure, match="colon and a comma"):
        mount_flag(Mount("/a:b,c", "/w", False))


@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        ("nerdctl", set()),
        ("nerdctl-2.3", {"--security-opt=label=disable"}),
        ("podman", {"--security-opt=label=disable", "--log-driver=none"}),
        ("docker", {"--security-opt=label=disable", "--log-driver=none", "--userns=host"}),
    ],
)
def test_selinux_a_remapped_user_and_the_engines_log_are_kept_out_of_the_way(tree, engine, expected):
    node = facts(tree, engine)
    argv = engine_of(node["engine"]).run_argv(plan(node).spec, Container("image", ["true"]))
    assert {word for word in argv if word.startswith(("--security-opt=label", "--log", "--userns"))} == expected


def test_input_that_is_at_its_end_counts_as_none(tmp_path):
    for reader, writer in (os.pipe(), [end.detach() for end in socket.socketpair()]):
        assert caller.has_input(reader)  # Nothing has come yet.
        os.write(writer, b"x")
        os.close(writer)
        assert (caller.has_input(reader), os.read(reader, 9), caller.has_input(reader)) == (True, b"x", False)
        os.close(reader)
    assert not caller.has_input(reader)
    (tmp_path / "file").write_text("x")
    with open(tmp_path / "file", "rb", 0) as file, open(os.devnull) as null, open("/dev/zero") as zero:
        assert (caller.has_input(file.fileno()), file.read(), caller.has_input(file.fileno())) == (True, b"x", False)
        assert (caller.has_input(null.fileno()), caller.has_input(zero.fileno())) == (False, True)


@pytest.fixture
def dry_run(tree, tmp_path, monkeypatch, capsys):
    """Runs pytorch-run --dry-run on a node with two cards, and returns the engine's command."""
    hardware.nvidia(tree, hook=True)
    (tmp_path / "data/run").mkdir(parents=True)
    active = deployment(facts(tree))
    active["binds"] = [
        {"source": str(tmp_path / "data"), "target": "/data", "read_only": True},
        {"source": str(tmp_path / "absent"), "target": "/absent", "read_only": False},
    ]
    active["pip"] = {"PIP_INDEX_URL": "https://site/simple"}
    (tmp_path / "state.json").write_text(json.dumps({**node_state.empty(), "active": active}))
    monkeypatch.setattr(node_state, "PATH", tmp_path / "state.json")
    monkeypatch.setenv("PYTORCH_RUN_PACKAGES", str(tmp_path / "packages"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "all")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.chdir(tmp_path / "data/run")

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["pytorch-run", "--dry-run", *words])
        assert cli.main("/scripts") == 0
        return shlex.split(capsys.readouterr().out)

    return run


def volumes(argv):
    return [word.removeprefix("--volume=").removesuffix(":rslave") for word in argv if word.startswith("--volume=")]


def test_the_launcher_mounts_the_hosts_folders_and_those_of_the_site_that_exist(dry_run, tmp_path):
    argv = dry_run("-e", "A=1", "-e", "SECRET", "--", "python", "train.py")
    assert {"/tmp:/tmp", "/var/tmp:/var/tmp", f"{tmp_path}/data:/data:ro", "/scripts:/.torchyard:ro"} <= set(volumes(argv))
    assert not [each for each in volumes(argv) if "absent" in each or each.startswith(("/etc", "/usr", "/run", "/var/lib"))]
    assert {
        "--read-only",
        f"--user={os.getuid()}:{os.getgid()}",
        "--env=A=1",
        "--env=SECRET",
        f"--env=TORCHYARD_WORKDIR={tmp_path}/data/run",
    } <= set(argv)
    assert argv[-3:] == ["/.torchyard/init.py", "python", "train.py"]


def test_an_installation_gets_no_device_and_the_sites_index_unless_the_user_has_one(dry_run, monkeypatch):
    argv = dry_run("--install", "rich")
    assert {"--env=NVIDIA_VISIBLE_DEVICES=void", "--env=PIP_INDEX_URL=https://site/simple"} <= set(argv)
    assert f"--env=TORCHYARD_PACKAGES={json.loads(argv[-1])['into']}" in dry_run("true")
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:secret@mine/simple")
    assert [word for word in dry_run("--install", "rich") if "PIP_INDEX_URL" in word] == ["--env=PIP_INDEX_URL"]


def test_b_mounts_folders_with_every_engine_and_refuses_what_is_not_there(dry_run, tmp_path, monkeypatch, capsys):
    (tmp_path / "link").symlink_to("data")
    mounts = volumes(dry_run("-B", f"..:/data,{tmp_path}/link:ro", f"-B{tmp_path}:/all:rw", "true"))
    assert {f"{tmp_path}/data:/data", f"{tmp_path}/data:{tmp_path}/link:ro", f"{tmp_path}:/all"} <= set(mounts)
    assert f"{tmp_path}/data:/data:ro" not in mounts
    for value, reason in ((f"{tmp_path}/absent", "does not exist"), (".:/.torchyard", "would hide /.torchyard")):
        monkeypatch.setattr(sys, "argv", ["pytorch-run", "--dry-run", "-B", value])
        assert (cli.main("/scripts"), reason in capsys.readouterr().err) == (125, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_under_sudo_b_mounts_only_what_the_caller_can_reach(tmp_path):
    (tmp_path / "open").mkdir(mode=0o777)
    tmp_path.chmod(0o700)
    who, engine = caller.Caller.named("nobody"), engine_of({"name": "podman"})
    assert binds.mounts(binds.parse("/tmp:/in"), engine, who) == [Mount("/tmp", "/in", False)]
    for value, reason in (
        (f"{tmp_path}/open", "you cannot read"),
        *((f"/tmp:{each}", "would hide") for each in ("/etc", "/usr", "/run/a")),
    ):
        with pytest.raises(Failure, match=reason):
            binds.mounts(binds.parse(value), engine, who)
    assert os.getresuid() == (0, 0, 0)


def test_an_engines_container_gets_the_users_variables_and_none_that_describes_the_host(dry_run, monkeypatch):
    own, of_host = {"RANK", "UCX_TLS", "WANDB_API_KEY", "HF_HOME", "https_proxy"}, {"LD_LIBRARY_PATH", "CUDA_HOME", "SLURM_JWT"}
    for name in own | of_host:
        monkeypatch.setenv(name, "1")
    assert {word.removeprefix("--env=") for word in dry_run("true")} & (own | of_host) == own


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--check", "true"], "takes no command"),
        (["--install"], "needs a package"),
        (["--uninstall"], "needs a package"),
        (["-B", "/a:b"], "absolute path as its target"),
        (["-B", "/a:/b:/c"], "takes SOURCE[:TARGET][:ro]"),
        (["-B", "/a,"], "takes SOURCE[:TARGET][:ro]"),
        (["-e", "A*"], "no name of a variable"),
        (["--use", "2.4@"], "needs a node's name"),
        (["--use", "@gpu1", "--check"], "nor another node"),
    ],
)
def test_options_that_make_no_sense_are_refused(capsys, words, reason):
    with pytest.raises(SystemExit):
        arguments.parse(words)
    assert reason in capsys.readouterr().err


def test_a_module_that_is_seldom_used_is_imported_only_when_it_is():
    script = "import sys; from plugins.module_utils._launcher import quick_start; quick_start.prepare()"
    script += "; from plugins.module_utils._launcher import cli; from plugins.module_utils._system import fileio"
    script += "; print('_hashlib' in sys.modules, fileio.fingerprint('')[:8], '_hashlib' in sys.modules)"
    assert process.run([sys.executable, "-SB", "-c", script], 60, cwd=CHECKOUT).output == "False e3b0c442 True"


@pytest.mark.parametrize("words", [[], ["python", "-B", "x"], ["--", "--help"]])
def test_a_command_without_options_is_read_as_with_them(words):
    assert arguments.parse(words) == dataclasses.replace(arguments.parse(["--dry-run", *words]), dry_run=False)


def test_the_launcher_starts_without_the_vendors_or_the_hub():
    script = "import sys, plugins.module_utils._launcher.cli; print(*sys.modules)"
    modules = process.run([sys.executable, "-B", "-c", script], 60, cwd=CHECKOUT).stdout.split()
    assert "plugins.module_utils._launcher.cli" in modules
    assert [name for name in modules if "._vendors." in name or "._hub." in name] == []
