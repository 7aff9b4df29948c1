"""Every test is in an area, all code is covered by one, and every page of the guide is followed by a test."""

import re

import pytest
from areas.table import AREAS, EVERY_AREA, folder_of, touched_by
from lab import guides
from lab.cache import CHECKOUT

BESIDE_MAKE_TEST = [name for name in AREAS if name != "journeys"]


def paths(pattern):
    return [str(path.relative_to(CHECKOUT)) for path in CHECKOUT.glob(pattern) if path.is_file() and "__pycache__" not in path.parts]


def test_every_lab_test_is_in_the_folder_of_an_area():
    folders = {path.rpartition("/")[0] + "/" for path in paths("tests/cluster/**/test_*.py")}
    assert folders == {folder_of(name) for name in AREAS if name not in ("molecule", "histories")}


def test_every_file_of_the_product_is_covered_by_an_area():
    files = [path for folder in ("playbooks", "plugins", "roles", "tools") for path in paths(f"{folder}/**/*")]
    assert [path for path in files if not touched_by([path])] == []


def test_every_path_that_an_area_names_exists():
    named = {*EVERY_AREA, *(path for area in AREAS.values() for path in area.covers.split())}
    assert [path for path in named if not (CHECKOUT / path).exists()] == []


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (["CHANGELOG.md", "tests/unit/test_areas.py"], []),
        (["tests/cluster/air_gap/test_air_gap.py", "docs/security.md"], ["registry", "air-gap"]),
        (["plugins/module_utils/_monitoring/draining.py"], ["kubernetes"]),
        (["roles/pytorch/files/probe_ranks.py"], ["launcher", "habits", "verifying", "cuda", "deploying"]),
        (["tests/lab/site.py"], BESIDE_MAKE_TEST),
    ],
)
def test_a_change_chooses_its_areas(changed, expected):
    assert touched_by(changed) == expected


def test_a_lab_test_follows_each_page_of_the_guide():
    source = "".join((CHECKOUT / path).read_text() for path in paths("tests/cluster/**/test_*.py"))
    assert set(re.findall(r'guides\.following\("(.*)"\)', source)) == {"README.md", *paths("docs/*.md")}


def test_a_command_that_the_test_of_a_page_leaves_out_fails_it():
    with pytest.raises(AssertionError, match="no test runs .*pytorch_verify_through"), guides.following("docs/verifying.md") as page:
        page.command("failed-hosts.txt")
