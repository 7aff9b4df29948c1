"""verify.yml, the full level, busy devices, the all-reduce and the reports."""

import re
from xml.etree import ElementTree

from lab import cluster, daemon, hardware, hpc, sabotage
from lab.site import SNAPSHOT


def test_verify_repeats_the_full_test_and_the_all_reduce_without_changing_a_node(site):
    assert site.play("verify", "--limit=node1", fails=True).codes("node1") == ["not_deployed"]
    assert (site.report / "failed-hosts.txt").read_text() == "node1\n"
    run = site.play("pytorch", "--limit", f"@{site.report}/failed-hosts.txt", pytorch_verify_level="none")
    assert [run.codes(name) for name in run.nodes] == [[], ["not_visited"], ["not_visited"]]
    assert not (site.report / "failed-hosts.txt").exists()
    site.play(pytorch_verify_level="none")
    site.upstream.container.stop()
    before = [node.sh(SNAPSHOT) for node in site.nodes]

    site.variables["pytorch_verify_level"] = "{{ 'full' if inventory_hostname == 'node1' else 'smoke' }}"
    run = site.play("verify", "--forks=2", pytorch_verify_network=True)
    del site.variables["pytorch_verify_level"]
    assert (run.changed, [node.sh(SNAPSHOT) for node in site.nodes]) == (0, before)
    assert [(node["status"], node["network_allreduce"]["nodes"]) for node in run.nodes.values()] == [("warn", 3), ("pass", 3), ("pass", 3)]
    node = run.nodes["node1"]
    (warning,) = node["problems"]  # The lab's image has no compiler.
    assert (warning["code"], "no C and C++ compiler" in warning["message"], "devel" in warning["remedy"]) == ("compile_broken", True, True)
    assert min(each["training"]["tokens_per_second"] for each in (node["devices"][0], node["allreduce"])) > 0
    assert (node["devices"][0]["checkpoint"], node["allreduce"]["ranks"]) == (True, 2)
    assert min(node["devices"][0]["memory_gbps"], node["allreduce"]["bus_gbps"], node["network_allreduce"]["bus_gbps"]) > 0
    assert "node1, node2, node3: correct sum" in run.text
    assert ElementTree.parse(site.report / "junit.xml").getroot().attrib == {
        "name": "torchyard",
        "tests": "6",
        "failures": "0",
        "errors": "0",
        "skipped": "0",
    }

    cut = f"INPUT -s {site.nodes[0].address} -j DROP"
    site.nodes[2].sh(f"iptables -A {cut}")
    try:
        run = site.play("verify", fails=True, pytorch_verify_network=True, pytorch_network_timeout=6)
    finally:
        site.nodes[2].sh(f"iptables -D {cut}")
    assert [run.codes(name) for name in run.nodes] == [["allreduce_untested"], ["allreduce_untested"], ["rank_missing"]]
    assert "for lack of rank 2 (node3)" in run.text
    leftovers = "nerdctl ps -aq; find /run -maxdepth 1 -name '*torchyard-*' ! -name torchyard-images"  # which is kept until a reboot
    assert [node.sh(leftovers) for node in site.nodes] == [""] * 3

    checked = site.nodes[0].sh("cd; pytorch-run --check")
    assert re.search(
        r"Host +node1\n.*PyTorch +2\..*cpu: PASS.*float32 matmul +[\d.]+ TFLOP/s.*loss fell.*saved and reloaded", checked, re.DOTALL
    )
    assert "memory sweep      left out" in checked


def test_a_slow_device_is_measured_again_and_then_named(site):
    site.nodes = site.nodes[:1]
    site.play()
    history = site.folder / ".torchyard/nodes/node1.json"
    history.write_text(re.sub(r'(float32 0": )\[[^]]*\]', r"\1[1000]", history.read_text()))  # as if it had once been a GPU
    run = site.play("verify", fails=True, pytorch_slow_is_error=True)
    assert len(re.findall(r"Verify that every device computes correctly\] \*+ ok: \[node1\]", run.text)) == 2
    assert (run.codes("node1"), run.nodes["node1"]["devices"][0]["slow"]) == (["slow_against_history"], ["float32"])


