"""An image moves only for a reason that the run can name, whatever the versions are called."""

import shutil

import pytest

from flow import world
from flow.harness import CPU_IMAGE, GPU_IMAGE, REGISTRY_HOST, V1, V2, V3, Site

NODES = ("n1", "n2", "n3")
G1 = world.image_digest(GPU_IMAGE, 1)
SHORT = CPU_IMAGE.removeprefix("docker.io/")


def name_versions(site, default, *others):
    site.group_vars["all"] = {"pytorch_versions": {name: {} for name in (default, *others) if name}, "pytorch_default_version": default}


def wipe(site, *hosts):
    """Reboot nodes that have no disk."""
    with site.world() as cluster:
        for host in hosts:
            cluster.machines[host] = world.Machine(cluster.machines[host].hardware)


def everywhere(digest):
    return dict.fromkeys(NODES, digest)


def changes(run):
    return {host: (row.get("CHANGE"), row.get("REASON")) for host, row in run.table.items()}


def test_renaming_an_updated_default_moves_nothing_and_a_rollback_still_works(deployed):
    name_versions(deployed, "prod")
    deployed.run("pytorch")
    deployed.publish(CPU_IMAGE, 2)
    assert changes(deployed.run("pytorch", pytorch_update="prod"))["n1"] == (f"switched from {SHORT} {V1[7:19]}", "update")
    name_versions(deployed, "stable")
    deployed.change("n2", busy=True)
    run = deployed.run("pytorch")
    assert (deployed.running(), run.calls("image_pull")) == (everywhere(V2), [])
    assert changes(run) == everywhere(("same image as prod", None))
    assert [deployed.machine(host).default_version for host in NODES] == ["stable"] * 3
    assert changes(deployed.run("rollback"))["n1"] == (f"switched from {SHORT} {V2[7:19]}", "rollback")
    deployed.run("pytorch")
    assert deployed.running() == everywhere(V1)


def test_naming_the_image_with_a_limit_upgrades_no_other_kind_of_node(tmp_path):
    site = Site(tmp_path, c1="cpu", g1="nvidia")
    site.run("pytorch")
    site.publish(GPU_IMAGE, 2)
    name_versions(site, "prod")
    site.run("pytorch", "--limit=c1")
    assert (site.run("pytorch").calls("image_info"), site.running()) == ([], {"c1": V1, "g1": G1})


def test_a_held_node_that_loses_everything_gets_its_image_back_from_any_checkout_and_under_any_name(upgraded, tmp_path):
    upgraded.run("rollback", "--limit=n3")
    wipe(upgraded, "n3")
    colleague = upgraded.checkout(tmp_path / "colleague")
    name_versions(colleague, "prod")
    run = colleague.run("pytorch")
    assert (upgraded.running(), run.codes("n3")) == ({"n1": V2, "n2": V2, "n3": V1}, ["node_held"])
    assert f"held back from {CPU_IMAGE} {V2[7:19]}, on {V1[7:19]}" in run.text
    name_versions(colleague, "stable")
    colleague.run("pytorch")
    assert upgraded.running()["n3"] == V1
    assert changes(colleague.run("pytorch", pytorch_update="held"))["n3"][1] == "hold ended"
    assert upgraded.running() == everywhere(V2)


def test_a_rollback_pulls_what_redeployed_nodes_lack(upgraded):
    wipe(upgraded, *NODES)
    upgraded.run("pytorch")
    assert upgraded.run("rollback", "--check").table["n1"]["DIGEST"] == V1
    assert (upgraded.run("rollback").hosts("image_pull"), upgraded.running()) == (list(NODES), everywhere(V1))
    assert (upgraded.run("pytorch").calls("image_activate"), upgraded.pinned()) == ([], {CPU_IMAGE: V1})


def test_a_rollback_takes_back_a_staged_update(deployed):
    deployed.publish(CPU_IMAGE, 2)
    deployed.run("pytorch", "--skip-tags=pytorch_activate", pytorch_update=True)
    deployed.run("rollback")
    deployed.run("pytorch")
    assert (deployed.running(), deployed.pinned()) == (everywhere(V1), {CPU_IMAGE: V1})


def test_a_rollback_returns_the_lock_file_while_the_only_updated_node_is_down(deployed):
    deployed.publish(CPU_IMAGE, 2)
    deployed.run("pytorch", "--limit=n1", pytorch_update=True)
    deployed.change("n1", unreachable=True)
    assert deployed.run("rollback", succeeds=False).codes("n1") == ["unreachable"]
    deployed.change("n1", unreachable=False)
    assert changes(deployed.run("pytorch"))["n1"][1] == "moved pin"
    assert (deployed.running(), deployed.pinned()) == (everywhere(V1), {CPU_IMAGE: V1})


@pytest.mark.parametrize("options", [(), ("--limit=n1",)])
def test_a_rollback_with_nothing_to_return_to_fails(deployed, options):
    run = deployed.run("rollback", *options, succeeds=False)
    assert ("ERROR no_previous" in run.output, run.calls("image_activate")) == (True, [])


def lose_record_and_lock_file(site):
    shutil.rmtree(site.state_dir)
    shutil.rmtree(site.folder / "disks" / REGISTRY_HOST)


