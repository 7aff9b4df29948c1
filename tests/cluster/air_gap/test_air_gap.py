"""Bundles, and moving from Omnia."""

import json
import os
import shutil

from lab import cluster, hardware, images, machines, tools
from lab.cache import sh
from lab.site import Site, active

STORAGE = "find /var/lib/torchyard/registry -type f -printf '%p %s\\n' | sort | md5sum"


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_pytorch_and_the_registrys_image_cross_the_gap_and_a_later_bundle_is_small(site, tmp_path_factory):
    outside = Site(tmp_path_factory.mktemp("outside"), [], None)
    site.nodes, site.head = site.nodes[:2], site.boot("gap-head")
    site.head.install("skopeo")
    site.head.sh("rm -r /etc/apt/sources.list /var/lib/apt/lists/*")  # so the registry's own image must come along
    cluster.publish("library/registry:2.8.3", [images.base_layer(), images.registry_layer()])
    site.variables.update(pytorch_images={"cpu": "lab/gap:1"}, pytorch_upstreams={}, ansible_user="deploy", pytorch_retries=0)

    def carry(name):
        site.reconnect()
        site.play("survey")
        arguments = {"pytorch_bundle": str(outside.folder / name), "pytorch_bundle_request": str(site.report / "request.json")}
        assert outside.play("bundle_export", **arguments).changed == 1
        site.upstream.container.stop()
        return outside.folder / name

    first_digest = cluster.publish_torch("lab/gap:1", {"version": "1"})[images.ARCH]
    first = carry("first")
    sh("sha256sum", "--check", "SHA256SUMS", cwd=first)
    assert json.loads(sh("skopeo", "inspect", f"oci:{first}:docker.io/lab/gap:1"))["Digest"] == first_digest
    site.play("bundle_import", pytorch_bundle=str(first))
    assert site.play().statuses == {"node1": "pass", "node2": "pass"}
    assert json.loads(site.lock.read_text())["images"]["docker.io/lab/gap:1"]["digest"] == first_digest
    assert [active(node) for node in site.nodes] == [first_digest] * 2
    assert site.head.sh("find ~deploy/.ansible/tmp -type f") == ""

    # One node takes a moved tag. The other takes a new repository, whose large layers the registry has under the old one.
    site.reconnect()
    digests = [cluster.publish_torch(name, {"version": "2"})[images.ARCH] for name in ("lab/gap:1", "lab/renamed:1")]
    (site.folder / "host_vars").mkdir()
    (site.folder / "host_vars/node2.yml").write_text("pytorch_images: {cpu: 'lab/renamed:1'}")
    second = carry("second")
    print("sizes:", size(first), size(second))
    assert size(second) < size(first) / 10

    before, damaged = site.head.sh(STORAGE), shutil.copytree(second, outside.folder / "damaged")
    blob = damaged / "blobs/sha256" / digests[0][7:]
    os.truncate(blob, 10)
    assert f"{blob} does not match" in site.play("bundle_import", fails=True, pytorch_bundle=str(damaged)).text
    assert site.head.sh(STORAGE) == before

    assert "update_waiting" in site.play("bundle_import", pytorch_bundle=str(second)).output
    assert site.play("bundle_import", pytorch_bundle=str(second)).changed == 0
    site.play(pytorch_verify_level="none")
    assert [active(node) for node in site.nodes] == [first_digest, digests[1]]
    site.variables["pytorch_upstreams"] = {"docker.io": {"address": cluster.UPSTREAM}}  # which is stopped
    site.play(pytorch_verify_level="none", pytorch_update=True)
    assert [active(node) for node in site.nodes] == digests


