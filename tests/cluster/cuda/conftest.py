"""These tests run the product's scripts on PyPI's CUDA builds of torch, over simulated cards. They need only loopback."""

import contextlib
import os
import signal

import pytest
from lab import cuda_nodes


@pytest.fixture(scope="session", autouse=True)
def in_the_lab():
    """Replaces the fixture that enters the lab."""


@pytest.fixture(scope="module", autouse=True)
def lab_is_up():
    """Replaces the fixture that starts the lab."""


@pytest.fixture(scope="module", params=[cuda_nodes.OLD, cuda_nodes.CURRENT])
def version(request):
    return request.param


@pytest.fixture
def fabric(tmp_path):
    """The folder in which a test's nodes meet. Whatever still runs on them afterwards is ended."""
    yield tmp_path
    for process_id in cuda_nodes.processes_in(tmp_path):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process_id, signal.SIGKILL)
