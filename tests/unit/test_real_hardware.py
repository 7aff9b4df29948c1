"""What the vendors' own sources ask of a first run on real hardware."""

import json
import shlex
import shutil
import subprocess

import pytest
from lab import hardware
from lab.hardware import address, uuid

from plugins.module_utils._engines import containerd
from plugins.module_utils._engines.base import Container
from plugins.module_utils._engines.known import engine_of, find_engine
from plugins.module_utils._launcher import grants
from plugins.module_utils._node import allreduce, command, rdma
from plugins.module_utils._node.busy import in_use
from plugins.module_utils._node.launch import same_launch
from plugins.module_utils._problems import errors
from plugins.module_utils._system import probing
from plugins.module_utils._system.caller import Caller
from plugins.module_utils._system.host import Host
from plugins.module_utils._system.process import Outcome
from plugins.module_utils._vendors.known import VENDORS
from plugins.plugin_utils._planning.datasheet import ATTAINABLE
from unit.builders import accelerator, codes, deployment, entry, facts, plan
from unit.test_detection import summary
from unit.test_launching import cdi, launch

USER = Caller(1000, 1000, (), "ada", "/home/ada")
NGC = {
    "nvcr.io/nvidia/pytorch:23.12-py3": entry("23.12", {"CUDA_VERSION": "12.3.2", "NVIDIA_REQUIRE_CUDA": "cuda>=9.0"}),
    "nvcr.io/nvidia/pytorch:25.03-py3": entry("25.03", {"CUDA_VERSION": "12.8.1", "NVIDIA_REQUIRE_CUDA": "cuda>=9.0"}),
    "nvcr.io/nvidia/pytorch:25.12-py3": entry("25.12", {"CUDA_VERSION": "13.1.0", "NVIDIA_REQUIRE_CUDA": "cuda>=9.0"}),
}


def ngc_node(tree, model, driver):
    hardware.nvidia(tree, model=model, driver=driver, hook=True)


def hosted_words(tree, environ):
    active = deployment(facts(tree, "apptainer"))
    spec = grants.narrowed(active["spec"], grants.granted(active["spec"], environ, lambda _path: True))
    return set(engine_of(active["engine"]).run_argv(spec, Container("/hub/a.sif", ["true"])))


# Gaudi


def test_each_gaudi_worker_is_bound_to_its_module_and_ranks_are_not(tree):
    hardware.gaudi(tree)
    spec = plan(facts(tree)).spec
    request = json.loads(probing.request(spec, spec["units"]))
    assert [(device["selector"], device["env"]) for device in request["devices"]] == [(n, {"HLS_MODULE_ID": n}) for n in "01"]
    assert request["env_together"] == {}
    assert {"HLS_MODULE_ID=0", "HABANA_VISIBLE_MODULES=0"} <= hosted_words(tree, {"SLURM_JOB_GPUS": "1"})
    assert not any(word.startswith("HLS_MODULE_ID") for word in hosted_words(tree, {}))


def test_a_fault_of_another_gaudi_card_is_not_pinned_on_this_one(tree):
    hardware.gaudi(tree)
    spec = plan(facts(tree)).spec
    wrong = {"code": "wrong_result", "message": "an element"}
    records = [{"device": f"hpu:{n}", "ran_on": {"device_file": "/dev/accel/accel1"}, "error": wrong} for n in (0, 1)]
    result = probing.results(spec, spec["units"], Outcome(0, "".join(f"{probing.MARK}{json.dumps(each)}\n" for each in records), ""))
    assert codes(result["problems"]) == ["wrong_result", "wrong_device"]
    assert result["problems"][0]["message"].startswith(f"hpu:0 ({address(1)})")


@pytest.mark.parametrize(
    ("engine", "who", "folder"),
    [
        ("apptainer", USER, "/home/ada/.habana_logs"),
        ("docker", USER, "/home/ada/.habana_logs"),
        ("docker", Caller(0, 0, (), "root", "/"), "/tmp/.habana_logs"),
    ],
)
def test_gaudi_logs_go_where_the_user_can_write(tree, engine, who, folder):
    hardware.gaudi(tree)
    assert command.container_for_test(deployment(facts(tree, engine)), "probe.py", "{}", who, "/s").env.get("HABANA_LOGS") == folder


