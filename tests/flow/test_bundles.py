"""An air gap: survey.yml inside, bundle_export.yml outside, and bundle_import.yml inside again."""

import re

import pytest

from flow import hubs, world
from flow.harness import CPU_IMAGE, GPU_IMAGE, PACKAGES, REGISTRY_HOST, V1, V2, Site
from flow.hubs import BUILDER

NODES = ("n1", "n2")


@pytest.fixture
def inside(tmp_path):
    """Two CPU nodes, which reach neither an upstream nor a channel."""
    site = hubs.site_with_a_hub(tmp_path / "inside", **dict.fromkeys(NODES, "cpu"))
    with site.world() as cluster:
        cluster.upstream, cluster.channel = {}, []
    return site


@pytest.fixture
def outside(tmp_path):
    """A machine that reaches both, and has no inventory."""
    site = Site(tmp_path / "outside")
    site.groups = {}
    return site


def export(inside, outside, bundle, *options, **variables):
    """Write the request inside, and return the run that answers it outside."""
    inside.run("survey")
    request = inside.folder / "pytorch-report/request.json"
    return outside.run("bundle_export", *options, pytorch_bundle_request=str(request), pytorch_bundle=str(bundle), **variables)


@pytest.fixture
def bundle(inside, outside, tmp_path):
    export(inside, outside, tmp_path / "bundle")
    return tmp_path / "bundle"


def blobs(bundle):
    return sorted(path.read_text() for path in bundle.glob("blobs/sha256/*"))


def fingerprint(run):
    return re.search(r"Fingerprint: (sha256:[0-9a-f]{64})", run.text)[1]


def test_an_export_holds_exactly_what_the_site_lacks(inside, outside, bundle, tmp_path):
    assert blobs(bundle) == sorted(world.image_texts(CPU_IMAGE, 1))
    inside.run("bundle_import", pytorch_bundle=str(bundle))

    inside.groups["pytorch_nodes"].append("gpu1")
    inside.neighbour(inside.folder, gpu1="nvidia")
    export(inside, outside, tmp_path / "second")
    assert blobs(tmp_path / "second") == sorted(world.image_texts(GPU_IMAGE, 1))
    inside.run("bundle_import", pytorch_bundle=str(tmp_path / "second"))

    assert "The site has every image already" in export(inside, outside, tmp_path / "third").text
    assert blobs(tmp_path / "third") == []


def test_an_export_writes_nothing_in_check_mode_nor_twice_nor_over_another_bundle(outside, tmp_path):
    bundle = tmp_path / "bundle"
    outside.group_vars["all"] = {"pytorch_bundle": str(bundle), "pytorch_mirror_vendors": ["cpu"], "pytorch_images": {"cpu": CPU_IMAGE}}
    assert (V1[7:19] in outside.run("bundle_export", "--check").text, bundle.exists()) == (True, False)

    first = outside.run("bundle_export")
    written = hubs.files_in(bundle)
    second = outside.run("bundle_export")
    assert (second.recap("localhost")["changed"], fingerprint(second)) == (0, fingerprint(first))

    outside.publish(CPU_IMAGE, 2)
    assert "already holds something else" in outside.run("bundle_export", succeeds=False).text
    assert hubs.files_in(bundle) == written


def test_an_export_that_fails_halfway_leaves_no_folder(inside, outside, tmp_path):
    inside.group_vars["all"]["pytorch_env_tool"] = "conda"
    with outside.world() as cluster:
        cluster.channel = []
    run = export(inside, outside, tmp_path / "bundle", succeeds=False)
    assert ("ERROR build_failed" in run.text, run.hosts("_export")) == (True, ["localhost"])
    assert list(tmp_path.glob("*bundle*")) == []


def test_an_import_fills_the_registry_and_a_deployment_then_needs_no_upstream(inside, outside, tmp_path):
    printed = fingerprint(export(inside, outside, tmp_path / "bundle"))
    inside.group_vars["all"].update(pytorch_bundle=str(tmp_path / "bundle"), pytorch_bundle_fingerprint=printed)
    inside.run("bundle_import", "--check")
    assert (inside.mirrored(), inside.pinned()) == (None, {})

    assert fingerprint(inside.run("bundle_import")) == printed
    assert (inside.mirrored(), inside.pinned(), inside.running()) == ({V1}, {CPU_IMAGE: V1}, {})
    assert hubs.files_in(inside.folder / "disks" / REGISTRY_HOST / "home") == {}
    assert inside.run("bundle_import").recap(REGISTRY_HOST)["changed"] == 0
    inside.run("pytorch")
    assert inside.running() == dict.fromkeys(NODES, V1)


def test_a_later_bundle_waits_for_an_update(inside, outside, bundle, tmp_path):
    inside.run("bundle_import", pytorch_bundle=str(bundle))
    outside.publish(CPU_IMAGE, 2)
    export(inside, outside, tmp_path / "later")
    assert "update_waiting" in inside.run("bundle_import", pytorch_bundle=str(tmp_path / "later")).text
    inside.run("apptainer")
    assert (hubs.images(inside), inside.mirrored()) == (dict.fromkeys(NODES, V1), {V1, V2})
    inside.run("apptainer", pytorch_update=True)
    assert hubs.images(inside) == dict.fromkeys(NODES, V2)


def test_another_fingerprint_or_a_damaged_blob_is_refused_and_nothing_changes(inside, bundle):
    before = hubs.files_in(inside.state_dir)
    run = inside.run("bundle_import", succeeds=False, pytorch_bundle=str(bundle), pytorch_bundle_fingerprint=world.digest("another"))
    assert ("ERROR bad_bundle" in run.text, f"and not {world.digest('another')}" in run.text) == (True, True)

    layer = bundle / "blobs/sha256" / world.checksum(world.image_texts(CPU_IMAGE, 1)[-1])
    layer.write_text("damaged")
    run = inside.run("bundle_import", succeeds=False, pytorch_bundle=str(bundle))
    assert ("ERROR bad_bundle" in run.text, f"{layer.name} does not match its checksum" in run.text) == (True, True)
    assert (inside.mirrored(), hubs.files_in(inside.state_dir)) == (None, before)


def test_an_environment_is_built_from_a_bundle_and_the_next_one_carries_only_its_new_package(inside, outside, tmp_path):
    inside.group_vars["all"]["pytorch_env_tool"] = "conda"
    export(inside, outside, tmp_path / "first")
    assert blobs(tmp_path / "first") == sorted([*world.image_texts(CPU_IMAGE, 1), *(file for file in PACKAGES if "cuda" not in file)])
    inside.run("bundle_import", pytorch_bundle=str(tmp_path / "first"))
    inside.run("python_env")
    assert (hubs.versions_of("numpy", inside), hubs.builds(inside)) == (dict.fromkeys(NODES, "1-0"), {BUILDER: 1})

    outside.publish_package("numpy", 2)
    export(inside, outside, tmp_path / "second", pytorch_update=True)
    assert blobs(tmp_path / "second") == ["numpy-2-0.conda"]
    inside.run("bundle_import", pytorch_bundle=str(tmp_path / "second"))
    inside.run("python_env", pytorch_update=True)
    assert hubs.versions_of("numpy", inside) == dict.fromkeys(NODES, "2-0")
