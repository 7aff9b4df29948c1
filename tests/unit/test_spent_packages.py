"""Which of the bundles' packages a prune removes from a hub. Only the hub is asked."""

import pytest

from plugins.module_utils._hub import contents, layout, locks, package_store
from plugins.plugin_utils._fleet import imported_packages
from plugins.plugin_utils._hub import releases
from unit.builders import digest
from unit.hubs import OURS, THEIRS, offer, publish
from unit.test_environment_locks import lock_for, recipe

OLD, NEW, NEWEST = (lock_for(recipe(), numpy=version) for version in "123")
PYTHON = "python-3.11.1"


class Hub:
    def __init__(self, folder):
        self.folder = folder

    def write(self, files, remove=(), cluster=OURS):
        contents.write(False, str(self.folder), cluster, files, remove)

    def bring(self, lock, cluster=OURS):
        for path in package_store.expect(False, str(self.folder), cluster, lock["packages"])["lacking"].values():
            (self.folder / path).touch()
        self.write([imported_packages.lock_in_hub(cluster, lock)], cluster=cluster)

    def as_of_release_1_1(self):
        self.write([], [str(path.relative_to(self.folder)) for path in self.folder.glob("imported/*")])

    def build(self, lock, name, cluster=OURS):
        self.write([{"path": f"envs/{name}/{locks.COPY}", "text": layout.text(lock)}], cluster=cluster)

    def deploy(self, lock, name):
        self.build(lock, name)
        made = offer("2.13", kind="conda")
        made["image"].update(digest=digest(name), local_reference=f"{self.folder}/envs/{name}", programs=[])
        publish(self.folder, {"n1": made}, version=name)

    def prune(self, *retired):
        """Return the packages that are left."""
        hub = releases.with_retired(contents.read(str(self.folder)), set(retired))
        doomed = releases.unused(hub, set(), set())
        self.write([], [*doomed, *imported_packages.spent(hub, OURS, doomed)])
        return sorted(path.name.removesuffix("-0.conda") for path in self.folder.glob("packages/*/*/*"))


@pytest.fixture
def hub(tmp_path):
    made = Hub(tmp_path / "hub")
    made.bring(OLD)
    return made


def test_packages_wait_for_their_environment_and_go_with_it(hub):
    assert hub.prune() == ["numpy-1", PYTHON]
    hub.deploy(OLD, "old")
    assert hub.prune() == ["numpy-1", PYTHON]
    assert hub.prune("old") == []
    hub.bring(OLD)
    assert hub.prune() == ["numpy-1", PYTHON]


def test_a_waiting_bundle_keeps_what_it_shares_with_an_environment_that_goes(hub):
    hub.deploy(OLD, "old")
    hub.bring(NEW)
    assert hub.prune() == ["numpy-1", "numpy-2", PYTHON]
    assert hub.prune("old") == ["numpy-2", PYTHON]


def test_a_bundle_still_waits_after_no_node_accepted_its_environment(hub):
    hub.build(OLD, "rejected")
    assert (hub.prune(), (hub.folder / "envs/rejected").exists()) == (["numpy-1", PYTHON], False)


def test_a_bundle_is_given_up_by_its_clusters_next_one_or_by_deleting_its_lock(hub):
    hub.bring(NEW, THEIRS)
    hub.bring(NEWEST)
    assert hub.prune() == ["numpy-2", "numpy-3", PYTHON]
    (hub.folder / imported_packages.lock_in_hub(OURS, NEWEST)["path"]).unlink()
    assert hub.prune() == ["numpy-2", PYTHON]


def test_another_clusters_environment_keeps_our_packages(hub):
    hub.build(OLD, "theirs", THEIRS)
    hub.bring(NEW)
    assert hub.prune() == ["numpy-1", "numpy-2", PYTHON]


@pytest.mark.parametrize("pattern", ["imported/conda-*", "imported/earlier.json", f"envs/*/{locks.COPY}"])
def test_a_damaged_record_keeps_every_package(hub, pattern):
    hub.deploy(NEWEST, "other")
    hub.bring(NEW)
    next(hub.folder.glob(pattern)).write_text("{")
    assert hub.prune() == ["numpy-1", "numpy-2", PYTHON]


def test_the_packages_of_release_1_1_all_stay_while_one_of_them_waits(hub):
    hub.deploy(OLD, "old")
    hub.bring(NEW)
    hub.as_of_release_1_1()
    hub.bring(NEWEST)
    hub.bring(OLD)
    assert hub.prune() == ["numpy-1", "numpy-2", PYTHON]
    hub.deploy(NEW, "new")
    assert hub.prune("old") == ["numpy-2", PYTHON]
    assert hub.prune("new") == []


def test_a_bundle_of_release_1_1_keeps_what_it_shares_with_an_environment_that_goes(hub):
    hub.deploy(OLD, "old")
    hub.bring(NEW)
    hub.as_of_release_1_1()
    assert hub.prune("old") == ["numpy-1", "numpy-2", PYTHON]
