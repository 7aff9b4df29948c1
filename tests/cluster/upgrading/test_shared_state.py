"""Other people's data, other clusters, and state that is lost or damaged."""

import json
import os
import shutil

import pytest
from lab import cluster, daemon, images
from lab.site import Site, active, blob_requests, can_pull, executions, file_in_image, image_names, reset

CERTIFICATES = "/etc/torchyard/registry"
# Signs the three certificates again, as a clock that is two days ahead would have.
FROM_THE_FUTURE = f"""
cd $(mktemp -d); touch index; from=$(date -ud '2 days' +%Y%m%d%H%M%SZ); ours={CERTIFICATES}
printf '[ca]\\ndefault_ca=a\\n[a]\\ndatabase=index\\nnew_certs_dir=.\\nrand_serial=yes\\ndefault_md=sha256\\n' >config
printf 'copy_extensions=copy\\npolicy=b\\n[b]\\ncommonName=supplied\\n' >>config
sign() {{
    openssl x509 -x509toreq -in $ours/$1 -key $ours/$2 -copy_extensions copy -out request
    openssl ca -batch -config config -in request -cert $ours/ca.crt -keyfile $ours/ca.key -startdate $from -days 800 -notext -out new $3
    cat new >$ours/$1
}}
sign ca.crt ca.key -selfsign; sign server.crt server.key; sign push/client.cert push/client.key
systemctl restart torchyard-registry torchyard-registry-push
"""


def test_a_lost_state_folder_is_adopted_without_an_upstream(site):
    site.nodes = site.nodes[:2]
    old = site.use_tiny("lab/adopted:1", files={"version": "1"})[images.ARCH]
    site.play()
    new = site.use_tiny("lab/adopted:1", files={"version": "2"})[images.ARCH]
    site.play(pytorch_update=True)
    locked, traffic = site.lock.read_text(), blob_requests(site.head)
    shutil.rmtree(site.lock.parent)
    site.upstream.container.stop()

    refused = site.play(fails=True)
    assert (refused.codes("node1"), "adopt.yml" in refused.text) == (["lock_missing"], True)
    site.play("adopt")
    assert (site.lock.read_text(), [active(node) for node in site.nodes], blob_requests(site.head)) == (locked, [new, new], traffic)
    site.play("rollback")
    assert [active(node) for node in site.nodes] == [old, old]


def test_the_nodes_alone_are_enough_to_adopt_a_cluster(site):
    site.nodes = site.nodes[:2]
    old = site.use_tiny("lab/orphan:1", files={"version": "1"})[images.ARCH]
    site.play()
    new = site.use_tiny("lab/orphan:1", files={"version": "2"})[images.ARCH]
    site.play("pytorch", "--limit=node1", pytorch_update=True)
    identity = json.loads(site.lock.read_text())["cluster"]
    shutil.rmtree(site.lock.parent)
    site.head.sh(f"rm /var/lib/torchyard/registry/torchyard-clusters/{identity}.json")
    site.upstream.container.stop()

    site.play("adopt")
    assert (site.play().codes("node2"), [active(node) for node in site.nodes]) == (["node_held"], [new, old])
    site.play(pytorch_update="held")
    reset(site.nodes[:1])
    site.play()
    assert ([active(node) for node in site.nodes], json.loads(site.lock.read_text())["cluster"]) == ([new, new], identity)


def test_another_registrys_storage_is_refused_and_left_whole(site):
    site.nodes, site.head = site.nodes[:1], site.boot("shared-head", engine=None)
    site.head.install("skopeo", "docker-registry")
    site.use_tiny("lab/theirs:1")
    config = {"version": 0.1, "storage": {"filesystem": {"rootdirectory": "/srv/site"}}, "http": {"addr": ":5055"}}
    site.head.write("/srv/site.yml", json.dumps(config))
    site.head.sh("install -d -o deploy /srv/site; systemd-run --uid=deploy docker-registry serve /srv/site.yml")
    daemon.wait_for("their registry", lambda: site.head.run("curl -sf http://127.0.0.1:5055/v2/").rc == 0)
    push = f"skopeo copy -q --src-tls-verify=false --dest-tls-verify=false docker://{cluster.UPSTREAM}/lab/theirs:1 docker://127.0.0.1:5055"
    site.head.sh(f"{push}/site/app:1")
    listing = "find /srv/site -printf '%p %u %m\\n' | sort"
    before = site.head.sh(listing)

    site.variables["pytorch_registry_storage"] = "/srv/site"
    assert site.play(fails=True).codes("node1") == ["foreign_data"]
    assert ":5001" not in site.head.sh("ss -ltnH")
    site.play("uninstall", pytorch_remove_registry_data=True)
    assert site.head.sh(listing) == before
    site.head.sh(f"{push}/site/other:1")


