"""The role inside other people's plays: conditions, strategies, tags, batches and their own inventories."""

import pytest

from flow.harness import CPU_IMAGE, REGISTRY_HOST, V1, V2, Site, play, show, use_role

NODES = ("n1", "n2", "n3")
ROLE = "torchyard.cluster.pytorch"
STEPS = ("image_mirror", "image_pull", "image_verify", "image_activate")


def play_with(how, condition):
    if how == "roles":
        return play(roles=[{"role": ROLE, "when": condition}])
    return play(tasks=[use_role(how=how, when=condition)])


@pytest.mark.parametrize(("how", "skipped"), [("roles", "n1"), ("import_role", "n1"), ("include_role", "n1"), ("roles", "n2")])
def test_a_condition_skips_one_host_and_the_others_deploy(site, how, skipped):
    run = site.run([play_with(how, f"inventory_hostname != '{skipped}'")])
    others = [host for host in NODES if host != skipped]
    assert site.running() == dict.fromkeys(others, V1)
    assert run.statuses == dict.fromkeys(others, "pass")
    assert not run.modules(skipped)


@pytest.mark.parametrize("how", ["import_role", "include_role"])
def test_a_second_use_reports_only_what_ran(site, how):
    history = "lookup('ansible.builtin.file', inventory_dir ~ '/.torchyard/nodes/n1.json') | from_json"
    tasks = [
        use_role(how=how),
        show("between", history),
        {"ansible.builtin.pause": {"seconds": 1}},  # checked_at counts whole seconds
        use_role(how=how, when="inventory_hostname != 'n1'"),
    ]
    run = site.run([play(tasks=tasks)])
    assert list(run.table) == ["n2", "n3"]
    assert [run.modules(host).count("image_verify") for host in NODES] == [1, 2, 2]
    assert site.history("n1") == run.shown("between")["n1"]
    assert run.report["nodes"]["n1"]["checked_at"] < run.report["nodes"]["n2"]["checked_at"]


@pytest.mark.parametrize("playbook", ["pytorch", "verify", "survey", "rollback", "prune", "uninstall"])
def test_shipped_playbooks_do_not_depend_on_the_default_strategy(upgraded, playbook):
    upgraded.env["ANSIBLE_STRATEGY"] = "free"
    assert upgraded.run(playbook).hosts("node_info") == list(NODES)


def test_the_role_says_that_it_needs_the_linear_strategy(site):
    run = site.run([play(strategy="free", roles=[ROLE])], succeeds=False)
    assert "linear" in run.output
    assert not site.running()


def test_starting_in_the_middle_of_the_role_points_at_the_tags(site):
    run = site.run("pytorch", "--start-at-task=Deploy and verify", succeeds=False)
    assert "--start-at-task" in run.output
    assert "tag" in run.output
    assert not run.executions


@pytest.mark.parametrize("last", range(4), ids=STEPS)
def test_a_tag_runs_its_step_and_those_before_it(site, last):
    run = site.run("pytorch", f"--tags={STEPS[last].replace('image', 'pytorch')}")
    assert [step for step in STEPS if run.calls(step)] == list(STEPS[: last + 1])
    assert site.mirrored() == {V1}
    assert bool(site.running()) == (STEPS[last] == "image_activate")


def test_an_unrelated_tag_runs_nothing_of_ours(site):
    run = site.run([play(roles=[ROLE], tasks=[show("own", "1", tags=["own"])])], "--tags=own")
    assert (run.executions, run.written) == ([], [])
    assert [name for name, _output in run.tasks if "Validating arguments" not in name] == ["ansible.builtin.debug"]


def test_a_sites_own_tag_on_the_role_runs_all_of_it(site):
    site.run([play(roles=[{"role": ROLE, "tags": ["ai"]}])], "--tags=ai")
    assert site.running() == dict.fromkeys(NODES, V1)