def test_gaudi_cards_that_swap_indexes_in_a_reboot_keep_their_names_and_get_their_new_files(tree):
    hardware.gaudi(tree)
    before = plan(facts(tree)).spec
    cards = tree.root / "sys/class/accel"
    for old, new in (("accel0", "away"), ("accel1", "accel0"), ("away", "accel1")):
        (cards / old).rename(cards / new)
    after = plan(facts(tree)).spec
    assert [(unit["device"], unit["pci_address"]) for unit in after["units"]] == [("hpu:0", address(1)), ("hpu:1", address(0))]
    assert (before != after, same_launch(before, after)) == (True, True)
    assert VENDORS["gaudi"].as_numbered_now(Host(str(tree.root)), before) == after
    shutil.rmtree(cards / "accel1")  # The other card is gone, and this one has its old index.
    assert [unit["device"] for unit in VENDORS["gaudi"].as_numbered_now(Host(str(tree.root)), before)["units"]] == ["hpu:0"]


@pytest.mark.parametrize(("passed", "runs"), [(8, True), (7, False), (4, True), (3, False)])
def test_only_supported_sets_of_gaudi_cards_join_an_all_reduce(tree, passed, runs):
    hardware.gaudi(tree, count=8)

    class Runner:
        slurm_job = None

        def run(self, *_arguments, **_options):
            return Outcome(0, f'{probing.MARK}{{"ranks": {passed}, "library": "hccl", "bus_gbps": 9.0}}', "")

    runner = Runner()
    runner.deployment = deployment(facts(tree))
    result = allreduce.within_node(runner, runner.deployment["spec"]["units"][:passed], 9)
    assert (bool(result["allreduce"]), codes(result["problems"])) == (runs, [] if runs else ["allreduce_untested"])


# AMD


def test_hip_counts_the_devices_that_rocr_selects(tree):
    hardware.amd(tree, count=3)
    spec = plan(facts(tree)).spec
    request = json.loads(probing.request(spec, spec["units"][1:]))
    assert [(device["selector"], device["env"]) for device in request["devices"]] == [(n, {"HIP_VISIBLE_DEVICES": "0"}) for n in "12"]
    assert request["env_together"] == {"HIP_VISIBLE_DEVICES": "0,1"}
    assert {"ROCR_VISIBLE_DEVICES=0,2", "HIP_VISIBLE_DEVICES=0,1"} <= hosted_words(tree, {"SLURM_JOB_GPUS": "0,2"})


@pytest.mark.parametrize(
    ("driver", "image", "warned"),
    [
        ("6.7.0", "rocm/pytorch:latest", True),
        ("6.7.0", "rocm/pytorch:rocm7.2.4_ubuntu24.04", True),
        ("6.7.0", "rocm/pytorch:rocm6.3.2_ubuntu22.04", False),
        ("6.19.14", "rocm/pytorch:rocm6.3.2_ubuntu22.04", True),
        ("6.16.6", "rocm/pytorch:latest", False),
        ("6.12.12", "rocm/pytorch:rocm7.14_ubuntu24.04", True),
        ("6.19.14", "rocm/pytorch:rocm10.1_ubuntu26.04", False),
        ("7.3.1", "rocm/pytorch:rocm11.0_ubuntu26.04", False),
        ("", "rocm/pytorch:latest", False),
    ],
)
def test_a_rocm_outside_the_drivers_window_is_a_warning(tree, driver, image, warned):
    hardware.amd(tree, device_id="7408", target=90010)
    tree.write("/sys/module/amdgpu/version", driver)
    planned = plan(facts(tree), images={"amd": image})
    assert (planned.ready, "driver_unsupported" in codes(planned.problems)) == (True, warned)


@pytest.mark.parametrize(("target", "firmware", "is_set"), [(90402, 176, True), (90402, 177, False), (90010, 92, False), (90500, 23, True)])
def test_rccl_gets_its_variable_only_on_old_firmware(tree, target, firmware, is_set):
    hardware.amd(tree, count=1, target=target)
    properties = tree.root / "sys/class/kfd/kfd/topology/nodes/1/properties"
    properties.write_text(f"{properties.read_text()}fw_version {firmware}\n")
    assert ("--env=HSA_NO_SCRATCH_RECLAIM=1" in launch(tree)[0]) == is_set


