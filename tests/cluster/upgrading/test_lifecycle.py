"""Upgrades, rollback, prune and uninstall."""

import json
import os
import ssl
import time

from lab import cluster, daemon, hardware, images
from lab.site import LOGIN, SNAPSHOT, active, can_pull, file_in_image, image_names

ARCHES = ("amd64", "arm64")
BROKEN = {"opt/conda/lib/python3.11/site-packages/torch/__init__.py": "raise ImportError('libtorch is missing')"}


def test_a_broken_upgrade_stops_at_the_canary_and_a_good_one_rolls_back(site):
    site.nodes = site.nodes[:2]
    site.variables["pytorch_images"] = {"cpu": "lab/moving:latest"}
    old = cluster.publish_torch("lab/moving:latest", {"version": "1"})[images.ARCH]
    site.play(pytorch_verify_level="none")
    locked = site.lock.read_text()

    broken = cluster.publish_torch("lab/moving:latest", BROKEN)[images.ARCH]
    assert site.play(pytorch_verify_level="none").changed == 0
    shown = site.play("pytorch", "--check", "--diff", pytorch_update=True).output
    assert all(f"{sign}docker.io/lab/moving:latest linux/{images.ARCH} {digest}" in shown for sign, digest in (("-", old), ("+", broken)))
    run = site.play(fails=True, pytorch_update=True)
    assert (run.codes("node1"), run.codes("node2"), site.lock.read_text()) == (["torch_broken"], ["rollout_held"], locked)
    assert "libtorch is missing" in run.text
    assert broken not in "".join(image_names(site.nodes[1]))
    for node in site.nodes:
        assert active(node) == old
        node.sh("cd; pytorch-run python -c 'import torch'")

    new = cluster.publish_torch("lab/moving:latest", {"version": "2"})[images.ARCH]
    assert site.play(pytorch_update=["cpu"]).statuses == {"node1": "pass", "node2": "pass"}
    assert [active(node) for node in site.nodes] == [new, new]

    site.upstream.container.stop()
    site.head.sh("systemctl stop torchyard-registry torchyard-registry-push")
    site.play("rollback", "--check")
    assert active(site.nodes[0]) == new
    run = site.play("rollback", "--limit=node1")
    assert (run.codes("node1"), run.nodes["node1"]["devices"][0]["status"]) == (["node_held"], "pass")
    assert ([active(node) for node in site.nodes], site.pins()["docker.io/lab/moving:latest"]["digest"]) == ([old, new], new)
    site.play("rollback", pytorch_verify_level="none")
    [(name, before)] = json.loads(locked)["images"].items()
    assert site.pins() == {name: {**before, "left": [old, new], "given_up": [new]}}
    for node in site.nodes:
        assert (active(node), node.sh("cd; pytorch-run cat /version 2>/dev/null")) == (old, "1")
        assert file_in_image(node, "lab/moving", "/version") == "1"
    assert site.play("rollback", pytorch_verify_level="none").changed == 0


def test_an_untested_canary_approves_nothing_and_a_lost_lock_is_not_resolved_again(site):
    site.nodes = site.nodes[:2]
    for node in site.nodes:
        hardware.plug(node, hardware.gaudi, count=1)
    site.variables["pytorch_images"] = {"gaudi": "lab/held/{version}/a:1"}
    old = cluster.publish_tiny("lab/held/1.19.0/a:1")[images.ARCH]
    cluster.publish_tiny("lab/held/1.19.0/a:2")
    site.play(pytorch_verify_level="none")
    locked = site.lock.read_text()
    for node in site.nodes:
        node.sh("systemd-run --unit=job --collect sh -c 'exec sleep 100 </dev/accel/accel0'")
    run = site.play(fails=True, pytorch_images={"gaudi": "lab/held/{version}/a:2"})
    for node in site.nodes:
        node.sh("systemctl stop job")
    assert "because the canary node1 could not be tested" in run.text
    assert ([active(node) for node in site.nodes], site.lock.read_text()) == ([old, old], locked)

    site.lock.unlink()
    assert site.play(fails=True).codes("node1") == ["lock_missing"]
    assert not site.lock.exists()


