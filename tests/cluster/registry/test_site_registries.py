"""Whole deployments with other people's registries. Harbor and Quay are stand-ins, and Omnia's registry is rebuilt."""

import json
import secrets

import pytest
from lab import cluster, daemon, guides, images, machines, node_image, stand_ins
from lab.admin import Admin
from lab.site import active
from lab.stand_ins import Account, Backend, Project

PASSWORD = "correct-horse"
ACCOUNTS = {"robot": Account(PASSWORD)}
OMNIA = "/opt/omnia/nerdctl-registry"


@pytest.fixture
def tls(tmp_path):
    return stand_ins.self_signed(tmp_path / "tls", f"IP:{machines.GATEWAY}")


def login(server, project, tls):
    return {"address": f"{server.address}/{project}", "ca_file": str(tls.certificate), "username": "robot", "password": PASSWORD}


@pytest.mark.parametrize("kind", ["harbor", "quay"])
def test_a_deployment_into_an_empty_project(site, tls, kind):
    site.nodes, site.head = site.nodes[:1], None
    store = Backend(f"{site.registry(tls=False).address}:5000")
    digest = site.use_tiny(f"lab/{kind}:1")[images.ARCH]
    if kind == "harbor":
        server = stand_ins.Harbor(machines.GATEWAY, tls, store, ACCOUNTS, {"hpc": Project()})
    else:
        server = stand_ins.Quay(machines.GATEWAY, tls, store, ACCOUNTS, ["hpc"])
    with server:
        site.variables["pytorch_registry"] = login(server, "hpc", tls)
        run = site.play()
        assert run.nodes["node1"]["image"]["local_reference"] == f"{server.address}/hpc/docker.io/lab/{kind}@{digest}"
        assert active(site.nodes[0]) == digest
        assert PASSWORD not in run.output
        assert site.play().changed == 0


def test_a_proxy_cache_as_the_upstream(site, tls):
    site.nodes = site.nodes[:1]
    name = f"lab/cached-{secrets.token_hex(4)}"  # The head's registry outlasts a test, and must not have the image yet.
    digest = site.use_tiny(f"{name}:1")[images.ARCH]
    upstream = Backend(cluster.UPSTREAM, machines.credentials() / "trust/ca.crt")
    with stand_ins.Harbor(machines.GATEWAY, tls, upstream, ACCOUNTS, {"hub": Project(cache_of=upstream)}) as cache:
        site.play(pytorch_upstreams={"docker.io": login(cache, "hub", tls)})
    assert active(site.nodes[0]) == digest
    assert any(path.startswith(f"/v2/hub/{name}/blobs/") and status == 200 for _method, path, status in cache.log)


def start_omnias_registry(head, folder):
    """Run Distribution as Omnia does: on port 5001, with a self-signed certificate for the host's name alone."""
    tls = stand_ins.self_signed(folder, f"DNS:{head.name}")
    head.write(f"{OMNIA}/certs/domain.crt", tls.certificate.read_text())
    head.write(f"{OMNIA}/certs/domain.key", tls.key.read_text(), "600")
    http = {"addr": ":5001", "tls": {"certificate": f"{OMNIA}/certs/domain.crt", "key": f"{OMNIA}/certs/domain.key"}}
    head.write(
        f"{OMNIA}/config.yml", json.dumps({"version": 0.1, "storage": {"filesystem": {"rootdirectory": f"{OMNIA}/images"}}, "http": http})
    )
    head.sh(f"systemd-run --unit=nerdctl-registry {node_image.REGISTRY_BINARY} serve {OMNIA}/config.yml")
    daemon.wait_for("Omnia's registry", lambda: head.run("exec 3<>/dev/tcp/127.0.0.1/5001").rc == 0)


def test_an_omnia_site_deploys_from_its_registry_while_the_upstream_is_stopped(site, tmp_path):
    site.nodes, site.head = site.nodes[:1], site.boot("omnia-head", engine=None)
    start_omnias_registry(site.head, tmp_path / "omnia-tls")
    layers = [images.base_layer(), images.files_layer({"etc/image": "from Omnia"})]
    digest = images.push(f"{site.head.address}:5001/lab/held:1", layers, options=["--dest-tls-verify=false"])[images.ARCH]
    folder = site.folder / "input"
    (folder / "config/ubuntu/22.04").mkdir(parents=True)
    (folder / "software_config.json").write_text('{"cluster_os_type": "ubuntu", "cluster_os_version": "22.04"}')
    listing = {"pytorch_cpu": {"cluster": [{"package": "docker.io/lab/held", "tag": "1", "type": "image"}]}}
    (folder / "config/ubuntu/22.04/pytorch.json").write_text(json.dumps(listing))
    site.variables.update(pytorch_omnia_input="input", pytorch_verify_level="none", pytorch_registry_port=5011, pytorch_retries=0)

    site.upstream.container.stop()
    site.play()
    assert active(site.nodes[0]) == digest
    site.head.sh("systemctl stop nerdctl-registry")
    assert site.play().changed == 0


def test_the_manuals_command_for_moving_from_omnia(site, tmp_path_factory):
    site.nodes = site.nodes[:1]
    admin = Admin(site, tmp_path_factory.mktemp("admin")).install()
    site.variables["pytorch_verify_level"] = "none"
    digest, folder = cluster.publish_tiny("lab/moving:1")[images.ARCH], site.folder / "omnia/input"
    (folder / "config/ubuntu/22.04").mkdir(parents=True)
    (folder / "software_config.json").write_text('{"cluster_os_type": "ubuntu", "cluster_os_version": "22.04"}')
    image = {"package": "docker.io/lab/moving", "tag": "1", "type": "image"}
    (folder / "config/ubuntu/22.04/pytorch.json").write_text(json.dumps({"pytorch_cpu": {"cluster": [image]}}))
    check = guides.page("docs/reference/omnia.md").command("pytorch_omnia_input=", ending=" --check")
    assert "docker.io/lab/moving:1" in admin.run(check).text
    admin.run(check.removesuffix(" --check"))
    assert active(site.nodes[0]) == digest
