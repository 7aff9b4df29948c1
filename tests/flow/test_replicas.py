"""Replicas of the registry: who fills whom, who pulls from whom, and what a faulty one costs."""

import pytest

from flow.conftest import Outcome
from flow.harness import CPU_IMAGE, V1, V2, V3, Site

NODES = [f"n{number}" for number in range(1, 7)]
REPLICAS = ["r1", "r2", "r3"]


def sent(site, host):
    return site.machine(host).registry.sent


def warnings(run):
    return [each["message"] for each in run.report["problems"] if each["code"] == "replica_failed"]


def stages_of(run):
    """The pulls in the order of their calls, three at a time, each with whether it was waited for. Either wave may come first."""
    calls = [(each.host, int(each.arguments["wait"]) > 0) for each in run.calls("image_pull")]
    stages = [sorted(calls[start : start + 3]) for start in range(0, len(calls), 3)]
    return [stage for wave in sorted([stages[:2], stages[2:]]) for stage in wave]


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("spread"), **dict.fromkeys(NODES, "cpu"))
    site.add_replicas(*REPLICAS)
    site.group_vars["all"] = {"pytorch_verify_level": "none"}
    site.host_vars = {"n1": {"pytorch_replica": "r3"}, "n2": {"pytorch_replica": "r3"}, "r2": {"pytorch_registry_port": 6001}}
    return Outcome(site, site.run("pytorch", "--forks=2", with_workers=True, pytorch_pull_concurrency=1))


@pytest.fixture
def fleet(spread, tmp_path):
    return spread.site.copy(tmp_path / "site")


def test_replicas_fill_each_other_and_serve_every_node_under_the_first_registrys_name(spread):
    site = spread.site
    assert site.running() == dict.fromkeys(NODES, V1)
    assert sent(site, "mirror") == ["r1", "r3"]
    assert {host: sorted(sent(site, host)) for host in REPLICAS} == {"r1": ["n3", "n5", "r2"], "r2": ["n4", "n6"], "r3": ["n1", "n2"]}
    assert site.machine("r2").registry.address == "r2:6001"
    assert {reference.partition("/")[0] for host in NODES for reference in site.machine(host).images} == {"mirror:5001"}
    assert spread.run.report["problems"] == []


def test_a_wave_has_one_node_for_each_replica_and_all_start_before_any_is_followed(spread):
    first, second = ["n1", "n3", "n4"], ["n2", "n5", "n6"]
    assert stages_of(spread.run) == [[(host, is_followed) for host in wave] for wave in (first, second) for is_followed in (False, True)]


@pytest.mark.parametrize("ansible", ["oldest", "newest"])
def test_rounds_and_waves_keep_their_order_in_other_releases_of_ansible(spread, fleet, ansible):
    fleet.ansible = ansible
    fleet.publish(CPU_IMAGE, 2)
    run = fleet.run("pytorch", "--forks=2", pytorch_pull_concurrency=1, pytorch_update=True)
    assert stages_of(run) == stages_of(spread.run)
    assert (fleet.running(), run.report["problems"]) == (dict.fromkeys(NODES, V2), [])
    fleet.run("uninstall")
    assert [fleet.mirrored(host) for host in REPLICAS] == [None] * 3


def test_a_converged_run_looks_at_each_replica_and_changes_nothing(fleet):
    run = fleet.run("pytorch")
    assert [run.modules(host) for host in ("n1", "r1")] == [["node_info"], ["_replica", "_replica"]]
    assert run.recap("n1")["changed"] == 0


