"""pytorch-run --check and the module image_verify, on simulated cards and an engine that only pretends to probe."""

import functools
import json
import shutil

import pytest
from lab import hardware
from lab.hardware import address, uuid

from plugins.module_utils._launcher import check, cli, grants
from plugins.module_utils._monitoring import own_health
from plugins.module_utils._node import state as node_state
from plugins.module_utils._system.host import Host
from unit.builders import codes
from unit.modules import activate_untried, pull_app
from unit.test_health import SERIAL, SLOWDOWN, xml

RESET = SERIAL + xml("gpu_recovery_action", "Reset")


@pytest.fixture
def deployed(run, world, tree):
    hardware.nvidia(tree, hook=True)
    return activate_untried(run, pull_app(run, world)["reference"])["deployments"]["active"]


@pytest.fixture
def own_check(deployed, tree, monkeypatch, capsys):
    """Runs pytorch-run --check, and returns its exit status and what it printed."""
    for module in (check, own_health):
        monkeypatch.setattr(module, "Host", functools.partial(Host, str(tree.root)))
    monkeypatch.setattr("os.geteuid", lambda: 0)

    def own_check(*words):
        monkeypatch.setattr("sys.argv", ["pytorch-run", "--check", *words])
        status, printed = cli.main("/scripts"), capsys.readouterr().out
        return status, json.loads(printed) if "--json" in words else printed

    return own_check


def keep_settings(**values):
    state = node_state.load()
    state["membership"] = {"cluster": "c", "revision": None, "host": "n", "cards": [address(0), address(1)], "settings": values}
    node_state.save(state, check=False)


def statuses(report):
    return [(device["pci_address"], device["status"]) for device in report["devices"]]


def test_health_starts_no_container_and_names_the_sick_card(own_check, world, tree):
    status, report = own_check("--level=health", "--json")
    assert (status, report["status"], statuses(report)) == (0, "pass", [(address(0), "pass"), (address(1), "pass")])

    hardware.nvidia(tree, extra={1: RESET})
    hardware.kernel_log(tree, f"NVRM: Xid (PCI:{address(1)[:-2]}): 154, GPU recovery action changed")
    status, report = own_check("--level=health", "--json")
    assert (status, report["status"], statuses(report)) == (1, "fail", [(address(0), "pass"), (address(1), "fail")])
    evidence = report["devices"][1]["evidence"]
    assert (evidence["serial"], evidence["uuid"], evidence["counters"]) == ("1650000000001", uuid(1), {"recovery_action": "Reset"})
    assert ("154, GPU recovery" in evidence["log"][0], evidence["findings"][0][:12]) == (True, "reset_needed")
    assert f"ERROR reset_needed: {address(1)} (serial 1650000000001, {uuid(1)})" in own_check("--level=health")[1]
    assert world.calls("run") == []


@pytest.mark.parametrize(
    ("change", "status", "expected"),
    [
        (lambda tree: shutil.rmtree(tree.root / "sys/bus/pci/devices" / address(1)), 1, ["device_missing"]),
        (lambda tree: hardware.nvidia(tree, count=3), 0, ["device_added"]),
        (lambda tree: tree.tool("nvidia-smi", "-q -x", hardware.nvidia_xml([0, 1]).replace(uuid(1), uuid(7))), 0, ["device_added"]),
        (lambda tree: hardware.nvidia(tree, bound=None), 1, ["accelerator_gone"]),
    ],
)
def test_health_notices_cards_that_came_or_went(own_check, tree, change, status, expected):
    change(tree)
    found, report = own_check("--level=health", "--json")
    assert (found, codes(report["problems"])) == (status, expected)


def test_the_clusters_settings_hold_without_a_controller(own_check, tree):
    hardware.nvidia(tree, count=3, extra={0: xml("temperature/gpu_temp", "99 C"), 2: RESET})
    keep_settings(ignore_devices=[address(2)], ignore_checks=["device_hot"], metrics_dir=f"{tree.root}/metrics")
    assert own_check("--level=health", "--json")[1]["status"] == "pass"
    assert "torchyard_healthy 1" in (tree.root / "metrics/torchyard.prom").read_text()


def test_a_job_sees_only_its_own_cards_and_never_acts(own_check, tree, monkeypatch):
    keep_settings(metrics_dir=f"{tree.root}/metrics")
    tree.tool("nvidia-smi", "-q -x", hardware.nvidia_xml([1]))  # as in its cgroup
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    status, report = own_check("--level=smoke", "--json")
    assert (status, statuses(report), (tree.root / "metrics").exists()) == (0, [(address(1), "pass")], False)
    assert own_check("--level=health", "--all-devices")[0] == 1


def test_a_probe_with_the_callers_variables_never_acts(own_check, tree):
    keep_settings(metrics_dir=f"{tree.root}/metrics")
    assert (own_check("-e", "LD_PRELOAD=x")[0], (tree.root / "metrics").exists()) == (0, False)


