"""A first deployment, a converged one, check mode, and the supported ways to run Ansible."""

import re

import pytest

from flow.harness import CPU_IMAGE, GPU_IMAGE, REGISTRY_HOST, V1, Site, mitogen, play, show, use_role
from flow.world import Registry, image_digest
from plugins.plugin_utils._planning.catalog import CATALOGS

NODES = ("n1", "n2", "n3")


def test_a_first_run_mirrors_pulls_verifies_and_switches(first_deployment):
    site, run = first_deployment.site, first_deployment.run
    assert run.statuses == dict.fromkeys(NODES, "pass")
    assert site.running() == dict.fromkeys(NODES, V1)
    assert (site.pinned(), site.mirrored()) == ({CPU_IMAGE: V1}, {V1})
    for host in NODES:
        assert run.modules(host) == ["node_info", "image_pull", "image_verify", "image_activate"]
    assert len(run.calls("image_info")) == 1
    assert run.hosts("image_info") == run.hosts("registry") == run.hosts("image_mirror") == [REGISTRY_HOST]
    assert all(each.become for each in run.executions)


def test_no_task_is_named_after_work_that_does_not_happen(first_deployment):
    names = [name for name, _output in first_deployment.run.tasks]
    assert names
    assert [name for name in names if re.search(r"apptainer|canar|\bhub\b", name, re.IGNORECASE)] == []


def test_a_converged_node_costs_two_executions_and_a_moved_tag_changes_nothing(deployed):
    deployed.publish(CPU_IMAGE, 2)
    run = deployed.run("pytorch")
    for host in NODES:
        assert run.modules(host) == ["node_info", "image_verify"]
        assert run.recap(host)["changed"] == 0
    assert not run.calls("image_info")
    assert deployed.running() == dict.fromkeys(NODES, V1)
    assert "CHANGE" not in run.table["n1"]


def test_a_converged_node_costs_the_controller_three_tasks(deployed):
    counts = deployed.run("pytorch", by_ansible=True).recap("n3")
    assert counts["ok"] + counts["skipped"] == 3


def test_check_mode_on_a_fresh_cluster_plans_and_writes_nothing(site):
    run = site.run("pytorch", "--check")
    assert all(each.check for each in run.executions)
    assert {host: row["PLAN"] for host, row in run.table.items()} == dict.fromkeys(NODES, "deploy")
    assert not run.calls("image_verify")
    assert not site.state_dir.exists()
    assert not (site.folder / "pytorch-report").exists()


@pytest.mark.parametrize("way", ["oldest", "newest", "mitogen"])
def test_a_mixed_cluster_with_failures_on_each_supported_ansible(tmp_path, way):
    site = Site(tmp_path, cpu="cpu", gpu="nvidia", full="cpu", down="cpu")
    if way == "mitogen":
        site.ansible = "usual"
        site.env.update(mitogen())
    else:
        site.ansible = way
    site.env["ANSIBLE_INJECT_FACT_VARS"] = "false"
    site.change("full", fails={"image_pull": ["disk_full", "No space left"]})
    site.change("down", unreachable=True)
    guarded = {"block": [use_role()], "rescue": [show("rescued", "pytorch_result.status")]}

    run = site.run([play(tasks=[guarded, show("after", "pytorch_result")])])
    assert run.statuses == {"cpu": "pass", "gpu": "pass", "full": "fail", "down": "unreachable"}
    assert site.running() == {"cpu": V1, "gpu": image_digest(GPU_IMAGE, 1)}
    assert run.shown("rescued") == {"full": "fail", "down": "unreachable"}
    assert run.shown("after") == run.report["nodes"]
    # Mitogen's strategy is itself deprecated, and 2.16 warns about its own task that validates a role's arguments.
    assert way != "newest" or "DEPRECATION" not in run.output


def test_a_shipped_playbook_runs_under_mitogen(site):
    site.ansible = "usual"
    site.env.update(mitogen())
    assert site.run("pytorch").statuses == dict.fromkeys(NODES, "pass")


def test_a_sites_own_registry_is_filled_from_the_controller_and_its_password_is_never_shown(site):
    with site.world() as cluster:
        cluster.site_registries["harbor.test/ai"] = Registry("harbor.test/ai", None)
    site.group_vars["all"] = {"pytorch_registry": {"address": "harbor.test/ai", "username": "u", "password": "hunter2"}}
    run = site.run("pytorch", "-vv")
    assert site.running() == dict.fromkeys(NODES, V1)
    assert (run.hosts("registry"), run.hosts("image_mirror")) == ([], ["localhost"])
    assert not any(each.become for each in run.executions if each.host == "localhost")

    logins = {each.arguments["registry"]["auth"] for each in run.calls("image_pull")}
    assert logins == {"dTpodW50ZXIy"}
    stored = [path.read_text() for path in run.written if path.exists()]
    assert not [text for text in (run.output, *stored) if "hunter2" in text or "dTpodW50ZXIy" in text]


def test_packages_are_installed_only_where_they_are_wanted_and_missing(deployed):
    for host in ("n1", "n2"):
        deployed.change(host, lacks_pigz=True)
    for host in ("n2", "n3"):
        deployed.host_vars[host] = {"pytorch_install_pigz": True}
    run = deployed.run("pytorch")
    assert run.hosts("_prepare_node") == ["n2"]
    assert run.statuses == dict.fromkeys(NODES, "pass")


def test_a_survey_only_looks(deployed):
    deployed.change("n2", engine_stopped=True)
    run = deployed.run("survey", pytorch_fail_on_error=False)
    assert [run.modules(host) for host in NODES] == [["node_info"]] * 3
    assert run.table["n1"]["ACTIVE IMAGE"] == CPU_IMAGE.removeprefix("docker.io/")
    assert "engine_stopped" in run.output
    assert (deployed.folder / "pytorch-report/request.json").exists()


def test_local_repo_fills_the_registry_without_a_node(site):
    names = [*CATALOGS["current"]["cpu"], *CATALOGS["current"]["nvidia"]]
    for name in names:
        site.publish(name, 1)
    run = site.run("local_repo", pytorch_mirror_vendors=["cpu", "nvidia"])
    assert site.mirrored() == set(site.pinned().values()) == {image_digest(name, 1) for name in names}
    assert {each.host for each in run.executions} == {REGISTRY_HOST}
