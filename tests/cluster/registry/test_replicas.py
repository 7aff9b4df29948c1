"""Replicas of the registry, with real registries and engines: they carry the layers, and their faults cost no node."""

import json
import re

from lab import cluster, daemon, images, systems
from lab.site import LOGIN, Site, active, blob_requests, can_pull, each, fetched, image_names

BLOBS = "/var/lib/torchyard/registry/docker/registry/v2/blobs/sha256"


def add_replicas(site, *names, engine=None):
    site.others["pytorch_registry_replicas"] = each(lambda name: site.boot(name, engine=engine), names)
    return site.others["pytorch_registry_replicas"]


def publish(site, name, megabytes=1):
    """Deploy an image of random bytes. Returns its digest and that of its one layer."""
    layer = images.random_layer(megabytes)
    site.variables.update(pytorch_images={"cpu": name}, pytorch_verify_level="none")
    return cluster.publish(name, [layer])[images.ARCH], layer["digest"]


def times_sent(registry, layer):
    """A request that was only asked for its login does not count."""
    return len(re.findall(rf'"GET /v2/\S+/blobs/{layer} \S+ 20[06] ', registry.sh("journalctl -u torchyard-registry -o cat")))


def warnings(site):
    problems = json.loads((site.report / "report.json").read_text())["problems"]
    return [each["message"] for each in problems if each["code"] == "replica_failed"]


def other_engines(site):
    """Beside the lab's nerdctl 2.0 and 1.7."""
    kinds = {
        "nerdctl24": lambda name: systems.current_nerdctl(site, name),
        "podman4": lambda name: site.boot(name, engine="podman"),
        "podman5": lambda name: systems.current_podman(site, name),
        "docker20": lambda name: site.boot(name, engine="docker"),
        "docker26": lambda name: systems.current_docker(site, name),
    }
    return each(lambda name: kinds[name](name), kinds)


def names_in(node):
    if not node.name.startswith(("podman", "docker")):
        return image_names(node)
    return set(node.sh(f"{node.name[:6]} images --digests --format '{{{{.Repository}}}}@{{{{.Digest}}}}' 2>/dev/null").split())


def is_sending(registry):
    """Whether a download is under way, and waits for the capped link."""
    return any(int(line.split()[1]) > 50_000 for line in registry.sh("ss -Htn state established sport = :5001").splitlines())


def is_receiving(replica):
    return replica.run("pgrep -f '[s]kopeo .*copy '").rc == 0 and replica.run("ss -Htn dport = :5001 | grep -q ESTAB").rc == 0


def start_again(machine):
    machine.container.start()
    daemon.wait_for(f"{machine.name} to boot", lambda: machine.run("systemctl is-active ssh").rc == 0)


def test_every_engine_gets_its_layers_from_a_replica_and_clean_ups_reach_all(site):
    site.head, site.nodes = site.boot("own-head", engine=None), [*site.nodes[:2], *other_engines(site)]
    replicas = add_replicas(site, "rack1", "rack2")
    digest, layer = publish(site, "lab/spread:1")
    run = site.play()
    assert [active(node) for node in site.nodes] == [digest] * 7
    assert (times_sent(site.head, layer), [times_sent(replica, layer) for replica in replicas]) == (1, [5, 3])
    assert {node["image"]["local_reference"] for node in run.nodes.values()} == {f"{site.head.address}:5001/docker.io/lab/spread@{digest}"}
    for node in site.nodes:
        assert not [name for name in names_in(node) if name.startswith(tuple(f"{replica.address}:" for replica in replicas))]
    assert replicas[0].sh(f"curl -sk -u {LOGIN} -o /dev/null -w %{{http_code}} -X POST https://127.0.0.1:5001/v2/x/blobs/uploads/") == "405"
    assert site.play().changed == 0

    for _update in range(2):
        newest, _layer = publish(site, "lab/spread:1")
        site.play(pytorch_update=True)
    site.play("prune")
    for replica in replicas:
        assert [can_pull(replica, f"docker.io/lab/spread@{each}") for each in (digest, newest)] == [False, True]
    site.play("uninstall", pytorch_remove_registry_data=True)
    assert [names_in(node) for node in site.nodes] == [set()] * 7
    assert [replica.run("ls -d /etc/torchyard /var/lib/torchyard/registry 2>/dev/null").text for replica in replicas] == ["", ""]
    assert [node.run("grep -rls CERTIFICATE /etc/{containerd,containers,docker}/certs.d").text for node in site.nodes] == [""] * 7


