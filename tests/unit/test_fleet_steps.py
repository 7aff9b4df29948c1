"""Single steps, called with made-up results."""

import pytest

from plugins.module_utils._problems import problem
from plugins.plugin_utils._fleet import handout
from plugins.plugin_utils._settings import tags
from plugins.plugin_utils._settings.tags import ACTIVATE, MIRROR, PULL, TAGS, VERIFY
from plugins.plugin_utils._steps import judging
from unit import builders
from unit.fleets import Fleet, answers

HOSTS = ["n1", "n2"]
IMAGE = "docker.io/lab/app:1"
ON_MIRROR_HOST = answers(
    _registry_ports={},
    image_info=builders.entry(IMAGE),
    _cluster_lock={"rivals": [], "revisions": [], "imported": {}, "withdrawn": []},
    registry={"ready": True, "registry": {"address": "head:5001", "ca_cert": "CA"}, "problems": []},
    image_mirror={"changed": True, "images": []},
)
PULLED = {"changed": True, "problems": []}


@pytest.fixture
def planned(tree, tmp_path):
    """Return a function that surveys two new nodes, plans for them and takes the run lock."""

    def plan(**values):
        folders = {"state_dir": str(tmp_path / "state"), "report_dir": str(tmp_path / "report")}
        fleet = Fleet(tmp_path / "run", HOSTS, **folders, images={"cpu": IMAGE}, registry_address="head", **values)
        for host in HOSTS:
            facts = builders.facts(tree)
            fleet.survey(host, answers(node_info={**facts, "standing": {**facts["standing"], "machine": host}, "problems": []}))
        for step in ("beginning.begin", "planning.plan_images", "rollout.claim"):
            assert not fleet.take(step, ON_MIRROR_HOST if step != "beginning.begin" else None).get("failed")
        return fleet

    return plan


@pytest.fixture
def mirrored(planned):
    fleet = planned()
    assert fleet.take("mirroring.mirror", ON_MIRROR_HOST)["changed"]
    return fleet


def codes(fleet, host):
    return builders.codes(fleet.run.nodes[host].lead.problems)


def test_a_node_whose_pull_fails_gets_no_probe(mirrored):
    mirrored.carry_out("n1", "image_pull", answers(image_pull=PULLED))
    failed = mirrored.carry_out("n2", "image_pull", answers(image_pull={"failed": True, "problem": problem("disk_full", "No space")}))
    mirrored.take("rollout.take_pulls")
    assert (failed["failed"], codes(mirrored, "n2")) == (True, ["disk_full"])
    assert (mirrored.modules("n1"), mirrored.modules("n2"), mirrored.needs("pull")) == (["image_verify"], [], False)


def test_a_probe_that_leaves_no_result_fails_its_node_which_then_does_not_switch(mirrored):
    for host in HOSTS:
        mirrored.carry_out(host, "image_pull", answers(image_pull=PULLED))
    for step in ("rollout.take_pulls", "judging.compare", "rollout.approve"):
        mirrored.take(step)
    assert ([codes(mirrored, host) for host in HOSTS], mirrored.needs("switch")) == ([["step_failed"]] * 2, False)


def test_nothing_is_approved_if_an_earlier_step_could_not_start(planned):
    fleet = planned()
    assert "could not start" in fleet.take("rollout.approve")["msg"]
    assert (fleet.needs("switch"), fleet.needs("fail")) == (False, True)


def test_a_fault_in_a_step_refuses_the_run_and_the_report_says_so(mirrored, monkeypatch):
    monkeypatch.setattr(judging, "compare", lambda _play, _run: 1 / 0)
    assert "ZeroDivisionError" in mirrored.take("judging.compare")["msg"]
    assert (mirrored.take("rollout.approve"), mirrored.modules("n1")) == ({"msg": "The run has been refused."}, [])
    mirrored.take("reporting.report")
    assert "ZeroDivisionError" in (mirrored.run.report_dir / "report.json").read_text()


def test_a_step_without_work_does_not_call_itself_skipped(planned):
    """ansible-core deprecates that result in 2.23, and drops it in 2.25."""
    assert planned(verify_level="none").take("judging.compare") == {"msg": "Nothing was measured."}


def test_work_that_has_ended_when_it_was_started_is_not_done_again(mirrored):
    mirrored.carry_out("n1", "image_pull", answers(image_pull=PULLED), only_start=True)
    mirrored.carry_out("n2", "image_pull", answers(image_pull={"progress": "", "bytes_read": 0}), only_start=True)
    assert mirrored.carry_out("n1", "image_pull", answers()) == {"changed": False}
    assert mirrored.carry_out("n2", "image_pull", answers(image_pull=PULLED))["changed"]
    mirrored.take("rollout.take_pulls")
    assert [codes(mirrored, host) for host in HOSTS] == [[], []]


def test_the_login_of_a_sites_registry_reaches_the_module_and_no_file_of_the_run(planned):
    fleet, given = planned(registry={"address": "harbor.test/ai", "username": "u", "password": "hunter2"}), []
    fleet.take("mirroring.mirror", ON_MIRROR_HOST)
    fleet.carry_out("n1", "image_pull", lambda _module, options, _pace: given.append(options["registry"]["auth"]) or PULLED)
    assert given == ["dTpodW50ZXIy"]
    assert [path for path in fleet.folder.rglob("*") if path.is_file() and b"dTpodW50ZXIy" in path.read_bytes()] == []


def test_a_tag_keeps_the_later_steps_orders_from_the_nodes(planned):
    fleet = planned(tags=[PULL])
    fleet.take("mirroring.mirror", ON_MIRROR_HOST)
    assert handout.for_host(fleet.folder, "n1")["modules"] == ["image_pull"]


@pytest.mark.parametrize(
    ("asked", "skipped", "on_the_role", "entered_with", "chosen"),
    [
        (["all"], [], [], "untagged", TAGS),
        (["all"], [VERIFY], [], "untagged", [MIRROR, PULL, ACTIVATE]),
        ([PULL], [], [], PULL, [MIRROR, PULL]),
        ([MIRROR, VERIFY], [MIRROR], [], VERIFY, [PULL, VERIFY]),
        (["tagged"], [MIRROR], [], PULL, [PULL, VERIFY, ACTIVATE]),
        (["ai"], [], ["ai"], "untagged", TAGS),
        (["ai", PULL], [], ["ai"], PULL, TAGS),
        (["other", PULL], [], ["ai"], PULL, [MIRROR, PULL]),
        ([PULL], [], ["always"], PULL, TAGS),
    ],
)
def test_what_the_tags_choose(asked, skipped, on_the_role, entered_with, chosen):
    assert tags.of_the_role(asked, skipped) == entered_with
    assert tags.chosen(asked, skipped, [entered_with, *on_the_role]) == list(chosen)