def test_a_bundle_from_settings_keeps_docker_digests_with_ubuntu_22_04s_skopeo(site):
    site.nodes, site.head = site.nodes[:1], site.boot("old-head", engine=None)
    site.head.copy_in(tools.old_skopeo(), "/usr/local/bin/skopeo")
    site.use_tiny("lab/oci:1")
    place = f"docker://{cluster.UPSTREAM}/lab"
    sh(
        "skopeo",
        "--insecure-policy",
        "copy",
        "--src-tls-verify=false",
        "--dest-tls-verify=false",
        "--format=v2s2",
        f"{place}/oci:1",
        f"{place}/docker:1",
    )
    digest = json.loads(sh("skopeo", "inspect", "--tls-verify=false", f"{place}/docker:1"))["Digest"]
    site.play()
    site.variables.update(
        pytorch_images={"cpu": "lab/docker:1"},
        pytorch_bundle="bundle",
        pytorch_mirror_vendors=["cpu"],
        pytorch_mirror_platforms=[f"linux/{images.ARCH}"],
    )
    assert site.play("bundle_export", "--check").changed == 1
    assert [site.play("bundle_export").changed for _run in range(2)] == [1, 0]
    assert "already holds something else" in site.play("bundle_export", fails=True, pytorch_images={"cpu": "lab/oci:1"}).text
    site.upstream.container.stop()
    site.play("bundle_import")
    site.play()
    assert active(site.nodes[0]) == digest


def test_an_omnia_input_folder_is_used_as_it_is(site):
    site.nodes = site.nodes[:2]
    hardware.plug(site.nodes[1], hardware.amd)
    registry, trust = site.registry(), machines.credentials() / "trust"
    own = images.push(f"{registry.address}:5000/lab/omnia:cpu", [images.base_layer()], options=["--dest-cert-dir", trust])
    public = cluster.publish_tiny("lab/omnia:amd")
    folder = site.folder / "input"
    (folder / "config/ubuntu/22.04").mkdir(parents=True)
    (folder / "software_config.json").write_text('{"cluster_os_type": "ubuntu", "cluster_os_version": "22.04"}')
    sections = {
        f"pytorch_{name}": {"cluster": [{"package": "docker.io/lab/omnia", "tag": name, "type": "image"}]} for name in ("cpu", "amd")
    }
    (folder / "config/ubuntu/22.04/pytorch.json").write_text(json.dumps(sections))
    (folder / "local_repo_config.yml").write_text(f'user_registry:\n  - {{ host: {registry.address}:5000, cert_path: "{trust}/ca.crt" }}\n')
    site.play(pytorch_omnia_input="input", pytorch_verify_level="none")
    assert [active(node) for node in site.nodes] == [own[images.ARCH], public[images.ARCH]]


def test_each_version_crosses_the_gap_with_its_own_digest(site, tmp_path_factory):
    outside = Site(tmp_path_factory.mktemp("outside"), [], None)
    site.nodes, site.head = site.nodes[:1], site.boot("gap-head", engine=None)
    site.head.install("skopeo", "docker-registry")
    moving, other = {"images": {"cpu": "lab/moving:1"}}, {"images": {"cpu": "lab/other:1"}}
    digests = {"old": cluster.publish_tiny("lab/moving:1", files={"version": "1"})[images.ARCH]}
    site.variables.update(pytorch_versions={"old": moving}, pytorch_default_version="old", pytorch_verify_level="none", pytorch_retries=0)
    site.play()
    digests["new"] = cluster.publish_tiny("lab/moving:1", files={"version": "2"})[images.ARCH]
    site.variables["pytorch_versions"]["new"] = moving
    site.play(pytorch_update="new")

    # The site loses its images, and declares a third version. The tag has moved again.
    site.play("uninstall", pytorch_remove_registry_data=True)
    cluster.publish_tiny("lab/moving:1", files={"version": "3"})
    digests["other"] = cluster.publish_tiny("lab/other:1")[images.ARCH]
    site.variables["pytorch_versions"]["other"] = other
    site.play("survey")
    bundle = outside.folder / "bundle"
    outside.play("bundle_export", pytorch_bundle=str(bundle), pytorch_bundle_request=str(site.report / "request.json"))
    settings = {"pytorch_versions": {"a": moving, "b": other}, "pytorch_default_version": "a", "pytorch_mirror_vendors": ["cpu"]}
    outside.play("bundle_export", pytorch_bundle="declared", pytorch_mirror_platforms=[f"linux/{images.ARCH}"], **settings)
    declared = json.loads((outside.folder / "declared/bundle.json").read_text())
    assert (declared["versions"], len(declared["images"])) == ({"a": ["docker.io/lab/moving:1"], "b": ["docker.io/lab/other:1"]}, 2)

    site.upstream.container.stop()
    assert "for the version old" in site.play("bundle_import", pytorch_bundle=str(bundle)).text
    assert {name: each["active_digest"] for name, each in site.play().nodes["node1"]["versions"].items()} == digests
