"""The real nvidia-smi and NVIDIA Container Toolkit, over simulated cards."""

import json

from lab import cluster, nvidia_tools
from lab.hardware import address, uuid


def inside(node, command, variables=""):
    """Return what a command prints in the node's container, without the engine's warnings."""
    return node.sh(f"{variables} pytorch-run {command} 2>/dev/null")


def test_healthy_cards_reach_a_container_through_the_cdi_hooks_and_sick_and_lost_ones_stay_out(site):
    site.nodes = [node := site.boot("gpus", engine="podman")]
    nvidia_tools.plug(node, states=("healthy",) * 3)
    cluster.publish_python("lab/no-driver:1", env={"CUDA_VERSION": "12.2.0"})

    site.variables.update(pytorch_images={"nvidia": "lab/no-driver:1"}, pytorch_install_nvidia_toolkit=True, pytorch_verify_level="none")

    run = site.play()
    assert run.codes("gpus") == []
    assert f"name: {uuid(1)}" in node.sh("cat /etc/cdi/nvidia.yaml")
    assert inside(node, "nvidia-smi -L").splitlines() == [f"GPU {n}: NVIDIA H100 80GB HBM3 (UUID: {uuid(n)})" for n in (0, 1, 2)]
    assert inside(node, "nvidia-smi --query-gpu=uuid --format=csv,noheader", "CUDA_VISIBLE_DEVICES=1").split() == [uuid(1)]

    # The spec mounts only the versioned libraries. One hook makes the links, and another the loader's cache.
    assert inside(node, f"readlink {nvidia_tools.LIBRARY_FOLDER}/libcuda.so") == "libcuda.so.1\n"
    assert "/libnvidia-ml.so.1\n" in inside(node, "strings /etc/ld.so.cache")

    nvidia_tools.set_states(node, ("lost", "healthy", "sick"))
    checked = node.run("pytorch-run --check --level=health --json")
    assert (checked.rc, [device["status"] for device in json.loads(checked.text)["devices"]]) == (1, ["fail", "pass", "fail"])
    run = site.play(fails=True)
    assert run.codes("gpus") == ["device_lost", "memory_failed", "link_degraded"]
    assert f"{address(2)} (serial {nvidia_tools.serial(2)}, {uuid(2)}): a row of its memory could not be remapped" in run.text
    evidence = {device["pci_address"]: device["evidence"] for device in run.nodes["gpus"]["devices"] if "evidence" in device}
    # The lost card no longer tells its serial number, but the run before has noted it.
    assert {card: found["serial"] for card, found in evidence.items()} == {address(n): nvidia_tools.serial(n) for n in (0, 2)}
    assert evidence[address(2)]["counters"]["link_width"] == 1
    assert inside(node, "nvidia-smi --query-gpu=uuid --format=csv,noheader").split() == [uuid(1)]
