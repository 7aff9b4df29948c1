"""Canaries, rollback, prune and uninstall."""

import pytest

from flow.harness import CPU_IMAGE, V1, V2, V3, play, use_role

NODES = ("n1", "n2", "n3")


def steps(run):
    """The pulls, probes and switches of a run, in order."""
    wanted = ("image_pull", "image_verify", "image_activate")
    return [(each.module, each.host) for each in run.executions if each.module in wanted]


def test_a_canary_goes_first_and_nobody_switches_until_all_are_verified(first_upgrade):
    site, run = first_upgrade.site, first_upgrade.run
    assert steps(run)[:2] == [("image_pull", "n1"), ("image_verify", "n1")]
    later = ["image_pull"] * 2 + ["image_verify"] * 2 + ["image_activate"] * 3
    assert [module for module, _host in steps(run)[2:]] == later
    assert all(each.arguments["compare_with"].endswith(V1) for each in run.calls("image_verify"))
    assert (site.running(), site.pinned()) == (dict.fromkeys(NODES, V2), {CPU_IMAGE: V2})


def test_the_table_says_from_which_image_a_node_changed(first_upgrade):
    for row in first_upgrade.run.table.values():
        assert (row["DIGEST"], row["CHANGE"]) == (V2[7:19], f"switched from {CPU_IMAGE.removeprefix('docker.io/')} {V1[7:19]}")


def test_check_mode_says_from_which_image_a_node_would_change(deployed):
    deployed.publish(CPU_IMAGE, 2)
    run = deployed.run("pytorch", "--check", "--diff", pytorch_update=True)
    assert list(run.table) == list(NODES)
    for row in run.table.values():
        assert (row["DIGEST"], row["PLAN"]) == (V2, f"change from {CPU_IMAGE.removeprefix('docker.io/')} {V1[7:19]}")
    assert f"-{CPU_IMAGE} linux/amd64 {V1}\n+{CPU_IMAGE} linux/amd64 {V2}" in run.output
    assert all(each.check for each in run.executions)
    assert (run.written, deployed.pinned()) == ([], {CPU_IMAGE: V1})


def test_a_failed_canary_prints_as_failed_and_holds_its_kind(deployed):
    deployed.publish(CPU_IMAGE, 2)
    deployed.host_vars["n2"] = {"pytorch_canary": True}
    deployed.change("n2", broken_in=[V2])
    run = deployed.run("pytorch", succeeds=False, by_ansible=True, pytorch_update=True)
    assert steps(run) == [("image_pull", "n2"), ("image_verify", "n2")]
    assert run.printed_failure("n2", "the product is wrong")
    assert [run.codes(host) for host in NODES] == [["rollout_held"], ["wrong_result"], ["rollout_held"]]
    assert (deployed.running(), deployed.pinned()) == (dict.fromkeys(NODES, V1), {CPU_IMAGE: V1})


def test_an_idle_node_is_the_canary_and_nodes_that_did_not_prove_the_image_keep_the_old(deployed):
    deployed.publish(CPU_IMAGE, 2)
    deployed.change("n1", busy=True)
    deployed.change("n3", broken_in=[V2])
    run = deployed.run("pytorch", succeeds=False, pytorch_update=True)
    assert steps(run)[:2] == [("image_pull", "n2"), ("image_verify", "n2")]
    assert run.statuses == {"n1": "fail", "n2": "pass", "n3": "fail"}
    assert (deployed.running(), deployed.pinned()) == ({"n1": V1, "n2": V2, "n3": V1}, {CPU_IMAGE: V2})


def test_a_rollback_needs_no_registry_and_a_second_one_changes_nothing(upgraded):
    run = upgraded.run("rollback")
    assert (upgraded.running(), upgraded.pinned()) == (dict.fromkeys(NODES, V1), {CPU_IMAGE: V1})
    assert set(run.modules("mirror")) == {"_cluster_lock"}
    assert run.modules("n1") == ["node_info", "image_activate", "image_verify"]
    assert V2[7:19] in run.table["n1"]["CHANGE"]

    run = upgraded.run("rollback")
    assert not run.calls("image_activate")
    assert (upgraded.running(), upgraded.pinned()) == (dict.fromkeys(NODES, V1), {CPU_IMAGE: V1})


