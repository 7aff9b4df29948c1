"""Where a rollback takes the pins and the nodes. An image is written as NAME:DIGEST, and a pin as its digest and the one before."""

import pytest

from plugins.plugin_utils._planning import rollback
from plugins.plugin_utils._state.run import Wish
from unit.builders import settings, version_on


def node(active, previous=None):
    def deployed(text):
        return text and {"vendor": "cpu", "image": {"name": f"docker.io/lab/{text[0]}:1", "digest": text[2:]}}

    version = version_on("n", settings(), {"platform": "p", "standing": {"former_default": None}}, active=deployed(active))
    version.host.held = {"": {"active": deployed(active), "previous": deployed(previous), "hold": None}}
    return version


def entry(now, before=None, **more):
    return {"platforms": {"p": {"digest": now}}, **({"previous": entry(before)} if before else {}), **more}


def go_back(nodes, wanted="a", **pins):
    """Return each image's pin afterwards, and where each node goes, with its warning."""
    locked = {f"docker.io/lab/{name}:1": each for name, each in pins.items()}
    undone = {each: rollback.undone_setting(each, locked) for each in nodes if rollback.undone_setting(each, locked)}
    returned = rollback.returned_pins(locked, nodes, undone, Wish(True, {f"lab/{wanted}:1"}))
    backs = [undone.get(each) or rollback.to_its_pin(each, locked, returned) for each in nodes]
    after = {name[-3]: each["platforms"]["p"]["digest"] for name, each in {**locked, **returned}.items()}
    return after, [back and (back.digest, *([back.warning["code"]] if back.warning else [])) for back in backs]


@pytest.mark.parametrize(
    ("active", "previous", "pin", "pinned", "back"),
    [
        ("a:v2", "a:v1", entry("v2", "v1"), "v1", ("v1",)),
        ("a:v2", None, entry("v2", "v1"), "v1", ("v1",)),  # It was deployed from nothing.
        ("a:v3", "a:v1", entry("v3", "v2"), "v2", ("v2",)),  # It skipped an update.
        ("a:v2", "a:v1", entry("v3", "v2"), "v2", None),  # It missed the update.
        ("a:v1", "a:v0", entry("v3", "v2"), "v2", None),  # It missed two, and a rollback is no way forward.
        ("a:v2", "a:v1", entry("v1"), "v1", ("v1",)),  # It missed the rollback.
        ("a:v2", None, entry("v1", given_up=["v2"]), "v1", ("v1",)),
        ("a:v1", "a:v0", entry("v1", given_up=["v2"]), "v1", None),
        ("a:v1", None, entry("v1"), "v1", None),
    ],
)
def test_a_pin_goes_back_one_step_and_the_nodes_follow(active, previous, pin, pinned, back):
    assert go_back([node(active, previous)], a=pin) == ({"a": pinned}, [back])


def test_a_pin_goes_back_without_any_node_if_the_settings_call_for_its_image():
    assert go_back([], a=entry("v2", "v1"), b=entry("v9", "v8")) == ({"a": "v1", "b": "v9"}, [])


@pytest.mark.parametrize("wanted", ["a", "b"])
def test_undoing_a_change_of_image_leaves_the_pins_of_both(wanted):
    pins = {"a": entry("v2", "v1"), "b": entry("v9", "v8")}
    assert go_back([node("b:v9", "a:v2")], wanted, **pins) == ({"a": "v2", "b": "v9"}, [("v2", "drift")])