def test_adopting_from_a_held_node_alone_pins_the_image_from_which_it_is_held(upgraded):
    upgraded.run("rollback", "--limit=n3")
    lose_record_and_lock_file(upgraded)
    upgraded.run("adopt", "--limit=n3")
    run = upgraded.run("pytorch")
    assert (upgraded.running(), upgraded.pinned()) == ({"n1": V2, "n2": V2, "n3": V1}, {CPU_IMAGE: V2})
    assert [run.codes(host) for host in NODES] == [[], [], ["node_held"]]


def test_a_rename_that_had_reached_one_kind_of_node_goes_on_after_adopt(tmp_path):
    site = Site(tmp_path, c1="cpu", g1="nvidia")
    site.run("pytorch")
    site.publish(CPU_IMAGE, 2)
    name_versions(site, "prod")
    site.run("pytorch", "--limit=g1")
    lose_record_and_lock_file(site)
    site.run("adopt")
    assert (site.run("pytorch").calls("image_info"), site.running()) == ([], {"c1": V1, "g1": G1})


def test_a_node_keeps_its_image_if_no_update_or_rollback_has_led_to_the_pin(upgraded):
    upgraded.publish(CPU_IMAGE, 3)
    upgraded.groups["pytorch_nodes"].append("n4")
    with upgraded.world() as cluster:
        cluster.machines["n4"] = world.Machine(cluster.machines["n1"].hardware)
    lose_record_and_lock_file(upgraded)
    upgraded.run("pytorch", "--limit=n1,n4", pytorch_update=True)  # which makes a new lock file, and knows nothing of n2 and n3
    run = upgraded.run("pytorch")
    assert (upgraded.running(), run.codes("n2")) == ({"n1": V3, "n2": V2, "n3": V2, "n4": V3}, ["unexplained_change", "node_held"])
    assert upgraded.run("pytorch").codes("n2") == ["node_held"]
    upgraded.run("pytorch", pytorch_update="held")
    assert set(upgraded.running().values()) == {V3}


@pytest.fixture(scope="module")
def first_trial(first_deployment, tmp_path_factory):
    """The default is at the first digest, and the version next at the second."""
    site = first_deployment.site.copy(tmp_path_factory.mktemp("trial") / "site")
    site.publish(CPU_IMAGE, 2)
    name_versions(site, "", "next")
    site.run("pytorch", pytorch_update="next")
    return site


@pytest.fixture
def trial(first_trial, tmp_path):
    return first_trial.copy(tmp_path / "site")


def test_a_change_of_default_has_a_canary_a_previous_deployment_and_a_reason(trial):
    name_versions(trial, "next")
    trial.change("n1", broken_in=[V2])
    run = trial.run("pytorch", succeeds=False)
    assert (run.hosts("image_verify"), run.codes("n2"), trial.running()) == (["n1"], ["rollout_held"], everywhere(V1))
    trial.change("n1", broken_in=[])
    assert changes(trial.run("pytorch")) == everywhere((f"switched from {SHORT} {V1[7:19]}", "new default"))
    run = trial.run("rollback", pytorch_rollback_versions="default")
    assert (trial.running(), trial.machine("n1").offered, run.codes("n1")) == (everywhere(V1), {"next": V2}, ["drift"])


def test_an_update_without_a_lock_file_keeps_the_pins_that_it_does_not_touch(trial):
    trial.publish(CPU_IMAGE, 3)
    shutil.rmtree(trial.state_dir)
    assert "from the copy in the cluster's record" in trial.run("pytorch", "--limit=n1", pytorch_update="next").text
    run = trial.run("pytorch")
    assert (trial.running(), trial.machine("n3").offered, run.codes("n3")) == (everywhere(V1), {"next": V3}, [])


def test_a_node_that_goes_back_to_its_former_default_alone_is_held_on_it(trial):
    name_versions(trial, "next")
    trial.run("pytorch")
    trial.run("rollback", "--limit=n3", pytorch_rollback_versions="default")
    for _second_time in range(2):
        assert (trial.run("pytorch").codes("n3"), trial.running()) == (["node_held"], {"n1": V2, "n2": V2, "n3": V1})
        wipe(trial, "n3")
    name_versions(trial, "stable")
    for _second_time in range(2):
        assert "held back from the default stable" in trial.run("pytorch").text
        assert trial.running() == {"n1": V2, "n2": V2, "n3": V1}
    trial.run("pytorch", pytorch_update="held")
    assert trial.running() == everywhere(V2)


def test_giving_two_defaults_one_name_moves_neither(trial):
    trial.host_vars["n3"] = {"pytorch_default_version": "next"}
    trial.run("pytorch")
    trial.host_vars = {}
    name_versions(trial, "all")
    assert (trial.run("pytorch").codes("n3"), trial.running()) == (["unexplained_change", "node_held"], {"n1": V1, "n2": V1, "n3": V2})


def test_a_version_that_is_narrowed_to_another_vendor_is_retired_on_its_old_nodes(trial):
    trial.group_vars["all"]["pytorch_versions"] = {"next": {"images": {"nvidia": GPU_IMAGE}}}
    assert trial.run("verify").codes("n1") == ["drift"]
    assert "Retired next, which warns its users until prune.yml removes it: n1, n2, n3" in trial.run("pytorch").text
    assert (trial.run("verify").codes("n1"), trial.machine("n1").offered) == ([], {"next": V2})
    trial.run("prune")
    assert (trial.machine("n1").offered, trial.machine("n1").pulled) == ({}, {V1})