@pytest.mark.parametrize(("version", "is_set"), [(None, True), ("6.16.6", False)])
def test_only_the_kernels_own_amdgpu_shares_memory_through_dma_buf(tree, version, is_set):
    hardware.amd(tree)
    if version:
        tree.write("/sys/module/amdgpu/version", version)
    assert ("--env=HSA_ENABLE_IPC_MODE_LEGACY=0" in launch(tree)[0]) == is_set
    assert ("HSA_ENABLE_IPC_MODE_LEGACY=0" in hosted_words(tree, {})) == is_set


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ("gfx90a;gfx942:xnack-", []),
        ("gfx90a;gfx1100", ["arch_unsupported"]),
        ("gfx90a;gfx94X-dcgpu", ["compatibility_unknown"]),
        ("gfx90a;gfx9-4-generic", ["compatibility_unknown"]),
    ],
)
def test_a_later_rocm_that_names_families_of_cards_is_tried(targets, expected):
    image = {"name": "a/b:1", "env": {"ROCM_VERSION": "10.1.0", "PYTORCH_ROCM_ARCH": targets}}
    assert codes(VENDORS["amd"].judge([{"model": "MI300X", "arch": "gfx942"}], None, image)) == expected


@pytest.mark.parametrize(("driver", "best"), [("6.19.14", "rocm7.14"), (None, "rocm7.14"), ("6.12.12", "rocm7.2")])
def test_the_newest_wheels_that_amd_supports_on_the_driver_go_first(driver, best):
    builds = VENDORS["amd"].builds([{"model": "MI300X", "arch": "gfx942"}], driver, wheels=True, torch="2.14.0")
    assert (builds[0], "rocm7.14" in builds) == (best, True)
    assert "rocm7.14" not in VENDORS["amd"].builds([], driver, wheels=True, torch="2.13.0")


def test_each_card_has_one_peak_and_todays_cards_have_theirs():
    for vendor in VENDORS.values():
        ids = [each for peak in vendor.peaks for each in peak.device_ids.split()]
        assert len(ids) == len(set(ids))
    attainable = {card: ATTAINABLE[card, "bfloat16"] for card in ("10de:2321", "10de:2330", "10de:3182", "1002:75a0", "1002:75a3")}
    assert attainable["10de:2321"] < attainable["10de:2330"] < attainable["1002:75a0"] < attainable["1002:75a3"] < attainable["10de:3182"]


def test_partitions_whose_number_is_in_the_highest_bits(tree):
    hardware.amd(tree, count=1)
    for part in range(1, 8):
        hardware.kfd_node(tree, 1 + part, 0, 128 + part, function=part << 28)
    assert [len(card["partitions"]) for card in accelerator(tree)["devices"]] == [8]


# NVIDIA


@pytest.fixture
def operator(tree):
    """A node of the GPU Operator, whose driver is in a container. Its chroot only changes the program's path."""
    hardware.nvidia(tree)
    root = tree.root / "run/nvidia/driver"
    (root / "usr/bin").mkdir(parents=True)
    (tree.root / "dev").rename(root / "dev")
    (tree.root / "bin/nvidia-smi").rename(root / "usr/bin/nvidia-smi")
    tree.write("bin/chroot", '#!/bin/sh\nprogram=$1$2; shift 2; exec "$program" "$@"\n', 0o755)
    for name in ("nvidia-container-cli", "nvidia-container-runtime-hook"):
        tree.write(f"/usr/local/nvidia/toolkit/{name}")
    return tree


def test_the_operators_driver_is_asked_in_its_container(operator):
    found = accelerator(operator)
    assert (*summary(found), found["devices"][1]["uuid"]) == ("nvidia", "ready", [True, True], [], uuid(1))
    refusals = {engine: launch(operator, engine)[1] for engine in ("nerdctl", "apptainer", "docker", "nerdctl-2.3")}
    assert [codes(found) for found in refusals.values()] == [["driver_in_container"], ["driver_in_container"], [], ["cdi_missing"]]
    assert "--driver-root=/run/nvidia/driver " in refusals["nerdctl-2.3"][0]["remedy"]


def test_the_spec_for_the_operators_driver_is_generated_with_its_root(operator):
    operator.tool("nvidia-ctk", "*--driver-root=/run/nvidia/driver*", cdi(["all"], "/run/nvidia/driver/dev/nvidia0"))
    node = facts(operator, "nerdctl-2.3")
    assert VENDORS["nvidia"].prepare(Host(str(operator.root)), node["accelerator"]["devices"], node["engine"], check=False)
    assert launch(operator, "nerdctl-2.3")[1] == []