def test_an_image_is_staged_without_switching_and_a_later_run_switches(deployed):
    deployed.publish(CPU_IMAGE, 2)
    run = deployed.run("pytorch", "--skip-tags=pytorch_activate", pytorch_update=True)
    probed = {each.host: each.arguments["deployment"]["image"]["digest"] for each in run.calls("image_verify")}
    assert probed == dict.fromkeys(NODES, V2)
    assert deployed.pinned() == {CPU_IMAGE: V2}
    assert deployed.running() == dict.fromkeys(NODES, V1)
    assert {node["active_digest"] for node in run.report["nodes"].values()} == {V1}

    run = deployed.run("pytorch")
    assert deployed.running() == dict.fromkeys(NODES, V2)
    assert not run.calls("image_pull")


def test_a_tag_that_is_asked_for_and_another_that_is_skipped_combine(site):
    run = site.run("pytorch", "--tags=pytorch_activate", "--skip-tags=pytorch_verify")
    assert (run.calls("image_verify"), site.running()) == ([], dict.fromkeys(NODES, V1))


@pytest.mark.parametrize("ansible", ["usual", "newest"])
def test_a_step_that_the_first_batch_does_not_need_reaches_every_host_of_the_next(tmp_path, ansible):
    """ansible-core 2.22 keeps the run_once of a static task from one batch for the next."""
    site = Site(tmp_path, **dict.fromkeys((*NODES, "n4"), "cpu"))
    site.run("pytorch", "--limit=n1,n2")
    site.ansible = ansible
    site.run([play(serial=2, tasks=[use_role()])])
    assert site.running() == dict.fromkeys((*NODES, "n4"), V1)


def test_after_the_last_batch_the_report_has_every_node(site):
    site.change("n3", broken_in=[V1])
    run = site.run([play(serial=1, roles=[ROLE])], succeeds=False)
    assert run.statuses == {"n1": "pass", "n2": "pass", "n3": "fail"}
    assert (site.folder / "pytorch-report/failed-hosts.txt").read_text() == "n3\n"
    assert len(run.calls("image_info")) == 1
    assert sorted(path.name for path in run.written if path.parent.name == "nodes") == ["n1.json", "n2.json", "n3.json"]


def test_the_registry_role_takes_the_address_of_the_host_that_it_runs_on(site):
    site.host_vars["n2"] = {"ansible_host": "n2.cluster.test"}
    run = site.run([play("n2:n3", roles=["torchyard.cluster.pytorch_registry"])])
    addresses = {each.host: each.arguments["address"] for each in run.calls("registry")}
    assert addresses == {"n2": "n2.cluster.test", "n3": "n3"}


def test_an_inventory_with_groups_must_say_which_hosts_are_nodes(site):
    site.groups = {"compute": ["n1"], "databases": ["n2"], "pytorch_registry_server": [REGISTRY_HOST]}
    run = site.run("pytorch", succeeds=False)
    assert (run.executions, "\n[pytorch_nodes:children]\ncompute\ndatabases\n" in run.output) == ([], True)
    site.groups = {"ungrouped": ["n1", "n2"]}
    assert site.run("pytorch", pytorch_registry_address="head.test").statuses == {"n1": "pass", "n2": "pass"}


def test_an_empty_registry_setting_given_as_text_means_our_own_registry(site):
    run = site.run("pytorch", "-e", "pytorch_registry={}")
    assert run.hosts("registry") == run.hosts("image_mirror") == [REGISTRY_HOST]
    assert all(each.become for each in run.calls("registry"))


def test_a_run_wide_setting_for_some_nodes_only_is_refused(deployed):
    deployed.publish(CPU_IMAGE, 2)
    deployed.groups["eager"] = ["n2", "n3"]
    deployed.group_vars["eager"] = {"pytorch_update": True}
    run = deployed.run("pytorch", succeeds=False)
    assert run.codes("n2") == run.codes("n3") == ["bad_setting"]
    assert "pytorch_update" in run.report["nodes"]["n2"]["problems"][0]["message"]
    assert deployed.running() == dict.fromkeys(NODES, V1)
