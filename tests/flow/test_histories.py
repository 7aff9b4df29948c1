"""Random histories of two admins, who each have a checkout with the inventories of two clusters that share a registry.

The model knows only what has been asked for. It does not know how Torchyard keeps to that.
"""

import copy
import dataclasses
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from flow.harness import CPU_IMAGE, REGISTRY_HOST, Site
from flow.world import digest, image_digest

ADMINS = ("first", "second")
CLUSTERS = {"prod": ("p1", "p2"), "staging": ("s1", "s2")}
REPOSITORY = CPU_IMAGE.partition(":")[0]
FOREIGN = {f"{REPOSITORY}@{digest('pushed by somebody else')}", f"site/app@{digest('app')}"}
STEPS = 6  # in each history

admins, clusters = st.sampled_from(ADMINS), st.sampled_from(["prod", "prod", "staging"])
limits = st.sampled_from([None, None, 0, 1])  # the one node that a run covers
kills = st.none() | st.integers(1, 30)


@dataclasses.dataclass
class Wishes:
    """What has been asked of one cluster."""

    digests: list = dataclasses.field(default_factory=list)  # the last that was asked for, then those of killed runs since
    held: set = dataclasses.field(default_factory=set)  # the nodes that were rolled back alone
    up_to_date: set = dataclasses.field(default_factory=lambda: set(ADMINS))  # the admins whose runs must be accepted


@dataclasses.dataclass
class Outcome:
    hosts: tuple
    moved: dict  # host -> its new digest
    is_done: bool  # whether the run ended with status 0
    was_killed: bool


class Team:
    """The world, the two checkouts, and the model of them."""

    def __init__(self, folder):
        self.site = Site(folder, **{host: "cpu" for hosts in CLUSTERS.values() for host in hosts})
        self.wishes = {name: Wishes() for name in CLUSTERS}
        self.version, self.has_foreign_images = 1, False

    def copy(self, folder):
        twin = Team.__new__(Team)
        twin.__dict__.update(copy.deepcopy(self.__dict__), site=self.site.copy(folder))
        return twin

    @property
    def newest(self):
        return image_digest(CPU_IMAGE, self.version)

    def state_dir(self, admin):
        return self.site.folder / admin / ".torchyard"

    def previous(self, hosts):
        deployments = {host: self.site.machine(host).deployments["previous"] for host in hosts}
        return {host: each["image"]["digest"] for host, each in deployments.items() if each}

    def play(self, playbook, admin, cluster, limit=None, kill=None, **variables):
        """Run a playbook. No node outside it may change, and a checkout that is up to date must be accepted."""
        site, wishes = self.site.neighbour(self.site.folder / admin, f"{cluster}.json"), self.wishes[cluster]
        site.groups["pytorch_nodes"] = list(CLUSTERS[cluster])
        hosts = CLUSTERS[cluster] if limit is None else CLUSTERS[cluster][limit : limit + 1]
        before = site.running()
        with site.world() as world:
            world.kill_in = kill
        run = site.run(playbook, f"--limit={','.join(hosts)}", succeeds=None, **variables)
        with site.world() as world:
            world.kill_in = None
        moved = {host: now for host, now in site.running().items() if now != before.get(host)}
        assert set(before) <= set(site.running())
        assert set(moved) <= set(hosts)
        assert "fault in Torchyard" not in run.text

        outcome = Outcome(hosts, moved, run.status == 0, run.status < 0)
        if not outcome.is_done and not outcome.was_killed:
            errors = set(re.findall(r"^ERROR (\w+)", run.output, re.MULTILINE))
            if errors <= {"lock_stale", "lock_missing", "lock_foreign"}:
                assert (admin in wishes.up_to_date, moved) == (False, {})
            else:
                assert playbook in ("rollback", "adopt")
                assert errors <= {"no_previous", "not_deployed"}
        return outcome

    def note_writer(self, admin, cluster, outcome):
        """Whoever may have changed the lock file has left the other admin behind."""
        wishes = self.wishes[cluster]
        if outcome.is_done:
            wishes.up_to_date = {admin}
        else:
            wishes.up_to_date &= {admin}

    def deploy(self, admin, cluster, limit=None, kill=None):
        wishes = self.wishes[cluster]
        is_first = not any(host in self.site.running() for host in CLUSTERS[cluster])
        if is_first:
            wishes.digests.append(self.newest)
        outcome = self.play("pytorch", admin, cluster, limit, kill)
        for host, now in outcome.moved.items():
            assert host not in wishes.held
            assert now in wishes.digests
            wishes.digests = wishes.digests[wishes.digests.index(now) :]
        if outcome.is_done:
            assert set(outcome.hosts) <= set(self.site.running())
        if is_first:
            self.note_writer(admin, cluster, outcome)

    def update(self, admin, cluster, limit=None, kill=None, tag_moves=True):
        wishes = self.wishes[cluster]
        self.version += tag_moves
        self.site.publish(CPU_IMAGE, self.version)
        outcome = self.play("pytorch", admin, cluster, limit, kill, pytorch_update=True)
        assert set(outcome.moved.values()) <= {self.newest}
        if outcome.is_done:
            assert {self.site.running()[host] for host in outcome.hosts} == {self.newest}
        if outcome.is_done or outcome.was_killed:
            wishes.held -= set(outcome.hosts if wishes.digests == [self.newest] else CLUSTERS[cluster])
            wishes.digests = [self.newest] if outcome.is_done or outcome.moved else [*wishes.digests, self.newest]
            self.note_writer(admin, cluster, outcome)

    def roll_back(self, admin, cluster, limit=None, kill=None):
        wishes, previous = self.wishes[cluster], self.previous(CLUSTERS[cluster])
        earlier = [*previous.values(), *(self.site.running()[host] for host in wishes.held)]
        outcome = self.play("rollback", admin, cluster, limit, kill)
        assert outcome.moved.items() <= previous.items()
        if limit is not None:
            wishes.held |= {host for host, now in outcome.moved.items() if now not in wishes.digests}
            return
        wishes.digests = list(set(outcome.moved.values())) or [*wishes.digests, *earlier]
        if outcome.is_done or outcome.was_killed or outcome.moved:
            wishes.held = set()
        wishes.up_to_date &= {admin}

    def prune(self, admin, cluster, limit=None, kill=None):
        assert self.play("prune", admin, cluster, limit, kill).moved == {}

    def adopt(self, admin, cluster, kill=None):
        is_deployed = any(host in self.site.running() for host in CLUSTERS[cluster])
        with self.site.world() as world:
            upstream, world.upstream = world.upstream, {}
        outcome = self.play("adopt", admin, cluster, None, kill)
        with self.site.world() as world:
            world.upstream = upstream
        assert outcome.moved == {}
        assert outcome.is_done or outcome.was_killed or not is_deployed
        self.note_writer(admin, cluster, outcome)

    def lose_state(self, admin):
        shutil.rmtree(self.state_dir(admin), ignore_errors=True)
        for wishes in self.wishes.values():
            wishes.up_to_date.discard(admin)

    def fetch_lock_files(self, admin):
        """Take the other admin's lock files, as git would."""
        [other] = set(ADMINS) - {admin}
        for path in self.state_dir(admin).rglob("lock.json"):
            path.unlink()
        for path in self.state_dir(other).rglob("lock.json"):
            place = self.state_dir(admin) / path.relative_to(self.state_dir(other))
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, place)
        for wishes in self.wishes.values():
            wishes.up_to_date = set(ADMINS) if other in wishes.up_to_date else set()

    def check_images(self):
        """Every current and previous image is on its node and in the registry. Others add theirs as soon as there is one."""
        with self.site.world() as world:
            registry = world.machines[REGISTRY_HOST].registry
            if registry and not self.has_foreign_images:
                registry.images += FOREIGN
                self.has_foreign_images = True
        assert not self.has_foreign_images or set(registry.images) >= FOREIGN
        for host, machine in world.machines.items():
            for deployment in filter(None, machine.deployments.values()):
                assert f"{REPOSITORY}@{deployment['image']['digest']}" in registry.images, host
                assert deployment["image"]["digest"] in machine.pulled, host