@pytest.mark.parametrize("answer", [{"rc": 9, "text": "NVIDIA-SMI has failed"}, {"sleep": 600}, None])
def test_cards_count_as_busy_if_nobody_can_say_unless_the_admin_overrides(tree, answer):
    hardware.nvidia(tree, hook=True)
    active, host = deployment(facts(tree)), Host(str(tree.root), 0.5)
    tree.tool("nvidia-smi", "--query-compute-apps=*", **answer) if answer else (tree.root / "bin/nvidia-smi").unlink()
    assert ["nvidia-smi cannot say" in user for user in in_use(host, active).values()] == [True, True]
    assert in_use(host, active, ["device_busy"]) == {}


CONTROL = """#!/bin/sh
[ "$CUDA_MPS_PIPE_DIRECTORY" = {pipes} ] || {{ echo Cannot find MPS control daemon process; exit 1; }}
read -r command
case $command in get_server_list) echo 17;; "get_client_list 17") printf '{clients}';; esac
"""


@pytest.mark.parametrize(
    ("variable", "pipes", "clients", "words"),
    [
        ("", "/tmp/nvidia-mps", "", None),
        ("CUDA_MPS_PIPE_DIRECTORY=/mps/pipe", "/mps/pipe", "", None),
        ("CUDA_MPS_PIPE_DIRECTORY=/mps/pipe", "/mps/pipe", "81\\n82\\n", "clients of the MPS server, process 900"),
        ("", "/tmp/nvidia-mps", "Server 17 not found", "could not list"),
        ("", "/elsewhere", "", "could not list"),
        ("", None, "", "could not list"),
    ],
)
def test_a_card_with_an_mps_server_is_free_only_if_that_has_no_clients(tree, variable, pipes, clients, words):
    hardware.nvidia(tree, hook=True)
    tree.tool("nvidia-smi", "--query-compute-apps=*", f"0000{address(1).upper()}, 900, /usr/bin/nvidia-cuda-mps-server\n")
    tree.write("/proc/900/environ", f"HOME=/\0{variable}\0")
    if pipes:
        tree.write("bin/nvidia-cuda-mps-control", CONTROL.format(pipes=f"{tree.root}/proc/900/root{pipes}", clients=clients), 0o755)
    users = in_use(Host(str(tree.root)), deployment(facts(tree)))
    assert {device: words in user for device, user in users.items()} == ({"cuda:1": True} if words else {})


def test_a_process_beside_an_idle_mps_server_counts(tree):
    hardware.nvidia(tree, hook=True)
    rows = [f"0000{address(0).upper()}, {process}\n" for process in ("900, nvidia-cuda-mps-server", "901, /opt/python")]
    tree.tool("nvidia-smi", "--query-compute-apps=*", "".join(rows))
    tree.write("bin/nvidia-cuda-mps-control", CONTROL.format(pipes=f"{tree.root}/proc/900/root/tmp/nvidia-mps", clients=""), 0o755)
    assert in_use(Host(str(tree.root)), deployment(facts(tree))) == {"cuda:0": "process 901 (python)"}


@pytest.mark.parametrize(("stale", "expected"), [("/etc/cdi", []), ("/var/run/cdi", ["cdi_stale"])])
def test_only_the_cdi_spec_that_wins_is_judged(tree, stale, expected):
    hardware.nvidia(tree)
    for folder in ("/etc/cdi", "/var/run/cdi"):
        tree.write(f"{folder}/nvidia.yaml", cdi(["all", uuid(0), uuid(1)], "/dev/gone" if folder == stale else "/dev/nvidia0"))
    problems = launch(tree, "podman")[1]
    assert (codes(problems), all("--output=/var/run/cdi/nvidia.yaml" in each["remedy"] for each in problems)) == (expected, True)


def test_two_cdi_specs_in_one_folder_cancel_each_other(tree):
    hardware.nvidia(tree)
    for name in ("nvidia.yaml", "old.yaml"):
        tree.write(f"/etc/cdi/{name}", cdi(["all"]))
    (found,) = launch(tree, "podman")[1]
    assert "/etc/cdi/old.yaml" in found["message"]


def test_nccl_gets_the_imex_channels_and_shares_memory_without_numa_calls(tree):
    hardware.nvidia(tree, hook=True)
    tree.device("/dev/nvidia-caps-imex-channels/channel0")
    node = facts(tree)
    flags = set(engine_of(node["engine"]).spec_flags(plan(node).spec))
    assert {"--device=/dev/nvidia-caps-imex-channels/channel0", "--env=NCCL_CUMEM_HOST_ENABLE=0"} <= flags


