import json
import re

from lab import cluster, daemon, images
from lab.site import LOGIN, SNAPSHOT, blob_requests, executions, fetched, image_names


def test_a_second_run_is_idle_and_needs_no_upstream(site):
    first = site.play()
    assert first.statuses == dict.fromkeys(("node1", "node2", "node3"), "pass")
    assert re.search(r"node2 +CPU +pytorch/pytorch:latest +\w{12} +2\.\S+ +0\.\d+ +pass", first.output)
    traffic = blob_requests(site.head)
    assert traffic > 0
    site.upstream.container.stop()

    second = site.play("pytorch", "-vvv")
    assert second.changed == 0
    assert second.statuses == first.statuses
    assert blob_requests(site.head) == traffic
    assert [executions(second.output, node) for node in site.nodes] == [2, 2, 2]

    site.head.sh("systemctl stop torchyard-registry")
    assert site.nodes[0].run("nerdctl run --rm pytorch/pytorch:latest").rc == 0
    assert site.play("pytorch", "--limit=node1", pytorch_verify_level="none").changed == 1
    assert site.head.sh("systemctl is-active torchyard-registry") == "active\n"


def test_check_mode_changes_nothing_and_a_limit_still_mirrors(site):
    site.head = site.boot("fresh-head", engine=None)
    digest = site.use_tiny("lab/check:1")[images.ARCH]
    everyone = [site.head, *site.nodes]
    before = [machine.sh(SNAPSHOT) for machine in everyone]
    run = site.play("pytorch", "--check")
    assert len(re.findall(r"node\d +CPU +docker.io/lab/check:1 +\(not resolved yet\) +deploy", run.output)) == 3
    assert [machine.sh(SNAPSHOT) for machine in everyone] == before

    site.head.install("skopeo")
    before[0] = site.head.sh(SNAPSHOT)
    assert len(re.findall(rf"node\d +CPU +docker.io/lab/check:1 +{digest} +deploy", site.play("pytorch", "--check").output)) == 3
    assert [machine.sh(SNAPSHOT) for machine in everyone] == before
    assert [path.name for path in site.folder.iterdir()] == ["inventory"]

    limited = site.play("pytorch", "--limit=node1")
    assert [limited.codes(name) for name in limited.nodes] == [[], ["not_visited"], ["not_visited"]]
    assert "docker.io/lab/check:1" in image_names(site.nodes[0])
    assert not image_names(site.nodes[1])
    checked = site.play("pytorch", "--check", "--limit=node1")
    assert (checked.changed, checked.nodes) == (0, {})  # The report is still the earlier run's.
    limited = site.play("pytorch", "--limit=node2")
    assert [limited.codes(name) for name in limited.nodes] == [[], [], ["not_visited"]]


def test_bad_nodes_stop_neither_the_others_nor_the_report(site):
    down, bare = site.boot("down"), site.boot("bare", engine=None)
    down.sh("systemctl stop ssh")
    site.nodes[2].sh("systemctl stop containerd")
    site.nodes = [down, bare, site.nodes[0], site.nodes[2]]
    run = site.play(fails=True)
    assert run.statuses == {"down": "unreachable", "bare": "fail", "node1": "pass", "node3": "fail"}
    assert [run.codes(name) for name in ("down", "bare", "node3")] == [["unreachable"], ["engine_missing"], ["engine_stopped"]]
    assert "systemctl start containerd" in run.text

    site.nodes = [down]
    assert site.play(fails=True).statuses == {"down": "unreachable"}
    assert site.play(pytorch_fail_on_error=False).statuses == {"down": "unreachable"}


def test_bad_input_names_its_cause_and_changes_nothing(site):
    site.nodes = site.nodes[:1]
    site.use_tiny("lab/input:1")
    site.play()
    state = lambda: (site.lock.read_text(), image_names(site.nodes[0]), site.nodes[0].sh("cat /var/lib/torchyard/state.json"))  # noqa: E731
    before = state()
    site.head.sh("systemd-run --unit=squatter --collect python3 -m http.server 5055")
    closed = {"address": f"{site.upstream.address}:5999"}
    for variables, code, words in [
        ({"pytorch_images": {"cpu": "Py Torch::1"}}, "bad_setting", "'Py Torch::1' is not an image reference"),
        ({"pytorch_images": {"intel": "a/b"}}, "bad_setting", "unknown vendor 'intel'"),
        ({"pytorch_images": {"cpu": "lab/input:none"}}, "image_not_found", "lab/input:none"),
        ({"pytorch_registry": closed}, "registry_unreachable", "connection refused"),
        ({"pytorch_registry_port": 5055}, "registry_failed", "Port 5055"),
    ]:
        run = site.play(fails=True, pytorch_retries=0, **variables)
        assert run.codes("node1") == [code]
        assert words in run.text
        assert state() == before
    site.head.sh("systemctl stop squatter")

    site.upstream.container.stop()
    assert site.play(fails=True, pytorch_retries=0, pytorch_images={"cpu": "lab/input:2"}).codes("node1") == ["registry_unreachable"]
    assert "--limit leaves no node" in site.play("pytorch", "--limit=head", fails=True).text
    assert site.play().changed == 0
    site.nodes, site.head = [], None
    assert "The inventory is empty" in site.play(fails=True).text


