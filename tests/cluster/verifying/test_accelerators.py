"""Simulated cards on real engines."""

import json

import pytest
from lab import cluster, hardware, images
from lab.hardware import RENDER_GID, uuid
from lab.site import SNAPSHOT, fetched, image_names

INSIDE = "sh -c 'find /dev/kfd /dev/dri ! -type d | sort; id -G'"


def test_an_image_that_cannot_run_is_refused_before_any_layer_moves(site):
    site.nodes = volta, old_driver = site.nodes[:2]
    hardware.plug(volta, hardware.nvidia, model="v100", hook=True)
    hardware.plug(old_driver, hardware.nvidia, driver="535.104.05", hook=True)
    refused = images.files_layer({"only": "in the CUDA 13 image"})
    cluster.publish("lab/cuda:13", [refused], env={"CUDA_VERSION": "13.0.1", "NVIDIA_REQUIRE_CUDA": "cuda>=9.0"})
    cluster.publish_torch("lab/cuda:12", env={"CUDA_VERSION": "12.3.2"})
    before = len(fetched(site.upstream))

    run = site.play(fails=True, pytorch_images={"nvidia": ["lab/cuda:13", "lab/cuda:12"]})
    for name, code in (("node1", "arch_unsupported"), ("node2", "driver_too_old")):
        assert run.nodes[name]["image"]["name"] == "docker.io/lab/cuda:12"
        assert [lost["code"] for lost in run.nodes[name]["rejected_images"]] == [code]
        assert set(run.codes(name)) == {"wrong_build"}  # The container started, and the CPU did not stand in.
    assert "CUDA 13.0 needs driver 580 or later, and this node has 535.104.05" in run.text
    assert fetched(site.upstream, before)
    assert refused["digest"] not in fetched(site.upstream)
    assert "docker.io/lab/cuda:13" in json.loads(site.lock.read_text())["images"]

    untested = site.play(fails=True, pytorch_images={"nvidia": "lab/cuda:12"}, pytorch_verify_level="none")
    assert set(untested.codes("node1")) == {"wrong_build"}  # It switches, and the finding stays.
    for node in site.nodes:
        node.sh("CUDA_VISIBLE_DEVICES=1 pytorch-run true")
        assert f"--device={uuid(1)} " in node.sh("tail -n1 /run/nvidia-container-cli.log")


def test_an_amd_container_holds_exactly_the_planned_devices_and_groups(site):
    site.nodes = site.nodes[:2]
    for node in site.nodes:
        hardware.plug(node, hardware.amd)
    site.play(pytorch_verify_level="none")
    for node in site.nodes:
        assert node.sh(f"pytorch-run {INSIDE} 2>/dev/null").split() == [
            "/dev/dri/renderD128",
            "/dev/dri/renderD129",
            "/dev/kfd",
            "0",
            str(RENDER_GID),
        ]
        assert node.sh(f"ROCR_VISIBLE_DEVICES=1 pytorch-run {INSIDE} 2>/dev/null").split()[:2] == ["/dev/dri/renderD129", "/dev/kfd"]
        assert node.sh(f"SLURM_JOB_ID=1 pytorch-run {INSIDE} 2>/dev/null").split() == ["0"]


def test_jobs_get_the_rdma_adapters_and_ngcs_banner_stays_off_their_output(site):
    def cards_and_adapters(tree):
        hardware.nvidia(tree, hook=True)
        for number in (0, 1):
            hardware.rdma_port(tree, number)

    site.nodes = [node := site.nodes[0]]
    hardware.plug(node, cards_and_adapters)
    entrypoint = '#!/bin/sh\necho == PyTorch ==\nexport COMPAT=on\nexec "$@"\n'
    cluster.publish_torch("nvidia/pytorch:banner", {"opt/nvidia/nvidia_entrypoint.sh": entrypoint}, env={"CUDA_VERSION": "12.3.2"})
    site.play(pytorch_images={"nvidia": "nvcr.io/nvidia/pytorch:banner"}, pytorch_verify_level="none")
    inside = "pytorch-run sh -c 'echo $COMPAT; ls /dev/infiniband' 2>/tmp/stderr"
    assert (node.sh(inside).split(), "== PyTorch ==" in node.sh("cat /tmp/stderr")) == (["on", "rdma_cm", "uverbs0", "uverbs1"], True)
    assert node.sh(f"rm /dev/infiniband/uverbs0; {inside}").split() == ["on", "rdma_cm", "uverbs1"]


