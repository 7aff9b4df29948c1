"""What the fleet adds to a node's own probe: comparison with peers, and the all-reduce across nodes."""

from flow.harness import CPU_IMAGE, V1, Site


def test_only_the_slow_node_is_measured_again(deployed):
    deployed.change("n2", speed=0.6)
    run = deployed.run("verify")
    assert [run.modules(host).count("image_verify") for host in ("n1", "n2", "n3")] == [1, 2, 1]
    assert run.calls("image_verify")[-1].arguments["devices"] == ["cpu"]
    assert [each.arguments["load_neighbours"] for each in run.calls("image_verify") if each.host == "n2"] == [False, True]
    assert run.statuses == {"n1": "pass", "n2": "warn", "n3": "pass"}
    assert run.codes("n2") == ["slow_against_peers"]
    assert {each.host for each in run.executions} == {"n1", "n2", "n3"}


def test_a_slow_link_within_a_node_is_measured_again_and_stays_open_until_a_run_at_full(tmp_path):
    site = Site(tmp_path, **dict.fromkeys(("g1", "g2", "g3"), "nvidia"))
    site.change("g2", link_gbps=3.0)
    run = site.run("pytorch", pytorch_verify_level="full")
    assert [run.modules(host).count("image_verify") for host in run.statuses] == [1, 2, 1]
    assert [run.codes(host) for host in run.statuses] == [[], ["slow_link"], []]
    slow = run.report["nodes"]["g2"]
    assert (slow["links"]["slow"], slow["findings"][0]["tests"]) == ([[0, 1], [1, 0]], ["full", "run"])

    site.change("g2", link_gbps=12.5)
    assert site.run("verify").codes("g2") == ["slow_link"]
    assert site.run("verify", pytorch_verify_level="full").codes("g2") == []

    for host in run.statuses:
        site.change(host, link_gbps=3.0)
    run = site.run("verify", pytorch_verify_level="full")
    assert ["its own earlier rate" in node["problems"][0]["message"] for node in run.report["nodes"].values()] == [True] * 3


def test_a_limited_run_compares_with_the_last_word_on_the_others(deployed):
    deployed.change("n2", speed=0.6)
    run = deployed.run("verify", "--limit=n2", succeeds=False, pytorch_slow_is_error=True)
    assert run.statuses == {"n1": "pass", "n2": "fail", "n3": "pass"}
    assert run.codes("n2") == ["slow_against_peers"]
    assert list(run.table) == ["n2"]


def test_verify_warns_of_a_node_that_missed_the_upgrade(deployed):
    deployed.publish(CPU_IMAGE, 2)
    deployed.run("pytorch", "--limit=n1,n2", pytorch_update=True)
    run = deployed.run("verify")
    assert [run.codes(host) for host in ("n1", "n2", "n3")] == [[], [], ["drift"]]


def test_working_nodes_with_the_same_image_form_a_group(tmp_path):
    site = Site(tmp_path, bad="cpu", c1="cpu", g1="nvidia", c2="cpu", g2="nvidia", lone="cpu")
    site.change("bad", broken_in=[V1])
    site.publish("docker.io/site/own:1", 1)
    site.host_vars["lone"] = {"pytorch_images": {"cpu": "site/own:1"}}
    site.host_vars["g1"] = {"pytorch_network_address": "g1-ib"}
    run = site.run("pytorch", succeeds=False, pytorch_verify_network=True)

    calls = run.calls("_allreduce")
    places = {each.host: tuple(each.arguments["place"][key] for key in ("master", "node_rank", "nodes")) for each in calls}
    assert places == {"c1": ("c1", 0, 2), "c2": ("c1", 1, 2), "g1": ("g1-ib", 0, 2), "g2": ("g1-ib", 1, 2)}
    assert [bool(each.arguments["wait"]) for each in calls] == [False] * 4 + [True] * 4  # All start before any waits.
    assert len({(each.host, each.arguments["job"]) for each in calls}) == 4
    assert run.report["nodes"]["g2"]["network_allreduce"] == {
        "nodes": 2,
        "ranks": 4,
        "library": "gloo",
        "bus_gbps": 12.5,
    }
    assert run.codes("lone") == ["allreduce_untested"]


def test_the_all_reduce_can_be_asked_for_a_group_that_lacks_the_first_host(deployed):
    deployed.groups["fabric"] = ["n2", "n3"]
    deployed.group_vars["fabric"] = {"pytorch_verify_network": True}
    run = deployed.run("verify")
    assert run.hosts("_allreduce") == ["n2", "n3"]
    assert [bool(node["network_allreduce"]) for node in run.report["nodes"].values()] == [False, True, True]
    assert set(run.statuses.values()) == {"pass"}


def test_pairs_name_the_node_with_the_slow_link_and_history_a_fleet_that_is_slow_all_over(tmp_path):
    site = Site(tmp_path, **dict.fromkeys(("n1", "n2", "n3", "n4"), "cpu"))
    site.change("n3", link_gbps=3.0)
    run = site.run("pytorch", pytorch_verify_network=True)
    assert [run.codes(host) for host in run.statuses] == [[], [], ["slow_link"], []]
    assert [node["network_allreduce"]["pair_gbps"] for node in run.report["nodes"].values()] == [12.5, 12.5, 3.0, 12.5]
    assert run.modules("n1").count("_allreduce") == 2 * 3  # It starts and waits: with all, and in two rounds.

    for host in run.statuses:
        site.change(host, link_gbps=3.0)
    run = site.run("verify", pytorch_verify_network=True)
    assert [run.codes(host) for host in run.statuses] == [["slow_against_history"]] * 2 + [[], ["slow_against_history"]]
    assert [len(node["devices"][0]["trend"]) for node in run.report["nodes"].values()] == [2] * 4
