"""Only the cluster's hosts can pull, with real registries and engines, and beside the site's own settings for those."""

import json

from lab import cluster, images, systems, tools
from lab.site import active, each, password_of, secrets_of

REJECT = json.dumps({"default": [{"type": "reject"}]})


def answers(client, registry, name, digest, layer, options=""):
    """The statuses with which a registry answers for a manifest, a layer and the catalog."""
    curl = f"curl -sk -o /dev/null -w %{{http_code}} -H 'Accept: application/vnd.oci.image.manifest.v1+json' {options}"
    paths = (f"docker.io/{name}/manifests/{digest}", f"docker.io/{name}/blobs/{layer}", "_catalog")
    return {client.sh(f"{curl} https://{registry.address}:5001/v2/{path}") for path in paths}


def publish(site, name):
    """Deploy an image of random bytes. Returns its digest and that of its one layer."""
    layer = images.random_layer(1)
    site.variables.update(pytorch_images={"cpu": f"{name}:1"}, pytorch_verify_level="none")
    return cluster.publish(f"{name}:1", [layer])[images.ARCH], layer["digest"]


def test_the_registry_is_closed_to_all_but_root_on_the_nodes_and_nothing_shows_the_login(site):
    site.nodes, image = site.nodes[:2], ("lab/closed", *publish(site, "lab/closed"))
    one, two = site.nodes
    run = site.play("pytorch", "-vvv", "--diff")
    assert answers(one, site.head, *image) == {"401"}
    assert answers(one, site.head, *image, f"-u torchyard:{password_of(site.head)}") == {"200"}
    for node in site.nodes:  # containerd finds the login by itself.
        node.sh(f"nerdctl pull --quiet {run.nodes[node.name]['image']['local_reference']}")

    journals = [machine.sh("journalctl --output=cat") for machine in (site.head, one, two)]
    files = [path.read_text() for path in site.folder.rglob("*") if path.is_file()]
    readable = [
        machine.run("grep -rsh '' /etc/containerd /etc/torchyard /var/lib/torchyard/*.json /run/torchyard*", user="researcher").text
        for machine in (site.head, one)
    ]
    assert all("BEGIN CERTIFICATE" in text for text in readable)
    everything = "".join([run.output, *journals, *files, *readable])
    assert [secret for secret in secrets_of(site.head) if secret in everything] == []

    site.play(pytorch_registry_anonymous=True)
    assert answers(one, site.head, *image) == {"200"}
    old = password_of(site.head)
    site.head.sh("rm /etc/torchyard/registry/password")
    site.play()
    assert [answers(one, site.head, *image, options) for options in ("", f"-u torchyard:{old}")] == [{"401"}, {"401"}]
    two.sh(f"nerdctl pull --quiet {run.nodes['node2']['image']['local_reference']}")


def test_a_policy_that_rejects_by_default_stops_neither_podman_nor_a_replica_and_uninstall_lifts_the_mask(site):
    kinds = {"own-head": None, "rack1": None, "podman": "podman", "docker": "docker"}
    site.head, replica, podman, docker = each(lambda name: site.boot(name, engine=kinds[name]), kinds)
    site.nodes, site.others["pytorch_registry_replicas"] = [podman, docker], [replica]
    replica.install("skopeo")
    for machine in (replica, podman):
        machine.write("/etc/containers/policy.json", REJECT)
    digest, layer = publish(site, "lab/policy")
    run = site.play("pytorch", "-vvv")
    assert [active(node) for node in site.nodes] == [digest] * 2
    assert replica.sh("journalctl -u torchyard-registry -o cat").count(f"/blobs/{layer} HTTP") >= 2
    assert json.loads((site.report / "report.json").read_text())["problems"] == []
    assert [answers(podman, registry, "lab/policy", digest, layer) for registry in (site.head, replica)] == [{"401"}, {"401"}]
    assert [secret for secret in secrets_of(site.head) + secrets_of(replica) if secret in run.output] == []
    assert [machine.sh("cat /etc/containers/policy.json") for machine in (replica, podman)] == [REJECT] * 2

    # By hand, as docs/reference/registry.md has it.
    address, reference = f"{site.head.address}:5001", run.nodes["podman"]["image"]["local_reference"]
    podman.write("/etc/containers/policy.json", json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    assert [node.run(f"{node.name} pull {reference}").rc != 0 for node in site.nodes] == [True, True]
    podman.sh(f"podman pull --authfile /etc/containers/certs.d/{address}/config.json {reference}")
    docker.sh(f"docker --config /etc/docker/certs.d/{address} pull {reference}")

    site.play("uninstall")
    for machine in (site.head, replica):
        assert machine.run("systemctl is-enabled docker-registry; systemctl is-active docker-registry").text == "disabled\ninactive\n"
    assert [node.run("ls -d /etc/{containers,docker}/certs.d/*:5001 2>/dev/null").text for node in site.nodes] == ["", ""]


def test_containerd_still_asks_the_sites_default_mirror_and_shows_its_client_certificate(site):
    site.nodes = [*site.nodes[:2], systems.current_nerdctl(site, "nerdctl24")]
    mirror = site.registry(tls=False)
    for node in site.nodes:
        node.write("/etc/containerd/certs.d/_default/hosts.toml", f'[host."http://{mirror.address}:5000"]\ncapabilities = ["pull"]\n')
    digest, _layer = publish(site, "lab/mirrored")
    site.play()
    asked = mirror.container.logs().decode()
    assert [f"{node.address} - - " in asked and active(node) for node in site.nodes] == [digest] * 3
    assert site.play().changed == 0

    # Our listener for pushes stands for a site's registry that demands a client certificate.
    site.head = head = site.boot("own-head")
    site.play("local_repo", pytorch_mirror_vendors=["cpu"])
    folder = "/etc/containerd/certs.d/127.0.0.1:5002"
    head.sh(f"mkdir -p {folder}; cp /etc/torchyard/registry/push/client.* {folder}")
    registry = {"address": "127.0.0.1:5002", "ca_cert": head.sh("cat /etc/torchyard/registry/ca.crt")}
    task = {"torchyard.cluster.image_pull": {"name": "lab/mirrored:1", "digest": digest, "registry": registry}}
    (site.folder / "pull.yml").write_text(json.dumps([{"hosts": "own-head", "gather_facts": False, "tasks": [task]}]))
    assert site.play("pull.yml").changed == 1


def test_a_singularity_that_has_no_variable_for_its_settings_folder_gets_the_login(site):
    folder = tools.from_conda("singularityce")
    site.nodes = [site.boot("singularity", engine=None, shares=[folder])]
    publish(site, "lab/elder")
    run = site.play("apptainer", pytorch_apptainer_program=f"{folder}/bin/singularity")
    assert run.nodes["singularity"]["image"]["local_reference"].endswith(".sif")


def test_a_replica_that_rejects_by_default_runs_the_registry_from_its_image_in_podman(site):
    site.nodes, site.others["pytorch_registry_replicas"] = site.nodes[:1], [replica := site.boot("rack1", engine="podman")]
    replica.install("skopeo")
    replica.sh("rm -r /etc/apt/sources.list /var/lib/apt/lists/*")
    replica.write("/etc/containers/policy.json", REJECT)
    cluster.publish("library/registry:2.8.3", [images.base_layer(), images.registry_layer()])
    image = ("lab/loaded", *publish(site, "lab/loaded"))
    site.play()
    assert json.loads((site.report / "report.json").read_text())["problems"] == []
    logins = ("", f"-u torchyard:{password_of(replica)}")
    assert [answers(site.nodes[0], replica, *image, login) for login in logins] == [{"401"}, {"200"}]