def test_prune_keeps_what_is_used_and_uninstall_removes_what_we_made(site):
    site.nodes, site.head = site.nodes[:2], site.boot("own-head", engine=None)
    (one, two), versions = site.nodes, []
    pristine = one.sh(SNAPSHOT.replace("/var/lib /opt", ""))
    stock = {"pytorch_mirror_vendors": ["cpu"], "pytorch_mirror_platforms": [f"linux/{arch}" for arch in ARCHES], "pytorch_update": True}
    for limit in ("all", "all", "node1", "node1"):  # node2 stays on the second of four versions
        versions.append(site.use_tiny("lab/aging:1", files={"data": os.urandom(300_000)}, architectures=ARCHES))
        site.play("local_repo", **stock)
        site.play("pytorch", f"--limit={limit}")
    writer = "--dest-cert-dir /etc/torchyard/registry/push"
    source = f"--src-tls-verify=false docker://{cluster.UPSTREAM}/lab/aging"
    site.head.sh(f"skopeo copy -q --all {writer} {source}:1 docker://127.0.0.1:5002/foreign/multi:1")
    one.sh(f"nerdctl --insecure-registry pull -q {cluster.UPSTREAM}/lab/aging:1")

    def pulls(name):
        return can_pull(site.head, name)

    def in_registry():
        return [[pulls(f"docker.io/lab/aging@{version[arch]}") for arch in ARCHES] for version in versions]

    def on_node(node):
        return [any(version[images.ARCH] in name for name in image_names(node)) for version in versions]

    native = [arch == images.ARCH for arch in ARCHES]
    assert "would be freed" in site.play("prune", "--check").output
    assert (in_registry(), on_node(one)) == ([[True, True]] * 4, [True] * 4)
    site.play("prune", "--limit=node1")
    assert (in_registry(), on_node(one)) == ([native, native, [True, True], [True, True]], [False, False, True, True])
    site.play()
    run = site.play("prune")
    assert "(registry) 1 30" in run.text  # one image of 300 kB
    assert (in_registry(), on_node(two)) == ([[False, False], native, [True, True], [True, True]], [False, True, False, True])
    assert pulls("foreign/multi:1")
    assert site.play("prune").changed == 0

    assert site.play("uninstall", "--check").changed
    assert "The registry stays, because node2" in site.play("uninstall", "--limit=node1").text
    assert image_names(one) == {f"{cluster.UPSTREAM}/lab/aging:1"}
    assert one.sh(SNAPSHOT.replace("/var/lib /opt", "")) == pristine
    assert pulls("foreign/multi:1")
    site.play("uninstall")
    assert not image_names(two)
    assert site.head.sh("test ! -e /etc/torchyard; ls /var/lib/torchyard") == "registry\n"
    assert ":500" not in site.head.sh("ss -ltnH")
    assert "for this cluster alone: foreign/multi" in site.play("uninstall", pytorch_remove_registry_data=True).text
    repositories = "/var/lib/torchyard/registry/docker/registry/v2/repositories"
    assert site.head.sh(f"cd {repositories}; find . -path '*/_manifests/tags/*/current'") == "./foreign/multi/_manifests/tags/1/current\n"
    site.head.sh(f"rm -r {repositories}/foreign")
    assert site.play("uninstall", pytorch_remove_registry_data=True).changed == 1
    assert "torchyard-registry" not in site.head.sh("getent passwd")
    assert site.head.sh("find /var/lib -path '/var/lib/torchyard/registry/*'") == ""
    assert site.pins()


def served_certificate_days(head):
    """How many more days the certificate that the registry serves is valid."""
    head.sh("openssl s_client -connect 127.0.0.1:5001 </dev/null >/tmp/served")
    end = head.sh("openssl x509 -in /tmp/served -noout -enddate").strip().removeprefix("notAfter=")
    return (ssl.cert_time_to_seconds(end) - time.time()) / 86400


def test_a_certificate_is_renewed_before_it_expires(site):
    site.nodes = site.nodes[:1]
    site.use_tiny("lab/renewal:1")
    site.play()
    # The same key and names, so that only its end is a reason to renew it.
    site.head.sh("""
        cd /etc/torchyard/registry
        openssl x509 -x509toreq -in server.crt -key server.key -copy_extensions copy -out /tmp/request
        openssl x509 -req -in /tmp/request -CA ca.crt -CAkey ca.key -copy_extensions copy -days 30 -out server.crt
        systemctl restart torchyard-registry
    """)
    daemon.wait_for("the registry", lambda: site.head.run(f"curl -skf -u {LOGIN} https://127.0.0.1:5001/v2/").rc == 0)
    assert served_certificate_days(site.head) <= 30
    site.use_tiny("lab/renewal:2")
    site.play()
    assert served_certificate_days(site.head) > 580
