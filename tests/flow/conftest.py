import dataclasses
import json

import pytest

from flow.harness import CPU_IMAGE, Run, Site


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A site and a run on it, which several tests read. A test that goes on from there copies the site."""

    site: Site
    run: Run


@pytest.fixture
def site(tmp_path):
    """Three CPU nodes that have never been deployed."""
    return Site(tmp_path / "site", n1="cpu", n2="cpu", n3="cpu")


@pytest.fixture(scope="session")
def first_deployment(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("first"), n1="cpu", n2="cpu", n3="cpu")
    return Outcome(site, site.run("pytorch", with_workers=True))


@pytest.fixture
def deployed(first_deployment, tmp_path):
    """The three nodes, running the first version of their image."""
    return first_deployment.site.copy(tmp_path / "site")


@pytest.fixture(scope="session")
def first_upgrade(first_deployment, tmp_path_factory):
    site = first_deployment.site.copy(tmp_path_factory.mktemp("upgrade") / "site")
    site.publish(CPU_IMAGE, 2)
    return Outcome(site, site.run("pytorch", with_workers=True, pytorch_update=True))


@pytest.fixture
def upgraded(first_upgrade, tmp_path):
    """The three nodes, running the second version of their image and holding the first."""
    return first_upgrade.site.copy(tmp_path / "site")


@pytest.fixture
def omnia_site(tmp_path):
    """One CPU node, and the input folder of Omnia's that names its image."""
    site, folder = Site(tmp_path / "site", n1="cpu"), tmp_path / "input"
    package, _, tag = CPU_IMAGE.rpartition(":")
    (folder / "config/ubuntu/22.04").mkdir(parents=True)
    (folder / "software_config.json").write_text('{"cluster_os_type": "ubuntu", "cluster_os_version": "22.04"}')
    listing = {"pytorch_cpu": {"cluster": [{"package": package, "tag": tag, "type": "image"}]}}
    (folder / "config/ubuntu/22.04/pytorch.json").write_text(json.dumps(listing))
    site.group_vars["all"] = {"pytorch_omnia_input": str(folder)}
    return site, folder
