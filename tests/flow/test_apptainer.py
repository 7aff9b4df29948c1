"""apptainer.yml: each image becomes one SIF file in the hub, and a module once the nodes have passed in it."""

import pytest

from flow import hubs
from flow.harness import CPU_IMAGE, GPU_IMAGE, V1, V2
from flow.hubs import BUILDER
from flow.world import image_digest

NODES = ("n1", "n2", "n3")
FIRST, SECOND = "2.13.0-apptainer-1", "2.13.0-apptainer-2"


@pytest.fixture
def site(tmp_path):
    return hubs.site_with_a_hub(tmp_path / "site", **dict.fromkeys(NODES, "cpu"))


@pytest.fixture
def deployed(site):
    """The nodes have the first version of their image, and the upstream has a second."""
    site.run("apptainer")
    site.publish(CPU_IMAGE, 2)
    return site


def sif_files(site):
    return sorted(path.read_text() for path in site.hub.glob("images/*"))


def test_the_builder_converts_each_image_once_and_one_module_gives_each_node_its_own(tmp_path):
    site = hubs.site_with_a_hub(tmp_path, n1="cpu", n2="cpu", gpu1="nvidia", gpu2="nvidia")
    run = site.run("apptainer")
    wanted = {"n1": V1, "n2": V1, **dict.fromkeys(("gpu1", "gpu2"), image_digest(GPU_IMAGE, 1))}
    assert run.statuses == dict.fromkeys(wanted, "pass")
    assert hubs.builds(site) == {BUILDER: 2}
    assert hubs.images(site) == site.running() == wanted
    assert hubs.modules(site) == [FIRST, "apptainer"]
    assert f"Module pytorch/{FIRST} is in {site.hub}/modulefiles" in run.text
    assert "module load pytorch" in (site.hub / "README.md").read_text()
    assert [host for host in (*wanted, BUILDER) if "/etc/profile.d/zz-torchyard.sh" not in site.machine(host).files] == []


def test_a_second_run_changes_nothing_although_the_tag_has_moved(deployed):
    before = hubs.files_in(deployed.hub)
    run = deployed.run("apptainer")
    assert [run.recap(host)["changed"] for host in NODES] == [0, 0, 0]
    assert (hubs.files_in(deployed.hub), hubs.builds(deployed)) == (before, {BUILDER: 1})
    assert run.statuses == dict.fromkeys(NODES, "pass")


def test_check_mode_plans_a_deployment_and_an_update_and_writes_nothing(site):
    run = site.run("apptainer", "--check")
    assert [row["PLAN"] for row in run.rows] == ["deploy"] * 3
    assert (site.hub.exists(), site.state_dir.exists()) == (False, False)

    site.run("apptainer")
    site.publish(CPU_IMAGE, 2)
    before = hubs.files_in(site.hub), hubs.files_in(site.state_dir)
    run = site.run("apptainer", "--check", pytorch_update=True)
    assert [row["DIGEST"] for row in run.rows] == [V2] * 3
    assert (hubs.files_in(site.hub), hubs.files_in(site.state_dir)) == before


def test_a_failed_build_is_blamed_on_the_builder_and_leaves_users_the_old_release(deployed):
    deployed.change(BUILDER, build_error="FATAL: mksquashfs gave up")
    before = hubs.files_in(deployed.hub)
    run = deployed.run("apptainer", succeeds=False, pytorch_update=True)
    assert [run.codes(host) for host in NODES] == [["build_failed"]] * 3
    assert (f"On the builder {BUILDER}" in run.text, "mksquashfs gave up" in run.text) == (True, True)
    assert hubs.files_in(deployed.hub) == before
    assert (deployed.running(), deployed.pinned()) == (dict.fromkeys(NODES, V1), {CPU_IMAGE: V1})


def test_a_failed_canary_publishes_no_module_and_spares_the_other_nodes_the_image(deployed):
    deployed.change("n1", broken_in=[V2])
    run = deployed.run("apptainer", succeeds=False, pytorch_update=True)
    assert ("wrong_result" in run.codes("n1"), run.hosts("image_verify")) == (True, ["n1"])
    assert hubs.modules(deployed) == [FIRST, "apptainer"]
    assert hubs.images(deployed) == deployed.running() == dict.fromkeys(NODES, V1)
    assert deployed.pinned() == {CPU_IMAGE: V1}


def test_an_update_adds_a_release_and_a_rollback_returns_to_the_old_file_without_a_build(deployed):
    deployed.run("apptainer", pytorch_update=True)
    assert hubs.modules(deployed) == [FIRST, SECOND, "apptainer"]
    assert hubs.images(deployed) == deployed.running() == dict.fromkeys(NODES, V2)
    assert hubs.images(deployed, FIRST) == dict.fromkeys(NODES, V1)

    deployed.run("rollback")
    assert hubs.images(deployed) == deployed.running() == dict.fromkeys(NODES, V1)
    assert hubs.images(deployed, SECOND) == dict.fromkeys(NODES, V2)
    assert (deployed.pinned(), hubs.builds(deployed)) == ({CPU_IMAGE: V1}, {BUILDER: 2})


def test_a_prune_removes_an_old_release_only_once_it_is_retired(deployed):
    deployed.run("apptainer", pytorch_update=True)
    deployed.publish(CPU_IMAGE, 3)
    deployed.run("apptainer", pytorch_update=True)
    latest, files = hubs.images(deployed), sif_files(deployed)
    deployed.run("prune")
    assert (sif_files(deployed), V1 in files) == (files, True)

    (deployed.hub / "modulefiles/pytorch" / FIRST).unlink()
    deployed.run("prune")
    assert sif_files(deployed) == [digest for digest in files if digest != V1]
    assert not (deployed.hub / "releases" / FIRST).exists()
    assert (hubs.images(deployed), hubs.images(deployed, SECOND)) == (latest, dict.fromkeys(NODES, V2))
