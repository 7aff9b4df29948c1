"""python_env.yml: one locked environment for each build of PyTorch, and a module once the nodes have passed in it."""

import shutil

import pytest

from flow import hubs
from flow.hubs import BUILDER

NODES = ("n1", "n2")
FIRST, SECOND = "2.13.0-conda-1", "2.13.0-conda-2"
OLD, NEW = dict.fromkeys(NODES, "1-0"), dict.fromkeys(NODES, "2-0")  # of numpy


@pytest.fixture
def site(tmp_path):
    return hubs.site_with_a_hub(tmp_path / "site", **dict.fromkeys(NODES, "cpu"))


@pytest.fixture
def deployed(site):
    """The nodes have an environment, and the channel has a newer numpy."""
    site.run("python_env")
    site.publish_package("numpy", 2)
    return site


def locks(site):
    return hubs.files_in(site.state_dir / "environments")


def test_the_builder_makes_one_environment_for_each_build_and_no_registry_is_set_up(tmp_path):
    site = hubs.site_with_a_hub(tmp_path, n1="cpu", n2="cpu", gpu1="nvidia", gpu2="nvidia")
    run = site.run("python_env")
    wanted = {"n1": "2.13.0-cpu", "n2": "2.13.0-cpu", "gpu1": "2.13.0-cuda", "gpu2": "2.13.0-cuda"}
    assert (run.statuses, run.hosts("image_verify")) == (dict.fromkeys(wanted, "pass"), sorted(wanted))
    assert (hubs.builds(site), len(locks(site)), site.mirrored()) == ({BUILDER: 2}, 2, None)
    assert hubs.versions_of("pytorch", site) == wanted
    assert hubs.modules(site) == [FIRST, "conda"]
    assert f"Module pytorch/{FIRST} is in {site.hub}/modulefiles" in run.text


def test_a_second_run_changes_nothing_although_the_channel_has_moved(deployed):
    before = hubs.files_in(deployed.hub), locks(deployed)
    run = deployed.run("python_env")
    assert [run.recap(host)["changed"] for host in NODES] == [0, 0]
    assert (hubs.files_in(deployed.hub), locks(deployed)) == before
    assert (run.statuses, hubs.builds(deployed)) == (dict.fromkeys(NODES, "pass"), {BUILDER: 1})


def test_check_mode_shows_the_build_and_writes_nothing(site):
    run = site.run("python_env", "--check")
    assert [(row["IMAGE"], row["PLAN"]) for row in run.rows] == [("conda/pytorch:2.13.0-cpu", "deploy")] * 2
    assert (site.hub.exists(), site.state_dir.exists()) == (False, False)


def test_a_failed_build_is_blamed_on_the_builder_and_leaves_users_the_old_release(deployed):
    deployed.change(BUILDER, build_error="error: the post-link script gave up")
    before = hubs.files_in(deployed.hub / "envs"), locks(deployed)
    run = deployed.run("python_env", succeeds=False, pytorch_update=True)
    assert [run.codes(host) for host in NODES] == [["build_failed"]] * 2
    assert (f"On the builder {BUILDER}" in run.text, "post-link script gave up" in run.text) == (True, True)
    assert (hubs.files_in(deployed.hub / "envs"), locks(deployed)) == before
    assert (hubs.modules(deployed), hubs.versions_of("numpy", deployed)) == ([FIRST, "conda"], OLD)


def test_an_update_reaches_only_the_nodes_that_pass_in_it_and_is_locked_only_then(deployed):
    before = locks(deployed)
    for host in NODES:
        deployed.change(host, crashes=True)
    deployed.run("python_env", succeeds=False, pytorch_update=True)
    assert (hubs.modules(deployed), hubs.versions_of("numpy", deployed), locks(deployed)) == ([FIRST, "conda"], OLD, before)

    deployed.change("n1", crashes=False)
    run = deployed.run("python_env", succeeds=False, pytorch_update=True)
    assert run.statuses == {"n1": "pass", "n2": "fail"}
    assert hubs.versions_of("numpy", deployed) == {"n1": "2-0", "n2": "1-0"}
    assert locks(deployed) != before


def test_an_update_adds_a_release_and_the_old_lock_leads_back_without_a_build(deployed):
    before = locks(deployed)
    deployed.run("python_env", pytorch_update=True)
    assert hubs.modules(deployed) == [FIRST, SECOND, "conda"]
    assert (hubs.versions_of("numpy", deployed), hubs.versions_of("numpy", deployed, FIRST)) == (NEW, OLD)

    for name, text in before.items():
        (deployed.state_dir / "environments" / name).write_bytes(text)
    deployed.run("python_env")
    assert (hubs.versions_of("numpy", deployed), hubs.builds(deployed)) == (OLD, {BUILDER: 2})


def test_a_rollback_takes_a_named_environment_back_with_its_lock(site):
    site.group_vars["all"].update(pytorch_versions={"team": {"env_tool": "conda"}}, pytorch_default_version="team")
    site.run("python_env")
    site.publish_package("numpy", 2)
    site.run("python_env", pytorch_update="team")
    assert hubs.versions_of("numpy", site, "team") == NEW

    site.run("rollback", pytorch_rollback_versions="team")
    assert hubs.versions_of("numpy", site, "team") == OLD
    site.run("python_env")
    assert hubs.versions_of("numpy", site, "team") == OLD


def test_a_lost_hub_comes_back_with_the_locked_packages_at_the_same_paths(deployed):
    paths = hubs.loaded(deployed)
    shutil.rmtree(deployed.hub)
    deployed.run("python_env")
    assert (hubs.loaded(deployed), hubs.versions_of("numpy", deployed)) == (paths, OLD)


def test_a_prune_removes_an_old_release_only_once_it_is_retired(deployed):
    old = hubs.loaded(deployed)["n1"]
    deployed.run("python_env", pytorch_update=True)
    deployed.run("prune")
    assert hubs.versions_of("numpy", deployed, FIRST) == OLD

    (deployed.hub / "modulefiles/pytorch" / FIRST).unlink()
    deployed.run("prune")
    assert (old.exists(), (deployed.hub / "releases" / FIRST).exists()) == (False, False)
    assert hubs.versions_of("numpy", deployed) == NEW