def test_two_clusters_share_a_registry(site, tmp_path_factory):
    site.head = site.boot("shared-head", engine=None)
    other = Site(tmp_path_factory.mktemp("other"), site.nodes[1:2], site.head)
    site.nodes, versions = site.nodes[:1], []
    for _version in range(4):
        versions.append(site.use_tiny("lab/shared:1", files={"data": os.urandom(9)})[images.ARCH])
        site.play(pytorch_update=True)
        if len(versions) == 1:
            other.variables = site.variables
            other.play()

    def in_registry():
        return [can_pull(site.head, f"docker.io/lab/shared@{digest}") for digest in versions]

    named = site.play("prune", "--check").text.partition("Would remove from (registry):")[2]
    assert [f"docker.io/lab/shared@{digest}" in named for digest in versions] == [False, True, False, False]
    site.play("prune")
    other.play("prune")
    assert in_registry() == [True, False, True, True]
    assert "other clusters use it" in site.play("uninstall", pytorch_remove_registry_data=True).text
    assert (in_registry(), active(other.nodes[0])) == ([True, False, False, False], versions[0])
    other.play("uninstall", pytorch_remove_registry_data=True)
    assert site.head.sh("find /var/lib /etc -path '*/torchyard/*'") == ""


def test_an_uninstall_leaves_the_users_images_and_none_of_our_names(site):
    site.nodes, site.head = site.nodes[:2], site.boot("own-head", engine=None)
    site.use_tiny("lab/mine:1")
    site.head.install("skopeo")
    place = f"docker://{cluster.UPSTREAM}/lab/mine"
    site.head.sh(f"skopeo copy -q --src-tls-verify=false --dest-tls-verify=false {place}:1 {place}:2")
    cluster.publish_tiny("lab/own-build:1")
    for node, theirs in zip(site.nodes, ("mine", "own-build")):
        source = f"{cluster.UPSTREAM}/lab/{theirs}:1"
        node.sh(f"nerdctl --insecure-registry pull -q {source}; nerdctl tag {source} lab/mine:1; ctr images remove {source}")
    site.play()
    site.play(pytorch_images={"cpu": "lab/mine:2"})
    assert "docker.io/lab/mine:2" in site.play("uninstall", "--check").text
    site.play("uninstall")
    assert [image_names(node) for node in site.nodes] == [{"docker.io/lab/mine:1"}] * 2
    assert [file_in_image(node, "lab/mine:1", "/etc/image") for node in site.nodes] == ["lab/mine:1", "lab/own-build:1"]


@pytest.mark.parametrize("harm", [FROM_THE_FUTURE, "rm -r /etc/torchyard"], ids=["clock_was_ahead", "configuration_is_lost"])
def test_the_registry_mends_itself(site, harm):
    site.nodes, site.head = site.nodes[:1], site.boot("own-head", engine=None)
    site.use_tiny("lab/mended:1")
    site.play()
    site.head.sh(harm)
    assert site.head.run(f"curl -s --cacert {CERTIFICATES}/ca.crt https://{site.head.address}:5001/v2/").rc != 0
    digest = site.use_tiny("lab/mended:2")[images.ARCH]
    site.play()
    assert (active(site.nodes[0]), site.play().changed) == (digest, 0)


def test_damaged_state_fails_no_healthy_node_and_is_mended(site):
    site.play()
    digest = active(site.nodes[0])
    site.nodes[0].sh(": >/var/lib/torchyard/state.json")
    site.nodes[1].sh("cd /var/lib/torchyard; : >state.json; : >state.copy.json")
    (site.lock.parent / "nodes/node3.json").write_text("")
    assert active(site.nodes[0]) == digest
    run = site.play()
    assert (set(run.statuses.values()), run.output.count("was damaged") >= 3) == ({"pass"}, True)
    again = site.play("pytorch", "-vvv")
    assert (again.changed, "was damaged" in again.output, [executions(again.output, node) for node in site.nodes]) == (0, False, [2] * 3)
    assert [active(node) for node in site.nodes] == [digest] * 3


def test_a_pass_means_that_the_users_command_works(site):
    one, two, three = site.nodes
    site.play(pytorch_verify_level="none")
    one.sh("rm /usr/local/bin/pytorch-run")
    (site.folder / "host_vars").mkdir()
    (site.folder / "host_vars/node2.yml").write_text("pytorch_verify_user: researcher")
    (site.folder / "host_vars/node3.yml").write_text("pytorch_verify_user: deploy")  # who may use sudo
    run = site.play("verify", fails=True)
    assert [run.codes(node.name) for node in site.nodes] == [["launcher_broken"], ["user_denied"], []]
    assert two.run("cd; pytorch-run true", user="researcher").rc == 125

    (site.folder / "host_vars/node3.yml").write_text("pytorch_binds: [/opt]")
    run = site.play("pytorch", "--limit=node1,node3", fails=True)
    assert (run.codes("node1"), run.codes("node3"), "passes without pytorch_binds" in run.text) == ([], ["settings_break_image"], True)
    for node in (one, three):
        node.sh("cd; pytorch-run python3 -c pass")


def test_two_names_for_one_machine_are_noticed(site):
    twin = type(site.nodes[0])("node1")
    twin.name, site.nodes = "alias", [*site.nodes[:2], twin]
    site.use_tiny("lab/twin:1")
    cluster.publish_tiny("lab/twin:2")
    (site.folder / "host_vars").mkdir()
    (site.folder / "host_vars/alias.yml").write_text("pytorch_images: {cpu: 'lab/twin:2'}")
    run = site.play(fails=True)
    assert [run.codes(name) for name in ("node1", "node2", "alias")] == [["same_machine"], [], ["same_machine"]]
    assert not image_names(site.nodes[0])