def test_a_node_that_lost_its_driver_keeps_its_image_and_one_that_never_had_one_gets_the_cpus(site):
    site.nodes = had, never = site.nodes[:2]
    hardware.plug(had, hardware.nvidia, hook=True)
    site.play("pytorch", "--limit=node1", pytorch_verify_level="none")
    before = image_names(had), had.sh("pytorch-run --dry-run")
    for node in site.nodes:
        hardware.plug(node, hardware.nvidia, bound=None)

    run = site.play(fails=True)
    assert (run.statuses, run.codes("node1"), run.codes("node2")) == (
        {"node1": "fail", "node2": "fail"},
        ["accelerator_gone"],
        ["no_driver"] * 2,
    )
    assert (image_names(had), had.sh("pytorch-run --dry-run")) == before
    assert "docker.io/pytorch/pytorch:latest" in image_names(never)
    assert site.play("pytorch", "--limit=node2", pytorch_vendor="cpu").statuses["node2"] == "pass"
    had.sh("rm -r /var/lib/torchyard")  # The controller remembers too.
    assert site.play("pytorch", "--limit=node1", fails=True).codes("node1") == ["accelerator_gone"]


def test_survey_changes_nothing_and_lists_hardware_and_problems(site):
    hardware.plug(site.nodes[0], hardware.nvidia)
    hardware.plug(site.nodes[1], hardware.gaudi)
    before = [machine.sh(SNAPSHOT) for machine in (site.head, *site.nodes)]
    run = site.play("survey", fails=True, pytorch_install_nvidia_toolkit=True)
    assert "2 x NVIDIA H100 80GB HBM3 580.105.08 nerdctl 2.0.3" in run.text
    assert "2 x HL-225 1.19.0-2427ed8 nerdctl 1.7.7" in run.text
    assert "ERROR toolkit_missing (setup) node1:" in run.text
    assert (run.changed, [machine.sh(SNAPSHOT) for machine in (site.head, *site.nodes)]) == (0, before)


def test_accelerator_facts_reads_through_a_sysroot(site):
    site.nodes = site.nodes[:1]
    hardware.plug(site.nodes[0], hardware.amd)
    site.nodes[0].sh("umount /sys/bus/pci")
    (site.folder / "facts.yml").write_text("""
- hosts: node1
  gather_facts: false
  tasks:
    - torchyard.cluster.accelerator_facts:
    - ansible.builtin.assert: {that: "ansible_facts.accelerator.vendor == 'cpu'"}
    - torchyard.cluster.accelerator_facts: {sysroot: /opt/sim}
    - ansible.builtin.assert: {that: "ansible_facts.accelerator.devices | map(attribute='arch') == ['gfx942', 'gfx942']"}
    - torchyard.cluster.accelerator_facts: {sysroot: /opt/typo}
""")
    assert "sysroot /opt/typo has no sys folder" in site.play("facts.yml", "--check", fails=True).text


@pytest.mark.parametrize(
    ("mount", "code"), [("mount -t tmpfs tmpfs {0}", "store_in_ram"), ("mount -t tmpfs -o size=8m tmpfs {0}", "disk_full")]
)
def test_a_store_that_will_not_do_is_refused_before_the_download(site, mount, code):
    site.nodes = [node := site.boot("diskless")]
    node.sh(f"systemctl stop containerd; mkdir /store; {mount.format('/store')}; sed -i '1a root = \"/store\"' /etc/containerd/config.toml")
    node.sh("systemctl start containerd")
    run = site.play(fails=True, pytorch_ignore_checks=[] if code == "store_in_ram" else ["store_in_ram"])
    assert code in run.codes("diskless")
    assert "/store" in run.nodes["diskless"]["problems"][-1]["message"]
    assert not image_names(node)
