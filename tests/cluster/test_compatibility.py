"""The working tree takes over a cluster from the first release. These tests use only playbooks and files."""

import contextlib
import json
import shutil

import pytest
from lab import cluster, fixtures, hpc, images, release
from lab.cache import CHECKOUT
from lab.repositories import TORCH
from lab.site import active, blob_requests, image_names

pytestmark = pytest.mark.skipif(images.ARCH != "amd64", reason="the release's files and the lent folders are amd64's")


def locked(site):
    """The lock file's entry for the image."""
    return site.pins()[release.IMAGE]


def remembered_rates(site):
    return next(iter(json.loads((site.lock.parent / "nodes/compat.json").read_text())["rates"].values()))


def running(node):
    """The digest that pytorch-run starts, and the version that PyTorch reads inside it."""
    script = "import torch; print(torch.tensor(int(open('/version').read())).item())"
    return active(node), int(node.sh(f'cd; pytorch-run python3 -c "{script}" 2>/dev/null'))


def assert_probed(run, digest):
    node = run.nodes["compat"]
    assert (node["status"], node["problems"], node["active_digest"]) == ("pass", [], digest)
    assert node["devices"][0]["matmul_tflops"]["float32"] > 0


def run_and_roll_back(site, first, second):
    """Starts with the second version active and the first as the previous one, and needs no upstream."""
    node, pins, held = site.nodes[0], site.pins(), image_names(site.nodes[0])
    site.upstream.container.stop()
    assert_probed(site.play(), second)
    assert (running(node), site.pins(), image_names(node)) == ((second, 2), pins, held)
    assert json.loads(site.lock.read_text())["format"] == 2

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
    traffic, rates = blob_requests(site.head), remembered_rates(site)
    site.upstream.container.stop()
    pins, held = site.pins(), image_names(node)
    verified = site.play("verify")
    assert_probed(verified, second)
    assert (verified.changed, site.pins(), image_names(node)) == (0, pins, held)
    run_and_roll_back(site, first, second)
    assert (blob_requests(site.head), remembered_rates(site)[: len(rates)]) == (traffic, rates)
    site.head.sh("test -e /var/lib/torchyard/registry/docker/registry/.torchyard-registry")

    # This bundle leaves out a layer that the release put in its registry.
    site.play("bundle_import", pytorch_bundle="bundle-3")
    site.play(pytorch_update=True, pytorch_verify_level="none")
    assert (running(node), locked(site)["previous"]["digest"]) == ((third, 3), first)

    site.use_collection(checkout)
    assert "has format 2, and this release reads up to 1" in site.play(fails=True).text
    assert running(node) == (third, 3)


@pytest.mark.slow
@pytest.mark.skipif(not release.available(), reason=release.MISSING)
def test_a_hub_that_the_release_made(site, tmp_path_factory):
    def publish(version):
        python = '#!/bin/sh\nshift 3; exec "$@"'  # enough of one for the launcher
        return cluster.publish_tiny("lab/compat:1", files={"usr/bin/python3": python, "version": version})[images.ARCH]

    def versions(module="pytorch"):
        return [hpc.use(node, "pytorch-run cat /version", module) for node in centre.nodes]

    with contextlib.closing(hpc.centre(tmp_path_factory.mktemp("centre"))) as centre:
        centre.head = centre.boot("compat-head", engine=None)
        centre.use_collection(release.extract(tmp_path_factory.mktemp("release")))
        centre.variables.update(pytorch_images={"cpu": release.IMAGE}, pytorch_verify_level="none", pytorch_engine="apptainer")
        first = publish("1")
        centre.play("apptainer")
        second = publish("2")
        centre.play("survey")
        release.export(centre, "bundle", centre.report / "request.json")
        centre.upstream.container.stop()
        centre.play("bundle_import", pytorch_bundle="bundle")
        centre.play("apptainer", pytorch_update=True)
        foreign = ["./images/tensorflow_202512250930.sif", "./modulefiles/pytorch/mine"]
        centre.login.sh(f"cd {hpc.HUB}; touch {' '.join(foreign)}")
        sifs = f"stat -c '%n %i %Y' {hpc.HUB}/images/*"
        before = (centre.login.sh(sifs), centre.pins(), blob_requests(centre.head))

        centre.use_collection(CHECKOUT)
        assert [node["active_digest"] for node in centre.play("apptainer").nodes.values()] == [second] * 2
        assert centre.play("apptainer").changed == 0
        centre.play("prune")
        assert (centre.login.sh(sifs), centre.pins(), blob_requests(centre.head)) == before
        assert (versions(), versions("pytorch/apptainer-1")) == (["2", "2"], ["1", "1"])

        centre.play("rollback")
        assert (versions(), locked(centre)["digest"]) == (["1", "1"], first)
        centre.play("uninstall", pytorch_remove_registry_data=True)
        assert centre.login.sh(f"cd {hpc.HUB}; find . ! -type d ! -name '.torchyard-hub*' | sort").split() == foreign
        assert centre.head.sh("find /var/lib -path '/var/lib/torchyard/registry/*'") == ""


