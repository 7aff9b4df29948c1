"""Ansible packs each module with its imports once in a run, which takes a third of a short run. This keeps the packs for the next run.

They are kept in LAB_PACKED_MODULES, under a checksum of the source that this run would pack, so none is ever out of date.
"""

import hashlib
import importlib
import os
from pathlib import Path

from ansible import constants, release
from ansible.plugins.callback import CallbackBase


def checksum_of_the_source():
    [folder] = importlib.import_module("ansible_collections.torchyard.cluster.plugins").__path__
    checksum = hashlib.sha256(release.__version__.encode())
    for path in sorted(Path(folder).glob("module*/**/*.py")):
        checksum.update(str(path.relative_to(folder)).encode() + path.read_bytes())
    return checksum.hexdigest()


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "keep_packed_modules"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_start(self, playbook):
        kept = Path(os.environ["LAB_PACKED_MODULES"], checksum_of_the_source())
        kept.mkdir(parents=True, exist_ok=True)
        Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache").symlink_to(kept)
