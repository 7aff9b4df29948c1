"""When a registry is asked, and what the lock file and bundles answer in its place."""

import pytest

from plugins.module_utils._problems import Failure
from plugins.plugin_utils._planning.resolver import Resolver
from unit.builders import entry

NAME = "docker.io/a/b:1"
OLD, NEW, FROM_BUNDLE = entry("old"), entry("new"), entry("from a bundle")


def resolve(answer, platforms=("linux/amd64",), **known):
    """Return the last entry that was looked up, the questions that the registry got, and the resolver."""
    questions = []

    def fetch(_name, version, wanted):
        questions.append((version, list(wanted)))
        if isinstance(answer, str):
            raise Failure(answer, "no")
        return answer

    resolver = Resolver(fetch, **known)
    return resolver.settle(lambda: [resolver.lookup(NAME, platform, "cpu") for platform in platforms])[-1], questions, resolver


def test_a_pinned_name_asks_nobody_unless_its_vendor_is_updated():
    assert resolve(NEW, locked={NAME: OLD}, update=["amd"])[:2] == (OLD, [])
    found, questions, resolver = resolve(NEW, locked={NAME: OLD}, update=["cpu"])
    assert (found, questions, resolver.pins.moved) == ({**NEW, "previous": OLD}, [("1", ["linux/amd64"])], {NAME})


def test_many_nodes_cost_one_question():
    assert resolve(NEW, ["linux/amd64", "linux/arm64", "linux/amd64"])[1] == [("1", ["linux/amd64", "linux/arm64"])]


def test_a_new_platform_is_read_by_the_pinned_digest():
    listed = {**OLD, "platforms": {**OLD["platforms"], "linux/arm64": {"digest": "sha256:arm"}}}
    found, questions, resolver = resolve(entry("old", platform="linux/arm64"), ["linux/arm64"], locked={NAME: listed})
    assert (questions, resolver.pins.moved) == ([(OLD["digest"], ["linux/arm64"])], set())
    assert all("layers" in image for image in found["platforms"].values())


def test_a_name_that_nodes_run_is_not_resolved_again_unasked():
    with pytest.raises(Failure, match="is missing"):
        resolve(NEW, deployed={NAME})


def test_a_newer_bundle_stands_for_the_upstream():
    found, questions, _resolver = resolve(NEW, locked={NAME: OLD}, imported={NAME: FROM_BUNDLE}, update=["cpu"])
    assert (found["digest"], questions) == (FROM_BUNDLE["digest"], [])


def test_only_an_air_gap_falls_back_on_the_last_bundle():
    known = {"locked": {NAME: FROM_BUNDLE}, "imported": {NAME: FROM_BUNDLE}, "update": ["cpu"]}
    assert resolve("registry_unreachable", **known)[0] == FROM_BUNDLE
    with pytest.raises(Failure, match="no"):
        resolve("registry_denied", **known)


def test_check_mode_without_an_answer_leaves_the_name_unresolved():
    assert resolve(None)[:2] == (None, [("1", ["linux/amd64"])])