def test_a_rollback_in_check_mode_changes_nothing(upgraded):
    run = upgraded.run("rollback", "--check")
    assert V1[7:19] in run.table["n1"]["DIGEST"]
    assert V2[7:19] in run.table["n1"]["PLAN"]
    assert all(each.check for each in run.executions)
    assert upgraded.pinned() == {CPU_IMAGE: V2}


def test_prune_keeps_in_the_registry_what_an_absent_node_still_holds(upgraded):
    upgraded.publish(CPU_IMAGE, 3)
    upgraded.run("pytorch", "--limit=n1,n2", pytorch_update=True)
    upgraded.run("prune", "--limit=n1,n2")
    assert [upgraded.machine(host).pulled for host in NODES] == [{V2, V3}, {V2, V3}, {V1, V2}]
    assert upgraded.mirrored() == {V1, V2, V3}

    upgraded.run("pytorch", "--limit=n3")
    upgraded.run("prune")
    assert upgraded.mirrored() == upgraded.machine("n3").pulled == {V2, V3}


def test_prune_leaves_the_registry_alone_while_a_node_is_unknown(deployed):
    (deployed.state_dir / "nodes/n3.json").unlink()
    run = deployed.run("prune", "--limit=n1")
    assert not run.calls("_registry_cleanup")
    assert "registry_kept" in run.output


def test_uninstall_in_batches_removes_the_registry_with_the_last_node(deployed):
    run = deployed.run([play(serial=1, tasks=[use_role(tasks_from="uninstall")])])
    order = [each.host for each in run.executions if each.module in ("_node_cleanup", "_registry_cleanup")]
    assert order == [*NODES, "mirror"]
    assert (deployed.running(), deployed.mirrored()) == ({}, None)


def test_uninstall_in_two_runs_removes_the_registry_in_the_second(deployed):
    run = deployed.run("uninstall", "--limit=n1,n2")
    assert (deployed.running(), deployed.mirrored()) == ({"n3": V1}, {V1})
    assert "n3 may still use it" in run.output
    deployed.run("uninstall", "--limit=n3")
    assert (deployed.running(), deployed.mirrored()) == ({}, None)


def test_uninstall_over_only_the_hosts_that_were_deployed_removes_the_registry(site):
    site.run([play("n1:n2", tasks=[use_role(), use_role(tasks_from="uninstall")])])
    assert not site.machine("n1").images
    assert (site.running(), site.mirrored()) == ({}, None)


@pytest.mark.parametrize("fault", [{"unreachable": True}, {"fails": {"_node_cleanup": ["step_failed", "In use"]}}])
def test_the_registry_stays_for_a_node_that_could_not_be_cleared(deployed, fault):
    deployed.change("n2", **fault)
    deployed.run("uninstall", succeeds=False)
    assert (deployed.running(), deployed.mirrored()) == ({"n2": V1}, {V1})


def test_uninstall_in_check_mode_foresees_the_registrys_removal(deployed):
    run = deployed.run("uninstall", "--check")
    assert [each.arguments["uninstall"] for each in run.calls("_registry_cleanup")] == [True]
    assert "Would remove from (registry): torchyard-registry" in run.text
    assert all(each.check for each in run.executions)
    assert all(deployed.history(host) for host in NODES)


@pytest.mark.parametrize("version", ["oldest", "newest"])
def test_a_tag_takes_an_upgrade_through_its_canary_on_each_supported_ansible(deployed, version):
    deployed.ansible = version
    deployed.publish(CPU_IMAGE, 2)
    run = deployed.run("pytorch", "--tags=pytorch_verify", pytorch_update=True)
    assert steps(run)[:2] == [("image_pull", "n1"), ("image_verify", "n1")]
    assert sorted(steps(run)) == [(module, host) for module in ("image_pull", "image_verify") for host in NODES]
    assert (deployed.running(), deployed.pinned()) == (dict.fromkeys(NODES, V1), {CPU_IMAGE: V2})
