"""Reads the pages of the manual: their headings and their links to each other."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lab.cache import CHECKOUT

PAGES = sorted(page for pattern in ("README.md", "CHANGELOG.md", "docs/**/*.md", "roles/*/README.md") for page in CHECKOUT.glob(pattern))


@dataclass(frozen=True)
class Link:
    text: str  # as the page has it
    target: Path
    anchor: str

    def resolves(self):
        return self.target.exists() and (not self.anchor or (self.target.is_file() and self.anchor in anchors(self.target)))


def _prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the page's headings. One that comes again gets a number."""
    headings = (re.sub(r"\]\([^)]*\)", "", each) for each in re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE))
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{anchor}-{number}" if number else anchor for anchor, count in counts.items() for number in range(count)}


def links(page):
    """The page's links and pictures that stay in the checkout."""
    for text in re.findall(r"\]\((?!\w+:)([^)]+)\)", _prose(page)):
        path, _sign, anchor = text.partition("#")
        yield Link(text, (page.parent / path).resolve() if path else page, anchor)