def test_faulty_replicas_cost_no_node_its_image_and_are_mended(fleet):
    fleet.publish(CPU_IMAGE, 2)
    fleet.change("r2", unreachable=True)
    with fleet.world() as cluster:
        cluster.machines["r1"].registry.damaged = True  # It fails r3, which it is to fill.
    run = fleet.run("pytorch", pytorch_update=True)
    assert fleet.running() == dict.fromkeys(NODES, V2)
    assert (fleet.mirrored("r1"), fleet.mirrored("r2"), V2 in fleet.mirrored("r3")) == ({V2}, {V1}, True)
    assert [message.split(":")[0] for message in warnings(run)] == [
        "The replica r2 is left out",
        "The replica r1 had damaged files, which are copied again",
    ]

    fleet.change("r2", unreachable=False)
    fleet.change("n1", images={}, deployments={"active": None, "previous": None})
    with fleet.world() as cluster:
        cluster.machines["r3"].registry.damaged = True
    run = fleet.run("pytorch")
    assert (fleet.running()["n1"], run.codes("n1"), V2 in fleet.mirrored("r2")) == (V2, [], True)
    assert warnings(run)[0].startswith("The replica r3 failed n1, which went on without it: A layer does not match")
    assert (fleet.machine("r3").registry.damaged, fleet.mirrored("r3")) == (False, {V2})


def test_canaries_and_other_versions_pull_from_replicas_too(fleet):
    fleet.publish(CPU_IMAGE, 2)
    fleet.publish("docker.io/lab/other:1", 1)
    before = list(sent(fleet, "mirror"))
    versions = {"other": {"images": {"cpu": "lab/other:1"}}}
    run = fleet.run("pytorch", pytorch_update=True, pytorch_verify_level="smoke", pytorch_versions=versions)
    assert set(run.statuses.values()) == {"pass"}
    assert all(len(fleet.machine(host).pulled) == 3 for host in NODES)
    assert set(sent(fleet, "mirror")[len(before) :]) <= set(REPLICAS)


def test_check_mode_says_that_replicas_would_change_and_leaves_them(fleet):
    fleet.add_replicas("r4")
    run = fleet.run("pytorch", "--check")
    assert fleet.mirrored("r4") is None
    assert "changed: [n1 -> r4]" in run.output
    assert "changed: [n1 -> r1]" not in run.output


def test_local_repo_fills_replicas_and_gives_one_without_a_package_the_program(site):
    site.add_replicas("r1", "n1")
    site.change("r1", lacks_distribution=True)
    site.publish("docker.io/library/registry:2.8.3", 1)
    site.host_vars["n1"] = {"pytorch_registry_address": "n1-fast", "pytorch_replica": "gone"}
    site.run("local_repo", pytorch_mirror_vendors=["cpu"], pytorch_images={"cpu": CPU_IMAGE})
    assert (site.mirrored("r1"), site.mirrored("n1"), len(site.mirrored())) == ({V1}, {V1}, 2)

    run = site.run("pytorch")
    assert [site.machine(host).registry.address for host in ("mirror", "n1")] == ["mirror:5001", "n1-fast:5001"]
    assert "pytorch_replica is 'gone' on n1, and there is no such replica" in run.text
    site.host_vars["r1"] = {"pytorch_registry_port": "many"}
    assert "On the replica r1: pytorch_registry_port is 'many'" in site.run("pytorch", succeeds=False).text


def test_prune_and_uninstall_reach_the_replicas(fleet):
    with fleet.world() as cluster:
        cluster.machines["r1"].registry.images.append(f"docker.io/somebody/else@{V3}")
    for version in (2, 3):
        fleet.publish(CPU_IMAGE, version)
        fleet.run("pytorch", pytorch_update=True)
    fleet.change("r2", unreachable=True)
    run = fleet.run("prune")
    assert [len(fleet.machine(host).registry.images) for host in REPLICAS] == [3, 3, 2]
    assert V1 not in fleet.mirrored("r1") | fleet.mirrored("r3")
    assert "On the replica r2" in run.text

    fleet.run("uninstall", succeeds=False)
    assert [fleet.mirrored(host) is None for host in REPLICAS] == [True, False, True]
    fleet.change("r2", unreachable=False)
    fleet.run("uninstall")
    assert fleet.mirrored("r2") is None
