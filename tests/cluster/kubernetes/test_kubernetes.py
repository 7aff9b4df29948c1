"""Nodes with a real kubelet: pods run our image, sick nodes are cordoned, and clean-ups free the layers."""

import json

from lab import cluster, hpc, nvidia_tools, systems
from lab.hardware import address
from lab.kubernetes import PAUSE, RKE2_AGENT, RKE2_SOCKET, Kubernetes, listed
from lab.site import secrets_of

LABEL = "example.org/pytorch"
MATMUL = ["python3", "-c", "import torch; print('sum', (torch.full((64, 64), 2.0) @ torch.full((64, 64), 3.0)).sum().item())"]
READ_CERTS_D = '[plugins."io.containerd.cri.v1.images".registry]\nconfig_path = "/etc/containerd/certs.d"'
ANSWER = f"sum {6.0 * 64**3}"


def holdings(node):
    """The names, blobs and unpacked layers in kubelet's namespace."""
    layers = [line.split()[0] for line in listed(node, "snapshots list").splitlines() if "Committed" in line]
    return {kind: sorted(listed(node, f"{kind} list --quiet").split()) for kind in ("images", "content")}, sorted(layers)


def test_a_pod_computes_in_our_image_without_an_upstream_and_uninstall_leaves_nothing(site):
    kubernetes = Kubernetes(site)
    site.nodes = [node := kubernetes.add_node("kube1")]
    before = holdings(node)
    site.variables["pytorch_node_label"] = LABEL

    def label():
        return kubernetes.node(node)["metadata"]["labels"].get(LABEL)

    assert site.play().nodes["kube1"]["namespace"] == "k8s.io"
    assert (label(), site.play().changed) == ("cpu", 0)
    site.upstream.container.stop()
    site.head.sh("systemctl stop torchyard-registry")
    assert ANSWER in kubernetes.run_pod(node, "localhost/pytorch:active", MATMUL)
    assert ANSWER in kubernetes.run_pod(node, "pytorch/pytorch:latest", MATMUL, imagePullPolicy="Never")
    site.reconnect()

    # An upgrade that fails leaves the label, and one that is not tested takes it away.
    broken = cluster.publish_tiny("lab/no-torch:1")
    site.play(fails=True, pytorch_images={"cpu": "lab/no-torch:1"})
    assert label() == "cpu"
    site.play("prune")
    assert not set(broken.values()) & set(holdings(node)[0]["content"])
    cluster.publish_torch("lab/newer:1")
    site.variables["pytorch_images"] = {"cpu": "lab/newer:1"}
    site.play(pytorch_verify_level="none")
    assert label() is None
    assert "lab/newer:1" in kubernetes.run_pod(node, "localhost/pytorch:active", ["cat", "/etc/image"])
    node.sh("cd; pytorch-run --check --level=smoke --all-devices")
    assert label() == "cpu"

    kubernetes.wait_until_pods_are_gone(node)
    site.play("uninstall")
    assert (holdings(node), label()) == (before, None)
    assert PAUSE in before[0]["images"]