def test_a_sites_registry_with_a_login_and_a_prefix_fills_the_replicas(site):
    script = "import crypt; print(crypt.crypt('hunter2', crypt.mksalt(crypt.METHOD_BLOWFISH, rounds=16)))"
    hashed = site.head.sh(f'python3 -W ignore -c "{script}"').strip()
    registry, site.head = site.registry(tls=False, htpasswd=f"me:{hashed}"), None
    add_replicas(site, "rack1", "rack2")
    site.variables["pytorch_registry"] = {"address": f"http://{registry.address}:5000/ai", "username": "me", "password": "hunter2"}
    digest, layer = publish(site, "lab/own:1")
    run = site.play("pytorch", "-v")
    assert {node["image"]["local_reference"] for node in run.nodes.values()} == {f"{registry.address}:5000/ai/docker.io/lab/own@{digest}"}
    assert (fetched(registry).count(layer), warnings(site)) == (1, [])
    assert not re.search("hunter2|bWU6aHVudGVyMg", run.output)
    site.play("uninstall")
    assert site.others["pytorch_registry_replicas"][0].run("systemctl is-active torchyard-registry").rc != 0


def test_a_bundle_fills_the_replicas_and_brings_the_program_for_one_without_a_package(site, tmp_path):
    outside = Site(tmp_path / "outside", [], None)
    site.nodes, site.head = site.nodes[:1], site.boot("gap-head", engine=None)
    (replica,) = add_replicas(site, "rack1", engine="nerdctl")
    replica.install("skopeo")
    replica.sh("rm -r /etc/apt/sources.list /var/lib/apt/lists/*")
    cluster.publish("library/registry:2.8.3", [images.base_layer(), images.registry_layer()])
    digest, layer = publish(site, "lab/carried:1")
    site.variables.update(pytorch_upstreams={}, pytorch_retries=0)
    site.play("survey")
    outside.play("bundle_export", pytorch_bundle=str(tmp_path / "bundle"), pytorch_bundle_request=str(site.report / "request.json"))
    site.upstream.container.stop()
    site.play("bundle_import", pytorch_bundle=str(tmp_path / "bundle"))
    assert can_pull(replica, f"docker.io/lab/carried@{digest}")
    site.play()
    assert (active(site.nodes[0]), times_sent(site.head, layer), warnings(site)) == (digest, 1, [])


def test_a_replica_that_is_killed_while_it_is_filled_costs_no_node_and_the_next_run_fills_it(site):
    site.head = site.boot("own-head", engine=None)
    doomed, other = add_replicas(site, "rack1", "rack2")
    digest, _layer = publish(site, "lab/filling:1", 10)
    site.head.cap_link("4mbit")
    playbook = site.start("pytorch")
    daemon.wait_for("the fill to begin", lambda: is_receiving(doomed) and is_sending(site.head), 300)
    doomed.container.kill()
    site.head.cap_link(None)
    site.finish(playbook)
    assert [active(node) for node in site.nodes] == [digest] * 3
    assert [message.partition(":")[0] for message in warnings(site)] == ["The replica rack1 is left out"]

    start_again(doomed)
    site.play()
    assert ([can_pull(replica, f"docker.io/lab/filling@{digest}") for replica in (doomed, other)], warnings(site)) == ([True] * 2, [])


def test_a_replica_that_is_killed_while_nodes_pull_costs_no_node_and_the_next_run_starts_it(site):
    doomed, other = add_replicas(site, "rack1", "rack2")
    digest, layer = publish(site, "lab/pulling:1", 10)
    site.play("local_repo", pytorch_mirror_vendors=["cpu"])
    doomed.cap_link("1mbit")
    before, playbook = blob_requests(site.head), site.start("pytorch", pytorch_replica="rack1")
    daemon.wait_for("the pulls to begin", lambda: is_sending(doomed), 300)
    doomed.sh("systemctl disable torchyard-registry; ip link set eth0 down")  # so that no connection is closed, as in a power cut
    doomed.container.kill()
    site.finish(playbook)
    assert [active(node) for node in site.nodes] == [digest] * 3
    assert (times_sent(other, layer), blob_requests(site.head)) == (3, before)
    assert warnings(site)[0].startswith("The replica rack1 failed node1, node2, node3, which went on without it")

    start_again(doomed)
    site.play()
    assert (can_pull(doomed, f"docker.io/lab/pulling@{digest}"), warnings(site)) == (True, [])


def test_a_damaged_blob_on_a_replica_costs_no_engine_its_image_and_is_copied_again(site):
    site.nodes = [*site.nodes[:2], *other_engines(site)]
    (replica,) = add_replicas(site, "rack1")
    digest, layer = publish(site, "lab/rotten:1")
    site.play("local_repo", pytorch_mirror_vendors=["cpu"])
    replica.sh(f"printf rotten | dd of={BLOBS}/{layer[7:9]}/{layer[7:]}/data bs=1 seek=5000 conv=notrunc")
    assert not can_pull(replica, f"docker.io/lab/rotten@{digest}")
    run = site.play()
    assert [(active(node), run.codes(node.name)) for node in site.nodes] == [(digest, [])] * 7
    assert warnings(site)[-1] == f"The replica rack1 had damaged files, which are copied again: {layer}"
    assert can_pull(replica, f"docker.io/lab/rotten@{digest}")
    assert (site.play().changed, warnings(site)) == (0, [])
