"""The shape of the manual, and its links. test_docs.py checks what it says against the code."""

import re

import pytest
from checks import manual
from lab.cache import CHECKOUT

README = CHECKOUT / "README.md"
TASKS = "first-run deploying verifying upgrading air-gap researchers large-clusters security own-plays"
GUIDE = [README, *(CHECKOUT / f"docs/{task}.md" for task in TASKS.split())]
MOST_WORDS = 12_000
MOST_WORDS_BEFORE_COMMANDS = 45  # the title and a sentence or two
MOST_WORDS_BEFORE_THE_READMES = 80  # It also says what the project is.


def name_of(path):
    return str(path.relative_to(CHECKOUT))


def test_the_guide_is_the_readme_and_nine_pages():
    assert sorted([README, *CHECKOUT.glob("docs/*.md")]) == sorted(GUIDE), "a page for look-up belongs in docs/reference"


def test_the_guide_is_short():
    assert sum(len(page.read_text().split()) for page in GUIDE) <= MOST_WORDS


@pytest.mark.parametrize("page", GUIDE, ids=name_of)
def test_a_page_of_the_guide_starts_with_commands(page):
    opening, _fence, rest = page.read_text().partition("```")
    assert rest.startswith("sh\n")
    assert len(re.findall(r"^#", opening, re.MULTILINE)) == 1, "only the title comes before the commands"
    assert len(opening.split()) <= (MOST_WORDS_BEFORE_THE_READMES if page == README else MOST_WORDS_BEFORE_COMMANDS)


def test_every_link_leads_to_a_file_and_every_anchor_to_a_heading():
    assert [f"{name_of(page)}: {link.text}" for page in manual.PAGES for link in manual.links(page) if not link.resolves()] == []


def test_every_page_can_be_reached_from_the_readme():
    reached, waiting = set(), {README}
    while waiting:
        page = waiting.pop()
        reached.add(page)
        waiting |= {link.target for link in manual.links(page) if link.target in manual.PAGES} - reached
    assert sorted(map(name_of, set(manual.PAGES) - reached)) == []


def test_every_page_that_the_code_names_exists():
    folders = ("plugins", "roles", "playbooks", "tools", "inventory", "docs/molecule", "docs/monitoring")
    files = [path for folder in folders for path in (CHECKOUT / folder).rglob("*") if path.is_file() and path.suffix != ".pyc"]
    named = [(path, page) for path in files for page in re.findall(r"\bdocs/[\w/.-]+\.md", path.read_text(errors="replace"))]
    assert named
    assert [f"{name_of(path)}: {page}" for path, page in named if not (CHECKOUT / page).is_file()] == []


def test_anchors_are_made_as_github_makes_them(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A node's `own` check\n## 1.1.0\n## Clean-up\n```sh\n# a comment\n```\n### Clean-up\n## [In](a.md) lock_file\n")
    assert manual.anchors(page) == {"a-nodes-own-check", "110", "clean-up", "clean-up-1", "in-lock_file"}
