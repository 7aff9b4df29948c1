"""What Galaxy and the documentation site would say of the built collection."""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from lab import tools
from lab.cache import sh
from lab.packaging import build_tarball

FILES = {".ansible-lint", "CHANGELOG.md", "COPYING", "FILES.json", "MANIFEST.json", "README.md"}
SHIPPED = {*FILES, "docs", "meta", "playbooks", "plugins", "roles"}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        tarball = build_tarball(Path(scratch))
        with tarfile.open(tarball) as archive:
            names = archive.getnames()
        if stray := {name.partition("/")[0] for name in names} ^ SHIPPED | {name for name in names if "__pycache__" in name}:
            sys.exit(f"The tarball has, or lacks: {', '.join(sorted(stray))}")
        env = {**os.environ, "PATH": f"{tools.newest_ansible()}/bin:{os.environ['PATH']}", "ANSIBLE_COLLECTIONS_PATH": scratch}
        del env["PYTHONPATH"]
        sh("ansible-galaxy", "collection", "install", tarball, env=env, cwd=scratch)
        lint = ["antsibull-docs", "lint-collection-docs", "--plugin-docs", "ansible_collections/torchyard/cluster"]
        subprocess.run(lint, env=env, cwd=scratch, check=True)
        output = sh("python", "-m", "galaxy_importer.main", tarball, env=env, cwd=scratch)
        if "Importer processing completed successfully" not in output or "ERROR" in output or "WARNING" in output:
            sys.exit(f"{output}\ngalaxy-importer found fault with the collection")
    print("antsibull-docs and galaxy-importer accept the collection")


main()