@pytest.mark.slow
@pytest.mark.skipif(not release.available(), reason=release.MISSING)
def test_researchers_keep_their_module_names_job_scripts_and_packages(site, tmp_path_factory):
    kinds = {"": "opt", "/apptainer": "opt", f"/{TORCH}-apptainer-1": "opt", "/conda": "shared", f"/{TORCH}-conda-1": "shared"}
    kinds[f"/{TORCH[:4]}"] = "shared"  # Both module systems complete this to the name that sorts last.
    script = "pytorch-run python -c 'import tabulate, torch; print(torch.__file__.split(\"/\")[1])'"

    def all_still_work():
        for node in centre.nodes:
            assert {name: hpc.use(node, script, f"pytorch{name}").strip() for name in kinds} == kinds
        assert "step 20: loss" in hpc.use(centre.nodes[1], "rm -f checkpoint-7.pt; SLURM_JOB_ID=7 bash -l train.slurm --steps 20")

    with contextlib.closing(hpc.centre(tmp_path_factory.mktemp("centre"))) as centre:
        centre.head = centre.boot("compat-head", engine=None)
        centre.use_collection(release.extract(tmp_path_factory.mktemp("release")))
        centre.variables.update(pytorch_verify_level="none")
        centre.play("apptainer")
        centre.play("python_env")
        for module in ("pytorch", "pytorch/conda"):
            hpc.use(centre.login, 'pytorch-run --install tabulate; cp "$PYTORCH_HUB"/jobs/* .', module)
        all_still_work()

        centre.use_collection(CHECKOUT)
        cluster.publish_tiny("lab/added:1")
        centre.variables["pytorch_versions"] = {"added": {"images": {"cpu": "lab/added:1"}}}
        built = centre.login.sh(f"ls {hpc.HUB}/envs")
        centre.play("apptainer")
        centre.play("python_env")
        centre.play("prune")
        assert centre.login.sh(f"ls {hpc.HUB}/envs") == built
        all_still_work()


@pytest.mark.slow
@pytest.mark.skipif(not release.available(), reason=release.MISSING)
def test_two_inventories_that_shared_the_releases_state_folder(site, tmp_path_factory):
    nodes = {"prod": site.nodes[0], "staging": site.nodes[1]}

    def play(inventory, *arguments, **options):
        site.inventory, site.nodes = site.folder / inventory, [nodes[inventory]]
        return site.play(*arguments, **options)

    site.head = site.boot("compat-head", engine=None)
    site.use_collection(old_release := release.extract(tmp_path_factory.mktemp("release")))
    first = site.use_tiny("lab/both:1", files={"version": "1"})[images.ARCH]
    play("prod")
    second = site.use_tiny("lab/both:1", files={"version": "2"})[images.ARCH]
    play("staging", pytorch_update=True)
    old_state = shutil.copytree(site.lock.parent, site.folder / "old-state")

    site.use_collection(CHECKOUT)
    assert "ERROR lock_stale" in play("prod", fails=True).text
    for inventory in nodes:
        play(inventory, "adopt")
        play(inventory)
    play("prod", "prune")
    assert [active(node) for node in nodes.values()] == [first, second]
    assert play("staging").changed == 0

    # The release's lock file would move prod to the second version.
    site.use_collection(old_release)
    assert "has format 2" in play("prod", fails=True, pytorch_state_dir=str(old_state)).text
    assert active(nodes["prod"]) == first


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

    run_and_roll_back(site, first, second)

    # Only imported.json knows the second version now, since the upstream is stopped.
    site.play(pytorch_update=True, pytorch_verify_level="none")
    assert active(node) == second

    # The stored request says that the site has the layer that all versions share.
    site.reconnect()
    third = release.publish(3)
    release.export(site, "bundle-3", stored / "report/request.json")
    [image] = json.loads((site.folder / "bundle-3/bundle.json").read_text())["images"]
    assert (image["digest"], [donor["digest"] for donor in image["donors"]]) == (third, [first])