@pytest.fixture(scope="module")
def beginnings(tmp_path_factory):
    """Where a history may begin, which saves each of them the first runs."""
    fresh = Team(tmp_path_factory.mktemp("fresh"))
    updated = fresh.copy(tmp_path_factory.mktemp("updated") / "team")
    for cluster in CLUSTERS:
        updated.deploy("first", cluster)
    updated.update("first", "prod")
    updated.fetch_lock_files("second")
    diverged = updated.copy(tmp_path_factory.mktemp("diverged") / "team")
    diverged.update("second", "prod")
    return {"diverged": diverged, "updated": updated, "fresh": fresh}


class History(RuleBasedStateMachine):
    def __init__(self, beginnings, folder):
        super().__init__()
        self.beginnings, self.folder = beginnings, Path(tempfile.mkdtemp(dir=folder))

    @initialize(beginning=st.sampled_from(["diverged", "diverged", "updated", "updated", "fresh"]))
    def begin(self, beginning):
        self.team = self.beginnings[beginning].copy(self.folder / "team")

    @rule(admin=admins, cluster=clusters, limit=limits, kill=kills)
    def deploy(self, **how):
        self.team.deploy(**how)

    @rule(admin=admins, cluster=clusters, limit=limits, kill=kills, tag_moves=st.sampled_from([True, True, False]))
    def update(self, **how):
        self.team.update(**how)

    @rule(admin=admins, cluster=clusters, limit=limits, kill=kills)
    def roll_back(self, **how):
        self.team.roll_back(**how)

    @rule(admin=admins, cluster=clusters, limit=limits, kill=kills)
    def prune(self, **how):
        self.team.prune(**how)

    @rule(admin=admins, cluster=clusters, kill=kills)
    def adopt(self, **how):
        self.team.adopt(**how)

    @rule(admin=admins)
    def lose_state(self, admin):
        self.team.lose_state(admin)

    @rule(admin=admins)
    def fetch_lock_files(self, admin):
        self.team.fetch_lock_files(admin)

    @invariant()
    def images_can_be_pulled_and_foreign_ones_stay(self):
        self.team.check_images()

    def teardown(self):
        shutil.rmtree(self.folder)


@pytest.mark.parametrize(("number", "histories"), [(0, 4), *(pytest.param(number, 50, marks=pytest.mark.slow) for number in range(1, 5))])
def test_no_history_changes_an_image_unasked_or_loses_one(beginnings, tmp_path, number, histories):
    # Every step is a playbook's run, so shrinking a failure would take hours.
    limits = settings(
        max_examples=histories,
        stateful_step_count=STEPS,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(lambda: History(beginnings, tmp_path)), settings=limits)
