"""Several checkouts, inventories and controllers: no image changes unless somebody asked."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

from flow.harness import CPU_IMAGE, REGISTRY_HOST, V1, V2, V3
from flow.world import Registry

NODES = ("n1", "n2", "n3")
CHANGING = {"image_pull", "image_activate", "image_mirror", "_node_cleanup", "_registry_cleanup"}


def is_refused(run, code):
    return f"ERROR {code}" in run.output and not CHANGING & {each.module for each in run.executions}


def junit(site):
    return (site.folder / "pytorch-report/junit.xml").read_text()


def test_an_older_checkout_changes_nothing_until_it_has_caught_up(first_deployment, upgraded, tmp_path):
    older = upgraded.checkout(tmp_path / "older")
    older.fetch_lock(first_deployment.site)
    run = older.run("pytorch", succeeds=False)
    assert (is_refused(run, "lock_stale"), "git pull" in run.text, "adopt.yml" in run.text) == (True, True, True)
    assert is_refused(older.run("prune", succeeds=False), "lock_stale")
    older.run("adopt")
    assert (older.lock_file.read_text(), older.running()) == (upgraded.lock_file.read_text(), dict.fromkeys(NODES, V2))


def test_an_older_checkout_is_refused_on_nodes_that_the_update_has_not_reached(deployed, tmp_path):
    older = deployed.checkout(tmp_path / "older")
    deployed.publish(CPU_IMAGE, 2)
    deployed.run("pytorch", "--limit=n1", pytorch_update=True)
    deployed.publish(CPU_IMAGE, 3)
    assert is_refused(older.run("pytorch", "--limit=n2", succeeds=False, pytorch_update=True), "lock_stale")


def test_a_second_controller_is_refused_and_leaves_no_green_report(deployed, tmp_path):
    second = deployed.checkout(tmp_path / "second")
    shutil.copytree(deployed.folder / "pytorch-report", second.folder / "pytorch-report")
    second.env["FLOW_HOSTNAME"] = "another-controller"
    deployed.publish(CPU_IMAGE, 2)
    deployed.change("n1", stalls_at="image_pull")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(deployed.run, "pytorch", with_workers=True, pytorch_update=True)
        while V2 not in deployed.mirrored() and not first.done():
            time.sleep(0.1)
        deployed.publish(CPU_IMAGE, 3)
        try:
            run = second.run("pytorch", succeeds=False, pytorch_update=True)
        finally:
            deployed.change("n1", stalls_at=None)
        first.result()
    assert is_refused(run, "already_running")
    assert ("already_running" in junit(second), "pass" in run.statuses.values()) == (True, False)
    assert deployed.running() == dict.fromkeys(NODES, V2)


def test_a_killed_run_leaves_a_red_report_and_a_lock_that_runs_out(deployed):
    deployed.publish(CPU_IMAGE, 2)
    with deployed.world() as cluster:
        cluster.kill_in = 14
    deployed.env["FLOW_HOSTNAME"] = "job-1"
    deployed.run("pytorch", succeeds=False, with_workers=True, pytorch_update=True)
    assert "run_unfinished" in junit(deployed)

    deployed.env["FLOW_HOSTNAME"] = "job-2"
    assert "its lock runs out in" in deployed.run("pytorch", succeeds=False, pytorch_update=True).text
    for path in (deployed.state_dir / "running", next(deployed.folder.rglob("*.lease"))):
        os.utime(path, (time.time() - 200,) * 2)
    deployed.run("pytorch", pytorch_update=True)
    assert deployed.running() == dict.fromkeys(NODES, V2)


def test_a_rollback_of_one_node_touches_only_that_now_and_later(upgraded):
    upgraded.run("rollback", "--limit=n3")
    run = upgraded.run("pytorch")
    assert (upgraded.running(), upgraded.pinned()) == ({"n1": V2, "n2": V2, "n3": V1}, {CPU_IMAGE: V2})
    assert [run.codes(host) for host in NODES] == [[], [], ["node_held"]]
    assert [run.modules(host) for host in NODES] == [["node_info", "image_verify"]] * 3
    upgraded.run("pytorch", pytorch_update="held")
    assert upgraded.running() == dict.fromkeys(NODES, V2)


def test_two_inventories_in_one_folder_keep_their_own_state(deployed):
    staging = deployed.neighbour(deployed.folder, "staging.json", s1="cpu")
    staging.publish(CPU_IMAGE, 2)
    staging.run("pytorch", pytorch_update=True)
    deployed.run("pytorch")
    assert deployed.running() == {**dict.fromkeys(NODES, V1), "s1": V2}
    assert (deployed.state_dir / "inventories/staging.json/lock.json").exists()
    assert is_refused(staging.run("pytorch", succeeds=False, pytorch_state_dir=str(deployed.state_dir)), "lock_foreign")


def test_a_prune_names_its_own_images_and_leaves_another_clusters(deployed, tmp_path):
    other = deployed.neighbour(tmp_path / "other", o1="cpu")
    for version in (2, 3, 4):
        other.publish(CPU_IMAGE, version)
        other.run("pytorch", pytorch_update=True, pytorch_verify_level="none")
    named = other.run("prune", "--check").text.partition("Would remove from (registry):")[2]
    assert [digest in named for digest in (V1, V2, V3)] == [False, True, False]
    other.run("prune")
    assert [digest in other.mirrored() for digest in (V1, V2, V3)] == [True, False, True]


def test_a_node_of_another_cluster_is_left_alone(deployed, tmp_path):
    other = deployed.neighbour(tmp_path / "other", o1="cpu")
    other.publish(CPU_IMAGE, 2)
    other.run("pytorch")
    other.groups["pytorch_nodes"].append("n1")
    run = other.run("pytorch", succeeds=False)
    assert (run.codes("o1"), run.codes("n1"), run.modules("n1")) == ([], ["node_foreign"], ["node_info"])


def test_adopt_needs_only_the_nodes_and_the_registrys_images(upgraded):
    identity = json.loads(upgraded.lock_file.read_text())["cluster"]
    shutil.rmtree(upgraded.state_dir)
    shutil.rmtree(upgraded.folder / f"disks/{REGISTRY_HOST}")
    with upgraded.world() as cluster:
        cluster.upstream = {}
    upgraded.run("adopt", "--check")
    assert not upgraded.state_dir.exists()
    assert not upgraded.run("adopt").calls("image_pull")
    assert (upgraded.pinned(), json.loads(upgraded.lock_file.read_text())["cluster"]) == ({CPU_IMAGE: V2}, identity)
    assert upgraded.run("pytorch").modules("n1") == ["node_info", "image_verify"]
    upgraded.run("rollback")
    assert upgraded.running() == dict.fromkeys(NODES, V1)


def test_with_a_sites_registry_a_node_keeps_the_clusters_record(site):
    with site.world() as cluster:
        cluster.site_registries["harbor.test/ai"] = Registry("harbor.test/ai", None)
    site.group_vars["all"] = {"pytorch_registry": {"address": "harbor.test/ai"}}
    assert site.run("pytorch").hosts("_cluster_lock") == ["n1"]
    locked = site.lock_file.read_text()
    site.lock_file.write_text(f"<<<<<<< HEAD\n{locked}")
    site.run("adopt")
    assert (site.lock_file.read_text(), (site.state_dir / "lock.before-adopt.json").exists()) == (locked, True)
    assert site.run("pytorch").modules("n1") == ["node_info", "image_verify"]


def test_a_rollback_restores_the_flags_and_folders_that_the_node_had(deployed):
    before = deployed.machine("n1").deployments["active"]
    deployed.publish(CPU_IMAGE, 2)
    deployed.run("pytorch", pytorch_update=True, pytorch_binds=["/data"])
    deployed.group_vars["all"] = {"pytorch_engine_args": ["--bad-flag"], "pytorch_binds": ["/data"]}
    assert deployed.run("pytorch", succeeds=False).codes("n1") == ["settings_break_image"]
    run = deployed.run("rollback")
    assert deployed.machine("n1").deployments["active"] == before
    assert run.calls("image_verify")[0].arguments["deployment"] == before
