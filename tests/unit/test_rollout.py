import pytest

from plugins.module_utils._vendors.base import cpu_unit, new_spec
from plugins.plugin_utils._planning import rollout
from plugins.plugin_utils._state.plan import Plan, PlannedImage
from plugins.plugin_utils._state.run import Pins
from unit.builders import settings, version_on


def node(name, model="H100", old="old", statuses=None, **values):
    """A node that is to get the digest "new". One with statuses is a canary that has been tested."""
    accelerator = {"devices": [{"vendor": "nvidia", "usable": True, "model": model}], "driver_version": "580"}
    return version_on(
        name,
        settings(**values),
        {"accelerator": accelerator, "engine": {"name": "nerdctl"}, "busy": {}},
        canary=bool(statuses),
        started_with=old and {"image": {"digest": old}, "spec": new_spec("cuda")},
        plan=Plan("nvidia", PlannedImage("ngc", "new"), new_spec("cuda")),
        result=statuses and {"devices": [{"status": status} for status in statuses], "regressed": [], "allreduce_failed": False},
    )


def test_one_idle_canary_for_each_kind_that_changes():
    busy = node("busy")
    busy.facts["busy"] = {"cuda:0": "a job"}
    nodes = [
        node("fresh", old=None),
        node("done", old="new"),
        busy,
        node("idle"),
        node("spare"),
        node("a", "V100"),
        node("b", "V100", canary=True),
        node("blind", "T4", verify_level="none"),
    ]
    assert [canary.host.name for canary in rollout.choose_canaries(nodes)] == ["idle", "b"]


@pytest.mark.parametrize(
    ("statuses", "more", "expected"),
    [
        (["pass", "untested"], {}, None),
        (["pass", "fail"], {"regressed": []}, None),
        (["pass", "fail"], {"regressed": ["cuda:1"]}, "failed"),
        (["pass", "pass"], {"allreduce_failed": True}, "failed"),
        (["untested"], {}, "could not be tested"),
    ],
)
def test_what_a_canary_approves(statuses, more, expected):
    canary = node("a", statuses=statuses)
    canary.result.update(more)
    assert rollout.objection(canary) == expected


def test_a_failed_canary_holds_its_kind_and_a_moved_tag_waits_for_all_kinds():
    nodes = [node("a", statuses=["fail"]), node("b"), node("c", "V100", statuses=["pass"]), node("d", "V100")]
    assert [each.host.name for each in rollout.held_back(nodes, set())] == ["a", "b"]
    assert [each.host.name for each in rollout.held_back(nodes, {"ngc"})] == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("statuses", "regressed", "active", "expected"),
    [
        (None, [], "old", True),
        (["pass", "fail"], [], "old", True),
        (["pass", "fail"], ["cuda:1"], "old", False),
        (["fail"], [], None, False),
        (["untested"], [], None, True),
        (["untested"], [], "old", False),
        (["untested"], [], "new", True),
        (["untested", "fail"], [], None, False),
    ],
)
def test_verify_then_switch(statuses, regressed, active, expected):
    tested = node("a", old=active, statuses=statuses)
    if tested.result:
        tested.result["regressed"] = regressed
    assert rollout.may_switch(tested) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"units": [cpu_unit("Xeon (32 CPUs)")]}, True),
        ({"hints": {"cdi_missing": "There is one spec file"}}, True),
        ({"shm_size": "1g"}, False),
    ],
)
def test_a_busy_node_takes_new_labels_but_no_new_flags(change, expected):
    busy = node("a", old="new", statuses=["untested"])
    busy.started_with["spec"]["units"] = [cpu_unit("Xeon (64 CPUs)")]
    busy.plan.spec = {**busy.started_with["spec"], **change}
    assert rollout.may_switch(busy) == expected


def test_a_pin_moves_only_with_a_node_behind_it():
    entries = {"ngc": 1, "moved": 2, "refused": 3}
    assert list(rollout.pins_to_keep(Pins(entries, {"ngc", "moved"}), [node("a")])) == ["ngc", "refused"]
    assert rollout.pins_to_keep(Pins(entries, canary_objected=True), []) == {}
