"""What a researcher installs before a home install."""

import sys

from .cache import cached, sh


def ansible_core():
    """A folder with the wheels of ansible-core, for the nodes' Python."""

    def build(folder):
        sh(
            sys.executable,
            "-m",
            "pip",
            "download",
            "--quiet",
            "--only-binary=:all:",
            "--python-version=3.11",
            "--dest",
            folder,
            "ansible-core",
        )

    return cached("ansible-wheels", "3.11", build)