@pytest.mark.parametrize(
    ("model", "driver", "tags", "engine", "chosen", "expected"),
    [
        ("v100", "470.256.02", ["23.12"], "nerdctl", "23.12", ["forward_compatibility"]),
        ("h100", "570.86.15", ["25.12"], "nerdctl", "25.12", ["forward_compatibility"]),
        ("h100", "570.86.15", ["25.12", "25.03"], "nerdctl", "25.03", []),  # One that fits as it is comes first.
        ("h100", "560.35.03", ["25.12"], "nerdctl", None, ["driver_too_old"]),  # no branch for data centres
        ("h100", "570.86.15", ["25.12"], "apptainer", None, ["driver_too_old"]),
    ],
)
def test_ngcs_forward_compatibility(tree, model, driver, tags, engine, chosen, expected):
    ngc_node(tree, model, driver)
    planned = plan(facts(tree, engine), NGC, images={"nvidia": [f"nvcr.io/nvidia/pytorch:{tag}-py3" for tag in tags]})
    assert (planned.image and planned.image.name[-9:-4], codes(planned.problems)) == (chosen, expected)


def test_forward_compatibility_is_not_for_desktop_cards(tree):
    ngc_node(tree, "h100", "570.86.15")
    node = facts(tree)
    node["accelerator"]["devices"][0]["brand"] = "GeForce"
    assert codes(plan(node, NGC, images={"nvidia": "nvcr.io/nvidia/pytorch:25.12-py3"}).problems) == ["driver_too_old"]


@pytest.mark.parametrize("has_entrypoint", [True, False])
def test_ngcs_banner_stays_off_stdout_and_its_entry_point_still_runs(tree, monkeypatch, has_entrypoint):
    hardware.nvidia(tree, hook=True)
    entrypoint = tree.write("entrypoint", '#!/bin/sh\necho == PyTorch ==\nexport COMPAT=on\nexec "$@"\n', 0o755 if has_entrypoint else 0)
    monkeypatch.setattr(command, "NGC_ENTRYPOINT", str(entrypoint))
    container = command.container_for(deployment(facts(tree)), ["a b", "$HOME"], USER, "/s", command.Wish())[0]
    tree.write("bin/python3", '#!/bin/sh\nshift 3; echo "$COMPAT|$1|$2"; exit 7\n', 0o755)
    done = subprocess.run([container.entrypoint, *container.command], capture_output=True, text=True, check=False)
    expected = ("on|a b|$HOME\n", "== PyTorch ==\n") if has_entrypoint else ("|a b|$HOME\n", "")
    assert (done.stdout, done.stderr, done.returncode) == (*expected, 7)


def test_the_hook_finds_the_containerd_of_k3s(tree, monkeypatch):
    hardware.nvidia(tree, hook=True)
    tree.tool("nerdctl", "*version*", "v2.0.3")
    (tree.root / "exe").symlink_to("/var/lib/rancher/k3s/data/1/bin/containerd")
    monkeypatch.setattr(containerd, "process_folder", lambda _address: str(tree.root))
    node = {**facts(tree), "engine": find_engine(["nerdctl"], address="/none").facts}
    assert plan(node).spec["path"][-1] == "/var/lib/rancher/k3s/data/1/bin"


def test_a_lost_card_does_not_condemn_those_that_answer_only_by_index(tree):
    hardware.nvidia(tree, count=3, hook=True)
    tree.tool("nvidia-smi", "*", "Unable to determine the device handle for GPU0: Unknown Error\n", rc=255)
    for index in (1, 2):
        tree.tool("nvidia-smi", f"-q -x -i {index}", hardware.nvidia_xml([index]))
        tree.tool("nvidia-smi", f"--query-compute-apps=* -i {index}", f"0000{address(2)}, 77, python\n" if index == 2 else "")
    assert summary(accelerator(tree)) == ("nvidia", "degraded", [False, True, True], ["device_lost"])
    assert in_use(Host(str(tree.root)), deployment(facts(tree))) == {"cuda:1": "process 77 (python)"}


def test_the_datasheet_knows_the_newer_cards_and_leaves_a_t4_room():
    assert all((pci_id, "float16") in ATTAINABLE for pci_id in ("10de:2342", "10de:2941", "1002:74a0", "1002:74a5", "10de:1db4"))
    assert ATTAINABLE["10de:1eb8", "float16"] == pytest.approx(24, abs=1)


