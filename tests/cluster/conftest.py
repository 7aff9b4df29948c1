"""These tests run real playbooks against the lab. Each folder is an area, and docs/dev/testing.md says how to run them."""

import pytest
from lab import cluster, daemon, hpc, machines, shortcuts
from lab.site import Site, keep_torch, reset

NODES = ("node1", "node2", "node3")


def pytest_runtest_logreport(report):
    """Shows a failure at once, since the summary may be an hour away."""
    if report.failed:
        print(f"\n{report.nodeid} failed:\n{report.longreprtext}\n{report.capstdout}", flush=True)


@pytest.fixture(scope="session", autouse=True)
def in_the_lab():
    """Takes this process into its lab."""
    daemon.enter()
    shortcuts.take()


@pytest.fixture(scope="module", autouse=True)
def lab_is_up(in_the_lab):
    """Starts the lab unless it is up. It stays up afterwards."""
    if not cluster.is_up(len(NODES)):
        cluster.up(len(NODES))


@pytest.fixture(scope="module")
def lab(lab_is_up):
    """The three nodes, which have PyTorch's layers already."""
    nodes = [machines.Machine(name) for name in NODES]
    keep_torch(nodes)
    return nodes


@pytest.fixture
def empty_site(tmp_path):
    """For a test that boots its own nodes. The head may already run the registry."""
    made = Site(tmp_path, [], machines.Machine("head"))
    yield made
    made.close()


@pytest.fixture
def site(lab, empty_site):
    """With the lab's three nodes, as if Torchyard had not deployed to them."""
    reset(lab)
    empty_site.nodes = list(lab)
    return empty_site


@pytest.fixture
def centre(tmp_path):
    """A login node and two compute nodes with a shared file system, to which nothing has been deployed."""
    site = hpc.centre(tmp_path)
    yield site
    site.close()