def test_a_burn_in_finds_the_node_that_slows_or_errs_only_under_load(site):
    cluster.publish_torch("lab/faults:1", {"faults/sitecustomize.py": sabotage.SITECUSTOMIZE}, env={"PYTHONPATH": "/faults"})
    faults = {"node1": "steady", "node2": "hot-slow", "node3": "steady+hot-wrong"}
    site.variables["pytorch_images"] = {"cpu": "lab/faults:1"}
    site.variables["pytorch_engine_args"] = [f"--env=FAULT={{{{ {faults}[inventory_hostname] }}}}"]
    assert set(site.play().statuses.values()) == {"pass"}

    run = site.play("verify", fails=True, pytorch_burn_in=15)
    assert [run.codes(name) for name in faults] == [[], ["slow_under_load"], ["wrong_result"]]
    (healthy,) = run.nodes["node1"]["devices"]
    assert (healthy["burn_in"]["seconds"] >= 15, [point["status"] for point in healthy["trend"]]) == (True, ["pass", "pass"])


def test_a_device_that_computed_wrongly_stays_out_of_service_until_it_passes(site):
    site.nodes = [node] = site.nodes[:1]
    cluster.publish_torch("lab/faults:1", {"faults/sitecustomize.py": sabotage.SITECUSTOMIZE}, env={"PYTHONPATH": "/faults"})
    site.variables.update(pytorch_images={"cpu": "lab/faults:1"}, pytorch_engine_args=["--env-file=/run/torchyard-fault"])
    node.write("/run/torchyard-fault", "FAULT=healthy\n")
    site.play(pytorch_verify_level="none")

    node.write("/run/torchyard-fault", "FAULT=element\n")
    assert site.play("verify", fails=True).codes("node1") == ["wrong_result"]
    node.write("/run/torchyard-fault", "FAULT=healthy\n")
    refused = node.run("cd; pytorch-run true")
    assert (refused.rc, "cpu is out of service: it has had the error wrong_result since" in refused.text) == (125, True)
    assert site.play(fails=True, pytorch_verify_level="none").codes("node1") == ["wrong_result"]

    assert [node.run(f"cd; pytorch-run --check --level={level}").rc for level in ("health", "smoke")] == [1, 0]
    node.sh("cd; pytorch-run true")
    assert site.play(pytorch_verify_level="none").codes("node1") == []


def test_the_probe_passes_on_torch_1_13(empty_site):
    site = empty_site
    site.boot_with_oldest_torch("lab/old:1.13", "old")
    node = site.play(pytorch_images={"cpu": "lab/old:1.13"}, pytorch_verify_level="full").nodes["old"]
    assert (node["status"], node["torch_version"][:4], node["allreduce"]["ranks"]) == ("warn", "1.13", 2)
    assert [each["code"] for each in node["problems"]] == ["torch_outdated"]
    assert "Python 3.8" in site.nodes[0].sh("cd; pytorch-run python -V")


def test_devices_in_use_or_allocated_by_slurm_are_left_alone(site):
    site.nodes = [node := site.boot("slurm")]
    hardware.plug(node, hardware.gaudi)
    hpc.start_slurm(node, [node], "CPUs=1 Gres=gpu:gaudi2:2", "Name=gpu Type=gaudi2 File=/dev/accel/accel[0-1]\n")
    node.sh("cd /tmp; sbatch --gres=gpu:1 --wrap 'sleep 600'")
    daemon.wait_for("the job", lambda: " R " in node.sh("squeue"))
    cluster.publish_tiny("lab/busy/1.19.0/tiny:1")
    site.variables["pytorch_images"] = {"gaudi": "lab/busy/{version}/tiny:1"}

    # The image has no Python, so a device that is tried fails.
    run = site.play(fails=True)
    assert [device["status"] for device in run.nodes["slurm"]["devices"]] == ["fail", "untested"]
    assert f"hpu:1 ({hardware.address(0)}) is in use by a Slurm job" in run.text
    node.sh("systemd-run sh -c 'exec sleep 600 </dev/accel/accel1'")
    run = site.play(fails=True)
    assert ("nothing_tested" in run.text, run.codes("slurm")) == (True, ["device_busy", "device_busy", "torch_broken"])
    assert run.nodes["slurm"]["active_digest"]  # A node that had no image gets its first.
