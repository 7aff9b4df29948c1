"""Which pins a version starts from, as versions come, go and change their names. A default's name is written with a star."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._vendors import gaudi
from plugins.plugin_utils._planning import catalog, lineup
from plugins.plugin_utils._state import lock_file
from plugins.plugin_utils._state.run import Wish
from unit.builders import entry

IMAGE, OTHER = "docker.io/lab/a:1", "docker.io/lab/b:1"


def wishes(names, image=IMAGE):
    return {name.rstrip("*"): Wish(name.endswith("*"), {image}) for name in names}


def after(lock, *steps, elsewhere=(), next_default=None):
    """Each step is the versions in the settings, or a version and the image to which an update moves it."""
    for step in steps:
        if isinstance(step, tuple):
            old = lock_file.pins_of(lock, step[0]).get(IMAGE)
            lock = lock_file.with_pins(lock, step[0], {IMAGE: lock_file.merged(old, entry(step[1]))})
        else:
            before = lock.get("lineup") or lineup.of_one_version()
            lock = lineup.settled(lock, before, wishes(step), wishes(elsewhere), next_default or {})
    return lock


def starts_from(lock, name):
    found = {**lineup.pins_of_others(lock, name, []), **lock_file.pins_of(lock, name)}[IMAGE]
    return next(text for text in ("v1", "v2", "v3", "v4") if entry(text)["digest"] == found["digest"])


FIRST = after(lock_file.empty(), ("", "v1"))
PROD = after(FIRST, ["prod*"], ("prod", "v2"))
TRIAL = after(FIRST, ["*", "next"], ("next", "v2"))


@pytest.mark.parametrize(
    ("lock", "steps", "expected"),
    [
        (PROD, [["stable*"]], {"stable": "v2"}),
        (PROD, [["*"]], {"": "v2"}),
        (PROD, [["*", "prod"]], {"": "v2", "prod": "v2"}),
        (PROD, [["stable*"], ("stable", "v3"), ["prod*"]], {"prod": "v3"}),
        (PROD, [["prod", "stable*"], ["stable*"]], {"stable": "v2"}),
        (PROD, [["prod*", "new"]], {"new": "v2"}),
        (TRIAL, [["*", "testing"]], {"": "v1", "testing": "v2"}),
        (TRIAL, [["testing", "stable*"]], {"stable": "v1", "testing": "v2"}),
        (TRIAL, [["next*"]], {"next": "v2"}),
        (TRIAL, [["next*"], ["*", "next"]], {"": "v1", "next": "v2"}),
        (TRIAL, [["next*", "old"]], {"next": "v2", "old": "v1"}),
        (TRIAL, [["*"], ["*", "new"]], {"new": "v1"}),
        (TRIAL, [["*"], ("", "v3"), ["*", "next"]], {"next": "v2"}),
    ],
)
def test_what_a_version_starts_from(lock, steps, expected):
    lock = after(lock, *steps)
    assert {name: starts_from(lock, name) for name in expected} == expected


def test_a_cluster_that_names_no_version_keeps_a_plain_lock_file():
    assert after(FIRST, ["*"]) == FIRST


def test_a_renamed_version_can_still_go_back_and_is_found_under_its_old_names():
    lock = after(PROD, ["stable*"], ["release*"])
    assert lock_file.pins_of(lock, "release")[IMAGE]["previous"] == entry("v1")
    assert [lock_file.present_name(lock, name) for name in ("", "prod", "stable")] == ["release"] * 3


def test_a_version_with_another_image_is_no_new_name_of_the_one_that_leaves():
    lock = lineup.settled(TRIAL, TRIAL["lineup"], {**wishes(["*"]), **wishes(["old"], OTHER)}, {}, {})
    assert (lock["lineup"]["renamed"], lock_file.pins_of(lock, "old")) == ({}, {})


def test_a_version_that_other_nodes_keep_is_not_renamed():
    lock = after(PROD, ["mine*"], elsewhere=["prod*"], next_default={"prod": "mine"})
    assert (starts_from(lock, "mine"), lock["lineup"]["in_use"], "prod" in lock["lineup"]["renamed"]) == ("v2", ["prod", "mine"], False)


def test_two_groups_rename_their_defaults_in_two_runs():
    lock = after(FIRST, ["a*", "b*"], ("a", "v2"), ("b", "v3"))
    lock = after(lock, ["d*"], elsewhere=["c*"], next_default={"b": "d"})
    lock = after(lock, ["c*"], elsewhere=["d*"])
    assert (starts_from(lock, "c"), starts_from(lock, "d")) == ("v2", "v3")


@given(st.lists(st.sampled_from(["", "a", "b", "c", "v2", "v3", "v4"]), max_size=10))
def test_however_the_default_is_renamed_only_an_update_moves_it(steps):
    lock, default, expected = FIRST, "", "v1"
    for step in steps:
        if step.startswith("v"):
            lock, expected = after(lock, (default, step)), step
        else:
            lock, default = after(lock, [f"{step}*"]), step
        assert starts_from(lock, default) == expected


@pytest.mark.parametrize(
    ("name", "template", "expected"),
    [
        ("docker.io/library/torch:latest", "torch", True),
        ("docker.io/lab/a:10", "lab/a:1", False),
        ("vault.habana.ai/gaudi-docker/1.18.0/ubuntu22.04/habanalabs/pytorch-installer-2.4.0:latest", gaudi.IMAGE, True),
    ],
)
def test_a_pinned_name_is_matched_with_the_settings(name, template, expected):
    assert catalog.is_among(name, [template]) == expected
