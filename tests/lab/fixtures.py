"""Writes tests/fixtures/first-release again, with the release's own code.

Usage: make lab-prepare lab-up; tests/lab/run python -m lab.fixtures
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from . import release
from .cache import CACHE, CHECKOUT
from .site import Site

FOLDER = CHECKOUT / "tests/fixtures/first-release"


def refuse_private_text(folder, scratch):
    """Exit if a file holds a private key or a path of the machine that wrote it."""
    for path in folder.rglob("*"):
        for text in ("PRIVATE KEY", str(CHECKOUT), str(CACHE), str(scratch)):
            if path.is_file() and text.encode() in path.read_bytes():
                sys.exit(f"{path.relative_to(folder)} holds {text!r}, so the fixtures stay as they were.")


def main():
    if not release.available():
        sys.exit(f"The fixtures cannot be written: {release.MISSING}.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with contextlib.closing(Site(scratch / "site", [], None)) as site:
            site.use_collection(release.extract(scratch / "release"))
            release.boot_node(site)
            release.use_plain_registry(site)
            release.deploy_and_update(site)
            release.store(site, scratch / "stored")
        refuse_private_text(scratch / "stored", scratch)
        if FOLDER.exists():
            shutil.rmtree(FOLDER)
        shutil.copytree(scratch / "stored", FOLDER)


if __name__ == "__main__":
    main()
