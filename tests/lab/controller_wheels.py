"""The wheels of ansible-core, for those who install it from the manual inside the lab."""

import sys

from .cache import cached, sh

NODES_PYTHON, OUR_PYTHON = "3.11", "{}.{}".format(*sys.version_info)


def ansible_core():
    """A folder that serves the nodes' Python and this machine's."""
    versions = sorted({NODES_PYTHON, OUR_PYTHON})

    def build(folder):
        for version in versions:
            options = ["--quiet", "--only-binary=:all:", f"--python-version={version}", "--dest", folder]
            sh(sys.executable, "-m", "pip", "download", *options, "ansible-core")

    return cached("ansible-wheels", versions, build)
