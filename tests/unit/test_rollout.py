import pytest

from plugins.plugin_utils._planning import rollout
from unit.builders import codes


def node(name, model="H100", old="old", statuses=None, **wishes):
    cards = [{"vendor": "nvidia", "usable": True, "model": model}]
    return {
        "name": name,
        "ready": True,
        "failed_before": False,
        "canary": bool(statuses),
        "wishes": {"verify_level": "smoke", "canary": False, **wishes},
        "facts": {"accelerator": {"devices": cards, "driver_version": "580"}, "engine": {"name": "nerdctl"}, "busy": {}},
        "active": old and {"image": {"digest": old}},
        "plan": {"vendor": "nvidia", "image": {"name": "ngc", "digest": "new"}, "problems": [], "rejected": []},
        "result": statuses and {"devices": [{"status": status} for status in statuses]},
    }


def test_one_idle_canary_for_each_kind_that_changes():
    busy = node("busy")
    busy["facts"]["busy"] = {"cuda:0": "a job"}
    nodes = [
        node("fresh", old=None),
        node("done", old="new"),
        busy,
        node("idle"),
        node("spare"),
        node("a", "V100"),
        node("b", "V100", canary=True),
    ]
    assert [canary["name"] for canary in rollout.choose_canaries([*nodes, node("blind", "T4", verify_level="none")])] == ["idle", "b"]


@pytest.mark.parametrize(
    ("statuses", "more", "expected"),
    [
        (["pass", "untested"], {}, None),
        (["pass", "fail"], {"regressed": []}, None),
        (["pass", "fail"], {"regressed": ["cuda:1"]}, "failed"),
        (["pass", "pass"], {"allreduce": {}}, "failed"),
        (["untested"], {}, "could not be tested"),
    ],
)
def test_what_a_canary_approves(statuses, more, expected):
    canary = node("a", statuses=statuses)
    canary["result"].update(more)
    assert rollout.objection(canary) == expected


def test_a_failed_canary_holds_its_kind_and_a_moved_tag_waits_for_all_kinds():
    nodes = [node("a", statuses=["fail"]), node("b"), node("c", "V100", statuses=["pass"]), node("d", "V100")]
    assert list(rollout.holds(nodes, set())) == ["a", "b"]
    assert list(rollout.holds(nodes, {"ngc"})) == ["a", "b", "c", "d"]


def test_a_pin_moves_only_with_a_node_behind_it():
    pins = {"ngc": 1, "moved": 2, "refused": 3}
    assert list(rollout.pins_to_keep(pins, {"ngc", "moved"}, [node("a")["plan"]], any_held=False)) == ["ngc", "refused"]
    assert rollout.pins_to_keep(pins, set(), [], any_held=True) == {}


@pytest.mark.parametrize(
    ("active", "previous", "lock", "target", "problems"),
    [
        ("a:v2", "a:v1", ("v2", "v1"), "v1", []),
        ("a:v2", "a:v1", ("v3", "v2"), None, []),  # it missed the upgrade
        ("a:v2", "a:v1", ("v1", None), "v1", []),  # it missed the rollback
        ("a:v1", None, ("v1", None), None, []),
        ("a:v3", "a:v1", ("v3", "v2"), None, ["no_previous"]),
        ("b:v9", "a:v1", ("v9", None), "v1", ["drift"]),
    ],
)
def test_where_a_rollback_leads(active, previous, lock, target, problems):
    def deployed(text):
        return text and {"vendor": "cpu", "image": dict(zip(("name", "digest"), text.split(":")))}

    now, before = (digest and {"platforms": {"p": {"digest": digest}}} for digest in lock)
    image, found = rollout.rollback_target({"active": deployed(active), "previous": deployed(previous)}, {**now, "previous": before}, "p")
    assert (image and image["digest"], codes(found)) == (target, problems)