def test_a_sick_node_is_cordoned_and_only_our_own_cordon_is_lifted(site):
    kubernetes = Kubernetes(site)
    site.nodes = first, second = [kubernetes.add_node(name) for name in ("kube1", "kube2")]
    for node in site.nodes:
        nvidia_tools.plug(node)
    cluster.publish_tiny("lab/cordon:1", env={"CUDA_VERSION": "12.2.0"})
    site.variables.update(pytorch_images={"nvidia": "lab/cordon:1"}, pytorch_verify_level="none")
    site.variables.update(pytorch_drain=True, pytorch_install_nvidia_toolkit=True)

    def cordoned():
        return [node.name for node in site.nodes if kubernetes.node(node)["spec"].get("unschedulable")]

    def own_check(node, state):
        nvidia_tools.set_states(node, ("healthy", state))
        report = json.loads(node.run("pytorch-run --check --level=health --all-devices --json").text)
        return [each["code"] for each in report["problems"] if each["code"].startswith("drain_")]

    site.play()
    for node in site.nodes:
        nvidia_tools.set_states(node, ("healthy", "sick"))
    assert ("Would drain in Kubernetes" in site.play("pytorch", "--check", fails=True).text, cordoned()) == (True, [])
    run = site.play("verify", fails=True)
    reason = f"torchyard: memory_failed {address(1)}; until these pass: health"
    assert f"Drained in Kubernetes ({reason}): kube1" in run.text
    assert (cordoned(), "drain_limited" in run.codes("kube2")) == (["kube1"], True)
    assert reason in kubernetes.kubectl(f"describe node {kubernetes.name_of(first)}")
    assert "drain_limited" in site.play("verify", "--limit=kube2", fails=True).codes("kube2")

    for node in site.nodes:
        nvidia_tools.set_states(node, ("healthy", "healthy"))
    assert ("Resumed in Kubernetes: kube1" in site.play().text, cordoned()) == (True, [])

    # A node's own check cordons it once kubelets may count the cordons.
    assert (own_check(second, "sick"), cordoned()) == (["drain_limited"], [])
    kubernetes.kubectl("create clusterrole torchyard-list-nodes --verb=list --resource=nodes")
    kubernetes.kubectl("create clusterrolebinding torchyard-list-nodes --clusterrole=torchyard-list-nodes --group=system:nodes")
    assert (own_check(second, "sick"), own_check(first, "sick"), cordoned()) == ([], ["drain_limited"], ["kube2"])
    assert (own_check(second, "healthy"), cordoned()) == ([], [])

    # An admin's cordon stays, even where our annotation is left from an earlier one.
    own_check(second, "sick")
    for verb in ("uncordon", "cordon"):
        kubernetes.kubectl(f"{verb} {kubernetes.name_of(second)}")
    assert (own_check(second, "healthy"), cordoned()) == ([], ["kube2"])


def test_the_containerd_of_rke2_is_found_and_its_unit_is_named(site):
    kubernetes = Kubernetes(site)
    site.nodes = [node := kubernetes.add_rke2_node("rke2")]
    site.use_tiny("lab/rke2:1")
    run = site.play()
    assert (run.codes("rke2"), run.nodes["rke2"]["namespace"]) == ([], "k8s.io")
    assert f"--address={RKE2_SOCKET} " in node.sh("cd; pytorch-run --dry-run")
    assert json.loads(node.sh("cat /var/lib/torchyard/state.json"))["active"]["engine"]["store"] == f"{RKE2_AGENT}/containerd"
    assert "lab/rke2:1" in kubernetes.run_pod(node, "localhost/pytorch:active", ["cat", "/etc/image"])
    node.sh("systemctl stop rke2-agent")
    assert "systemctl start rke2-agent" in site.play(fails=True).text


def test_kubelet_and_the_builder_pull_from_the_closed_registry(site):
    kubernetes = Kubernetes(site)
    site.nodes = node, _builder = [kubernetes.add_node("kube1"), systems.apptainer(site, "apptainer")]
    node.sh(f"echo '{READ_CERTS_D}' >>/etc/containerd/config.toml; systemctl restart containerd")
    cluster.publish_tiny("lab/pods:1")
    site.variables.update(pytorch_images={"cpu": "lab/pods:1"}, pytorch_verify_level="none", pytorch_apptainer_build_args=hpc.QUICK_BUILD)
    run = site.play("pytorch", "-vvv")
    assert run.nodes["apptainer"]["image"]["local_reference"].endswith(".sif")
    assert [secret for secret in secrets_of(site.head) if secret in run.output] == []
    reference = run.nodes["kube1"]["image"]["local_reference"]
    assert "lab/pods:1" in kubernetes.run_pod(node, reference, ["cat", "/etc/image"], imagePullPolicy="Always")