def test_all_devices_leaves_busy_and_sick_cards_alone(own_check, world, tree):
    tree.tool("nvidia-smi", "--query-compute-apps=*", f"0000{address(0)}, 42, python\n")
    status, report = own_check("--level=smoke", "--all-devices", "--json")
    assert (status, report["status"], dict(statuses(report))) == (0, "warn", {address(0): "untested", address(1): "pass"})
    (call,) = world.calls("run")
    assert (f'--gpus="device={uuid(1)}"' in call["argv"], json.loads(call["words"][-1])["level"]) == (True, "smoke")

    tree.tool("nvidia-smi", "--query-compute-apps=*", f"0000{address(0)}, 42, python\n0000{address(1)}, 43, python\n")
    assert own_check("--all-devices")[0] == 3
    hardware.nvidia(tree, extra={1: RESET})
    assert own_check("--all-devices")[0] == 1
    assert [[device["device"] for device in json.loads(call["words"][-1])["devices"]] for call in world.calls("run")] == [["cuda:0"]]


@pytest.mark.parametrize(
    ("words", "variables", "process", "sweeps"),
    [
        ([], {}, False, False),
        (["--all-devices"], {}, False, False),
        ([], {"CUDA_VISIBLE_DEVICES": "0"}, False, False),  # Anybody can set that.
        (["--level=full"], {}, False, True),
        (["--level=full"], {}, True, False),
        ([], {"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "0"}, False, True),
        ([], {"JOB_ID": "7", "SGE_HGR_gpu": "gpu0"}, False, True),
    ],
)
def test_the_sweep_takes_only_memory_that_is_the_callers(own_check, world, tree, monkeypatch, words, variables, process, sweeps):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    tree.tool("nvidia-smi", "--query-compute-apps=*", f"0000{address(0)}, 42, python\n" if process else "")
    own_check(*words)
    assert [json.loads(call["words"][-1])["sweep"] for call in world.calls("run")] == [sweeps]


def test_a_check_says_when_it_left_the_accelerators_out(own_check, monkeypatch):
    assert "Only the CPU was tested" not in own_check()[1]
    monkeypatch.setattr(grants, "granted", lambda _spec, _environ: [])
    status, printed = own_check()
    assert (status, "Only the CPU was tested" in printed, "cpu: PASS" in printed) == (0, True, True)


def test_json_is_printed_even_if_the_launcher_fails(own_check):
    node_state.PATH.unlink()
    node_state.copy_path().unlink()
    status, report = own_check("--json")
    assert (status, report["status"], codes(report["problems"])) == (125, "fail", ["not_deployed"])


@pytest.mark.parametrize("words", [["--json"], ["--level=health"], ["--check", "--level=deep"], ["--check", "--level=health", "--dry-run"]])
def test_flags_that_make_no_sense_are_refused(words, monkeypatch):
    monkeypatch.setattr("sys.argv", ["pytorch-run", *words])
    with pytest.raises(SystemExit, match="2"):
        cli.main("/scripts")


def test_a_card_that_computes_is_not_green_if_its_driver_calls_it_sick(run, deployed, tree):
    hardware.nvidia(tree, count=3, extra={0: xml("ecc_errors/volatile/dram_uncorrectable", "2"), 1: RESET, 2: RESET})
    result = run("image_verify")  # The third card is not the deployment's.
    assert (statuses(result), codes(result["problems"])) == ([(address(0), "warn"), (address(1), "fail")], ["ecc_errors", "reset_needed"])
    assert result["devices"][1]["evidence"]["counters"] == {"recovery_action": "Reset"}
    assert codes(run("image_verify", name=deployed["image"]["local_reference"])["problems"]).count("ecc_errors") == 1


def test_a_throttle_that_shows_only_under_load_is_read_and_named(run, world, deployed, tree):
    hot = hardware.nvidia_xml([0, 1], extra={1: xml(f"{SLOWDOWN}hw_thermal_slowdown", "Active") + xml("temperature/gpu_temp", "89 C")})
    loaded, seen, real = tree.root / "loaded", tree.root / "seen", tree.root / "bin/real-smi"
    (tree.root / "bin/nvidia-smi").rename(real)
    when_loaded = f'if [ -e {loaded} ] && [ "$1" = -q ]; then : >{seen}; exec /bin/cat {tree.write("hot.xml", hot)}; fi'
    tree.write("bin/nvidia-smi", f'#!/bin/sh\n{when_loaded}\nexec {real} "$@"\n', 0o755)
    world.set(load={"mark": str(loaded), "until": str(seen), "burn_in": {"cuda:0": [700, 650], "cuda:1": [700, 300]}})

    result = run("image_verify", burn_in=5)
    assert (result["status"], codes(result["problems"])) == ("warn", ["slow_under_load", "device_throttled"])
    assert statuses(result) == [(address(0), "pass"), (address(1), "warn")]
    assert [device["burn_in"]["throttled"] for device in result["devices"]] == [[], ["hw_thermal_slowdown"]]
    assert result["devices"][1]["burn_in"]["hottest"] == 89
    assert run("image_verify", burn_in=-1)["problem"]["code"] == "bad_setting"


def test_neighbours_are_loaded_only_if_they_are_free(run, world, deployed, tree):
    for user in ("", f"0000{address(0)}, 42, python\n"):
        tree.tool("nvidia-smi", "--query-compute-apps=*", user)
        assert statuses(run("image_verify", devices=["cuda:1"], load_neighbours=True)) == [(address(1), "pass")]
    requests = [json.loads(call["words"][-1]) for call in world.calls("run")]
    assert [[each["device"] for each in request["neighbours"]] for request in requests] == [["cuda:0"], []]