# Accelerators that are not on the list


@pytest.mark.parametrize("device", ["/dev/nvidiactl", "/dev/dxg"])
def test_a_card_that_only_the_driver_shows_is_used(tree, device):
    hardware.nvidia(tree, hook=True)
    shutil.rmtree(tree.root / "sys/bus/pci/devices")
    if device == "/dev/dxg":  # WSL2 has no other device file, and its nvidia-smi is not on root's PATH.
        shutil.rmtree(tree.root / "dev")
        tree.device(device)
        (tree.root / "bin/nvidia-smi").rename(tree.write("/usr/lib/wsl/lib/nvidia-smi"))
    assert summary(accelerator(tree)) == ("nvidia", "ready", [True, True], [])
    planned = plan(facts(tree, "apptainer"), ignore_devices=[])
    assert (planned.ready, [(unit["number"], unit["uuid"]) for unit in planned.spec["units"]]) == (True, [(0, uuid(0)), (1, uuid(1))])


def test_strix_halo_is_used(tree):
    hardware.amd(tree, count=1, device_id="1586", target=110501)
    assert [card["arch"] for card in accelerator(tree)["devices"]] == ["gfx1151"]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda tree: tree.pci(address(0), "8086", "0bd5", "0380", "i915"), f"Intel Data Center GPU Max at {address(0)}"),
        (lambda tree: tree.pci(address(0), "1d0f", "7164", "0880", "neuron"), "AWS"),
        (lambda tree: tree.pci(address(0), "1e52", "401e", "1200", "tenstorrent"), "PCI device 1e52:401e"),
        (lambda tree: tree.write("/proc/device-tree/compatible", "nvidia,p3737\0nvidia,tegra234\0"), "Jetson"),
        (lambda tree: tree.tool("nvidia-smi", "-q -x", '<nvidia_smi_log><gpu id="N/A"></gpu></nvidia_smi_log>'), "an NVIDIA GPU"),
    ],
)
def test_an_accelerator_that_is_not_served_never_makes_a_silent_cpu_node(tree, build, words):
    build(tree)
    planned = plan(facts(tree))
    assert (planned.vendor, codes(planned.problems), words in planned.problems[0]["message"]) == ("cpu", ["accelerator_unused"], True)
    assert codes(errors(plan(facts(tree), require_accelerator=True).problems)) == ["accelerator_unused"]
    assert accelerator(tree, vendor="cpu")["problems"] == []


# RDMA


def rdma_flags(tree, environ=None, **values):
    node = facts(tree)
    node["support"].update(rdma.support(Host(str(tree.root))))
    spec = plan(node, **values).spec
    flags = engine_of(node["engine"]).spec_flags(grants.narrowed(spec, grants.granted(spec, environ or {}, lambda _path: True)))
    return shlex.join(flag for flag in flags if "infiniband" in flag or "memlock" in flag)


def test_every_adapter_is_passed_even_to_a_job_without_cards(tree):
    hardware.nvidia(tree, hook=True)
    assert rdma_flags(tree) == ""
    for number in (0, 10):
        hardware.rdma_port(tree, number)
    devices = " ".join(f"--device=/dev/infiniband/{name}" for name in ("uverbs0", "uverbs10", "rdma_cm"))
    assert rdma_flags(tree) == rdma_flags(tree, {"SLURM_JOB_ID": "1"}) == f"{devices} --ulimit=memlock=-1:-1"
    tree.write("/proc/self/status", "CapBnd:\t000001fffeffffff\n")  # No container could start with the limit lifted.
    assert rdma_flags(tree) == devices


def test_what_the_site_passes_itself_and_gaudis_own_ports_are_not_passed_again(tree):
    for number in (0, 1, 2):
        hardware.rdma_port(tree, number)
    tree.write("/sys/class/infiniband_verbs/uverbs2/ibdev", "hbl_0\n")
    own = ["--device=/dev/infiniband/uverbs0", "--ulimit=memlock=-1"]
    assert rdma_flags(tree, engine_args=own).split() == ["--device=/dev/infiniband/uverbs1", "--device=/dev/infiniband/rdma_cm", *own]


def test_an_adapter_that_has_gone_stops_no_job(tree):
    active = deployment(facts(tree))
    active["spec"]["rdma"] = ["/dev/null", "/dev/infiniband/gone"]
    assert command.as_it_is_now(active)["spec"]["rdma"] == ["/dev/null"]