def test_an_outage_of_the_registry_host_is_red_but_deployed_nodes_are_still_checked(site):
    site.head = site.boot("doomed", engine=None)
    site.use_tiny("lab/outage:1")
    site.play("pytorch", "--limit=node1")
    site.head.sh("systemctl kill ssh; systemctl stop ssh")  # Stopping alone would leave open connections.
    run = site.play("pytorch", "--limit=node1,node2", fails=True)
    assert (run.codes("node1"), run.codes("node2")) == ([], ["registry_unreachable"])
    assert "On the mirror host doomed" in site.play("pytorch", "--limit=node1", fails=True).text


def test_the_nodes_own_namespace_and_socket_are_used_unless_overridden(site):
    site.nodes = site.nodes[:2]
    site.use_tiny("lab/space:1")
    for node in site.nodes:
        node.sh("ln -sf /run/containerd/containerd.sock /run/other.sock")
        node.write("/etc/nerdctl/nerdctl.toml", '# ours\nnamespace = "k8s.io"\naddress = "unix:///run/other.sock"\n')
    assert site.play().nodes["node2"]["namespace"] == "k8s.io"
    for node in site.nodes:
        ours = [line for line in node.sh("ctr -n k8s.io images list").splitlines() if "lab/space" in line]
        assert len(ours) == 2
        assert all("io.cri-containerd.pinned=pinned" in line for line in ours)
        assert not image_names(node)
        assert any(name.startswith("sha256:") for name in image_names(node, "k8s.io"))  # containerd's own name for it
    site.play("uninstall")
    for node in site.nodes:
        assert (image_names(node, "k8s.io"), node.sh("ctr -n k8s.io content list --quiet")) == (set(), "")
        node.sh("rm /run/other.sock")
    assert "/run/other.sock" in site.play(fails=True).text
    site.play(pytorch_containerd_namespace="research", pytorch_containerd_address="/run/containerd/containerd.sock")
    assert "docker.io/lab/space:1" in image_names(site.nodes[1], "research")


def test_local_repo_fills_the_registry_before_any_node_exists(site):
    nodes, site.nodes = site.nodes[:1], []
    digests = site.use_tiny("lab/multi:1", architectures=("amd64", "arm64", "ppc64le"))
    cluster.publish_tiny("gaudi-docker/1.21.2/ubuntu22.04/habanalabs/pytorch-installer-2.6.0:latest")
    wanted = {
        "pytorch_mirror_vendors": ["cpu"],
        "pytorch_mirror_platforms": ["linux/amd64", "linux/arm64"],
        "pytorch_mirror_gaudi_versions": ["1.21.2"],
    }
    run = site.play("local_repo", **wanted)
    assert "vault.habana.ai/gaudi-docker/1.21.2/ubuntu22.04/habanalabs/pytorch-installer-2.6.0@sha256:" in run.output
    tags = json.loads(site.head.sh(f"curl -sk -u {LOGIN} https://127.0.0.1:5001/v2/docker.io/lab/multi/tags/list"))["tags"]
    assert sorted(tags) == [f"1-{arch}-{digests[arch][7:19]}" for arch in ("amd64", "arm64")]

    site.upstream.container.stop()
    assert site.play("local_repo", **wanted).changed == 0
    site.nodes = nodes
    assert site.play().nodes["node1"]["image"]["digest"] == digests[images.ARCH]


def test_a_site_registry_with_a_prefix_over_plain_http(site):
    site.nodes, site.head = site.nodes[:2], None
    registry = site.registry(tls=False)
    site.use_tiny("lab/site:1")
    address = f"http://{registry.address}:5000/hpc/mirror"
    refused = site.play(fails=True, pytorch_registry={"address": address, "push": False})
    assert refused.codes("node1") == ["image_not_found"]
    assert "skopeo copy" in refused.text
    assert site.play(fails=True, pytorch_registry={"address": address[7:]}).codes("node1") == ["registry_plain_http"]

    run = site.play(pytorch_registry={"address": address})
    assert run.nodes["node2"]["image"]["local_reference"].startswith(f"{registry.address}:5000/hpc/mirror/docker.io/lab/site@")
    assert fetched(registry)
    assert site.play(pytorch_registry={"address": address, "push": False}).changed == 0


def test_without_a_package_the_registry_runs_from_its_image(site):
    site.nodes, site.head = site.nodes[:1], site.boot("no-package")
    site.head.install("skopeo")
    site.head.sh("rm -r /etc/apt/sources.list /var/lib/apt/lists/*")
    cluster.publish("library/registry:2.8.3", [images.base_layer(), images.registry_layer()])
    site.use_tiny("lab/contained:1")
    site.variables.update(pytorch_registry_storage="/srv/our images 100%", pytorch_registry_port=6001)
    assert site.play().nodes["node1"]["image"]["local_reference"].startswith(f"{site.head.address}:6001/")
    assert site.head.sh("nerdctl ps --format '{{.Names}}' | sort").split() == ["torchyard-registry", "torchyard-registry-push"]
    assert site.head.sh("ls '/srv/our images 100%/docker/registry/v2/repositories/docker.io/lab'") == "contained\n"
    site.head.sh("systemctl restart torchyard-registry torchyard-registry-push")
    daemon.wait_for(
        "the registry", lambda: site.head.run(f"curl -skf -u {LOGIN} https://127.0.0.1:6001/v2/ && ss -ltn | grep 5002").rc == 0
    )
    site.upstream.container.stop()
    assert site.play().changed == 0


def test_a_missing_pigz_is_mentioned_and_installed_when_asked(site):
    site.nodes = [node := site.boot("no-pigz")]
    node.sh("dpkg --remove pigz")
    site.use_tiny("lab/pigz:1")
    assert "pigz, which is missing on no-pigz" in site.play().text
    assert site.play(pytorch_install_pigz=True).changed == 1
    node.sh("command -v unpigz")
