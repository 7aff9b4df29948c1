import functools
import os
import uuid

import jinja2
import pytest
from hypothesis import settings
from lab import hardware
from lab.cache import CHECKOUT

from plugins.module_utils._node import image_folders
from plugins.module_utils._system import process
from unit.modules import registry_host, run, world  # noqa: F401  (fixtures)
from unit.one_node import one_node  # noqa: F401  (a fixture)

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def apart_from_this_machine(tmp_path_factory, monkeypatch):
    """Whoever started the tests with sudo is no user of pytorch-run, and no image's answer outlasts a test."""
    monkeypatch.delenv("SUDO_UID", raising=False)
    monkeypatch.setattr(image_folders, "ROOTS_ANSWERS", str(tmp_path_factory.getbasetemp() / f"answers-{uuid.uuid4()}"))


class CompiledTemplates(jinja2.BytecodeCache):
    """Keeps templates in memory. Jinja compiles one again if its text has changed."""

    def __init__(self):
        self.compiled = {}

    def load_bytecode(self, bucket):
        bucket.bytecode_from_string(self.compiled.get(bucket.key, b""))

    def dump_bytecode(self, bucket):
        self.compiled[bucket.key] = bucket.bytecode_to_string()


@pytest.fixture(scope="session", autouse=True)
def without_needless_work():
    """No test's file need outlast a power cut, and each template is compiled only once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda _descriptor: None)
        patch.setattr(
            jinja2.Environment, "__init__", functools.partialmethod(jinja2.Environment.__init__, bytecode_cache=CompiledTemplates())
        )
        yield


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """A simulated machine, whose vendor tools are the only programs on PATH."""
    monkeypatch.setenv("PATH", str(tmp_path / "root/bin"))
    monkeypatch.setattr(process, "EXTRA_PATH", ())
    return hardware.Tree(tmp_path / "root")


@pytest.fixture(scope="session")
def captures():
    folder = CHECKOUT.parent / "shared/captures"
    if not folder.is_dir():
        pytest.skip("the captures of real hardware are not beside this checkout, in ../shared/captures")
    return folder
