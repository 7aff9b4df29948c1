"""The working tree takes over a cluster from the first release. These tests use only playbooks and files."""

import json

import pytest
from lab import fixtures, images, release
from lab.cache import CHECKOUT
from lab.site import active

pytestmark = pytest.mark.skipif(images.ARCH != "amd64", reason="the release's files and the lent folders are amd64's")


def locked(site):
    """The lock file's entry for the image."""
    return json.loads(site.lock.read_text())["images"][release.IMAGE]


def running(node):
    """The digest that pytorch-run starts, and the version that PyTorch reads inside it."""
    script = "import torch; print(torch.tensor(int(open('/version').read())).item())"
    return active(node), int(node.sh(f'cd; pytorch-run python3 -c "{script}" 2>/dev/null'))


def assert_probed(run, digest):
    node = run.nodes["compat"]
    assert (node["status"], node["problems"], node["active_digest"]) == ("pass", [], digest)
    assert node["devices"][0]["matmul_tflops"]["float32"] > 0


def verify_run_and_roll_back(site, first, second):
    """Starts with the second version active and the first as the previous one, and needs no upstream."""
    node, lock = site.nodes[0], site.lock.read_text()
    site.upstream.container.stop()
    verified = site.play("verify")
    assert_probed(verified, second)
    assert verified.changed == 0

    assert_probed(site.play(), second)
    assert (running(node), site.lock.read_text()) == ((second, 2), lock)

    site.play("rollback", pytorch_verify_level="none")
    assert (running(node), locked(site)["digest"]) == ((first, 1), first)


@pytest.mark.skipif(not release.available(), reason=f"{release.MISSING}; the test of its stored files still runs")
def test_a_cluster_that_the_release_deployed(site, tmp_path_factory):
    site.head, node = site.boot("compat-head", engine=None), release.boot_node(site)
    site.head.install("skopeo", "docker-registry")
    checkout = release.extract(tmp_path_factory.mktemp("release"))
    site.use_collection(checkout)
    first, second = release.deploy_and_update(site)
    third = release.publish(3)
    survey = site.play("survey", "-vv").output  # which names the file of each task
    assert (f"task path: {checkout}/" in survey, f"task path: {CHECKOUT}/" in survey) == (True, False)
    release.export(site, "bundle-3", site.report / "request.json")

    site.use_collection(CHECKOUT)
    verify_run_and_roll_back(site, first, second)

    # This bundle leaves out a layer that the release put in its registry.
    site.play("bundle_import", pytorch_bundle="bundle-3")
    site.play(pytorch_update=True, pytorch_verify_level="none")
    assert (running(node), locked(site)["previous"]["digest"]) == ((third, 3), first)


def test_the_files_that_the_release_stored(site):
    stored = fixtures.FOLDER
    entry = json.loads((stored / "state/lock.json").read_text())["images"][release.IMAGE]
    first, second = entry["previous"]["digest"], entry["digest"]
    node = release.boot_node(site)
    release.use_plain_registry(site)
    for name in ("bundle-1", "bundle-2"):
        site.play("bundle_import", pytorch_bundle=str(stored / name))
    release.restore(site, stored)

    # A node outside --limit is reported from its stored history.
    site.nodes = [node, site.boot("newcomer")]
    run = site.play("verify", "--limit=newcomer", fails=True)
    reported = json.loads((stored / "report/report.json").read_text())["nodes"]["compat"]
    assert {key: run.nodes["compat"][key] for key in reported} == reported
    site.nodes = [node]

    verify_run_and_roll_back(site, first, second)

    # Only imported.json knows the second version now, since the upstream is stopped.
    site.play(pytorch_update=True, pytorch_verify_level="none")
    assert active(node) == second

    # The stored request says that the site has the layer that all versions share.
    site.reconnect()
    third = release.publish(3)
    release.export(site, "bundle-3", stored / "report/request.json")
    [image] = json.loads((site.folder / "bundle-3/bundle.json").read_text())["images"]
    assert (image["digest"], [donor["digest"] for donor in image["donors"]]) == (third, [first])
