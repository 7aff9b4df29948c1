"""These tests run real playbooks against the lab: make cluster, or make lab-up and then tests/lab/run pytest tests/cluster."""

import pytest
from lab import daemon, hpc, machines
from lab.site import Site, keep_torch, reset


@pytest.fixture(scope="session")
def lab():
    """The three nodes, with PyTorch's layers unpacked once, which takes most of a first deployment."""
    if not daemon.inside():
        pytest.exit("Run these tests inside the lab: make cluster", 2)
    nodes = [machines.Machine(f"node{number}") for number in (1, 2, 3)]
    keep_torch(nodes)
    return nodes


@pytest.fixture
def site(lab, tmp_path):
    """A cluster that Torchyard has not deployed to, though its head may already run the registry."""
    reset(lab)
    made = Site(tmp_path, lab, machines.Machine("head"))
    yield made
    made.close()


@pytest.fixture
def centre(lab, tmp_path):
    """A login node and two compute nodes with a shared file system, to which nothing has been deployed."""
    site = hpc.centre(tmp_path)
    yield site
    site.close()
