"""The wheels of ansible-core, for those who install it from the manual inside the lab."""

import sys

from .cache import cached
from .repositories import NODES_PYTHON, download_wheels

OUR_PYTHON = "{}.{}".format(*sys.version_info)


def ansible_core():
    """A folder that serves the nodes' Python and this machine's."""
    versions = sorted({NODES_PYTHON, OUR_PYTHON})

    def build(folder):
        for version in versions:
            download_wheels(folder, ["ansible-core"], version)

    return cached("ansible-wheels", versions, build)
