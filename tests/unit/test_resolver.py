"""When a registry is asked, and what the lock file and bundles answer in its place."""

import pytest

from plugins.module_utils._problems import Failure
from plugins.plugin_utils._planning import selection
from plugins.plugin_utils._planning.choice import Target, choose_image
from plugins.plugin_utils._planning.resolver import Resolver
from plugins.plugin_utils._settings.groups import MirrorSettings
from unit.builders import codes, digest, entry, settings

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
    assert (found, questions, resolver.pins.moved) == ({**NEW, "previous": OLD, "left": [digest("old")]}, [("1", ["linux/amd64"])], {NAME})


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


INTELS, OMNIAS = (
    f"vault.habana.ai/gaudi-docker/1.17.1/ubuntu22.04/habanalabs/pytorch-installer-{torch}:latest" for torch in ("2.3.1", "2.4.0")
)


def for_a_node(resolver, images):
    choice = choose_image(Target("gaudi", "linux/amd64", "1.17.1-40", [], "omnia", images, []), resolver.lookup)
    return [choice.image] if choice.image else [], choice.problems


def without_nodes(resolver, images):
    return selection.from_settings(
        settings(MirrorSettings, mirror_vendors=["gaudi"], mirror_gaudi_versions=["1.17.1"], images=images), resolver
    )


def gaudi(plan, upstream, images=None, **known):
    """Return the names that are chosen for Gaudi 1.17.1, those that were asked for, and the problems."""
    asked = []

    def fetch(name, _version, _platforms):
        asked.append(name)
        answer = upstream.get(name, "image_not_found")
        if isinstance(answer, str):
            raise Failure(answer, f"Reading {name}")
        return answer

    resolver = Resolver(fetch, **known)
    chosen, problems = resolver.settle(lambda: plan(resolver, images or {}))
    return [image.name for image in chosen], asked, problems


either_plan = pytest.mark.parametrize("plan", [for_a_node, without_nodes])


@either_plan
def test_the_first_gaudi_name_that_exists_is_taken(plan):
    assert gaudi(plan, {INTELS: NEW, OMNIAS: NEW}) == ([INTELS], [INTELS], [])
    assert gaudi(plan, {OMNIAS: NEW}) == ([OMNIAS], [INTELS, OMNIAS], [])
    (problem,) = gaudi(plan, {})[2]
    assert (problem["code"], INTELS in problem["message"], OMNIAS in problem["message"]) == ("image_not_found", True, True)


@either_plan
@pytest.mark.parametrize("code", ["registry_unreachable", "registry_denied", "rate_limited"])
def test_an_outage_does_not_lead_to_the_other_gaudi_name(plan, code):
    chosen, asked, problems = gaudi(plan, {INTELS: code, OMNIAS: NEW})
    assert (chosen, asked, codes(problems)) == ([], [INTELS], [code])


@either_plan
@pytest.mark.parametrize(
    ("known", "asked"),
    [
        ({"locked": {OMNIAS: OLD}}, []),
        ({"imported": {OMNIAS: OLD}}, []),
        ({"locked": {OMNIAS: OLD}, "imported": {INTELS: OLD}}, []),
        ({"locked": {INTELS: OLD, OMNIAS: OLD}, "deployed": {OMNIAS}}, []),
        ({"locked": {OMNIAS: OLD}, "update": ["gaudi"]}, [OMNIAS]),
        ({"preferred": {OMNIAS}}, [OMNIAS]),
    ],
)
def test_the_gaudi_name_in_use_keeps_winning(plan, known, asked):
    assert gaudi(plan, {INTELS: NEW, OMNIAS: NEW}, **known) == ([OMNIAS], asked, [])


@either_plan
def test_a_gaudi_name_that_the_admin_gives_has_no_other(plan):
    assert gaudi(plan, {INTELS: NEW}, {"gaudi": [INTELS]}, locked={OMNIAS: OLD})[0] == [INTELS]
    assert gaudi(plan, {OMNIAS: NEW}, {"gaudi": [INTELS]})[:2] == ([], [INTELS])
