"""All that can happen to the clusters. Each public method of Team is a step of a history."""

import contextlib
import copy
import io
import shutil
import tempfile
from pathlib import Path

from flow import world
from flow.harness import CPU_IMAGE, REGISTRY_HOST, Site
from flow.histories.bundles import write_bundle
from flow.histories.oracle import Oracle
from flow.histories.pins import RECORD
from flow.histories.settings import IMAGES, VENDORS
from flow.histories.views import DIGESTS, Event, NodeView

ADMINS = ("first", "second")
CLUSTERS = {"prod": {"c1": "cpu", "c2": "cpu", "g1": "nvidia"}, "staging": {"s1": "cpu", "s2": "cpu"}}
REPLICA = "replica"
FOREIGN = {f"{CPU_IMAGE.partition(':')[0]}@{world.digest('pushed by somebody else')}", f"site/app@{world.digest('app')}"}
REFUSALS = {"lock_stale", "lock_missing", "lock_foreign"}


class Cluster:
    """What the admins know of one cluster."""

    def __init__(self, nodes):
        self.nodes = nodes
        self.oracle = Oracle(nodes)
        self.settings = self.oracle.settings
        self.up_to_date = set(ADMINS)  # the admins whose runs must be accepted
        self.identity = None  # once a node has shown it
        self.has_new_settings = True  # No run has gone through since they were edited.
        self.lacks_record = False
        self.has_lost_record = False  # at any time
        self.unadopted = set()  # the nodes that adopt has not seen since the record and all lock files were lost
        self.bundled = {}  # image -> the digest that the last bundle had. From the first bundle on, the cluster has no upstream.
        self.waiting = set()  # those of them that no node has had yet


class Team:
    def __init__(self, folder):
        self.site = Site(folder, **CLUSTERS["prod"], **CLUSTERS["staging"])
        self.clusters = {name: Cluster(nodes) for name, nodes in CLUSTERS.items()}
        self.releases = dict.fromkeys(IMAGES, 1)
        self.down = set()
        self.has_foreign_images = False
        self.last_output = ""
        for name in IMAGES.values():
            self.site.publish(name, 1)

    def copy(self, folder):
        twin = copy.deepcopy(self)
        twin.site = self.site.copy(folder)
        return twin

    # Steps that run no playbook

    def publish(self, images=tuple(IMAGES)):
        for image in images:
            self.releases[image] += 1
            self.site.publish(IMAGES[image], self.releases[image])

    def edit(self, how, *arguments, cluster="prod"):
        getattr(self.clusters[cluster].settings, how)(*arguments)
        self.clusters[cluster].has_new_settings = True

    def add_replica(self):
        self.site.add_replicas(REPLICA)

    def take_down(self, host):
        self.down.add(host)
        self.site.change(host, unreachable=True)

    def bring_up(self, host):
        self.down.discard(host)
        self.site.change(host, unreachable=False)

    def reboot_diskless(self, *hosts):
        with self.site.world() as everything:
            for host in hosts:
                everything.machines[host] = world.Machine(everything.machines[host].hardware, unreachable=host in self.down)
                shutil.rmtree(self.site.folder / "disks" / host, ignore_errors=True)

    def lose_state(self, admin):
        shutil.rmtree(self._state_dir(admin), ignore_errors=True)
        for cluster in self.clusters.values():
            cluster.up_to_date.discard(admin)
            cluster.oracle.lose(admin)

    def lose_record(self):
        cluster = self.clusters["prod"]
        for path in list((self.site.folder / "disks").rglob(f"{cluster.identity}*")):
            path.unlink()
        cluster.oracle.lose(RECORD)
        cluster.lacks_record = cluster.has_lost_record = True

    def lose_everything(self):
        self.lose_record()
        for admin in ADMINS:
            self.lose_state(admin)
        self.clusters["prod"].oracle.lose_everything(self.views())
        self.clusters["prod"].unadopted = set(CLUSTERS["prod"])

    def fetch_lock_files(self, admin):
        """Take the other admin's lock files, as git would."""
        [other] = set(ADMINS) - {admin}
        for path in self._lock_files(admin):
            (self._state_dir(admin) / path).unlink()
        for path, text in self._lock_files(other).items():
            (self._state_dir(admin) / path).parent.mkdir(parents=True, exist_ok=True)
            (self._state_dir(admin) / path).write_text(text)
        for cluster in self.clusters.values():
            cluster.up_to_date = set(ADMINS) if other in cluster.up_to_date else set()

    # Steps that run one. Each takes the admin, the cluster, the hosts of --limit, and the moment of a kill.

    def deploy(self, admin="first", cluster="prod", update=False, staged=False, **how):
        event = self._play("pytorch", admin, cluster, update=update, staged=staged, **how)
        if event and not event.is_unfinished:
            self.clusters[cluster].has_new_settings = self.clusters[cluster].lacks_record = False

    def roll_back(self, admin="first", cluster="prod", **how):
        self._play("rollback", admin, cluster, **how)

    def prune(self, admin="first", cluster="prod", **how):
        self._play("prune", admin, cluster, **how)

    def adopt(self, admin="first", cluster="prod", **how):
        event = self._play("adopt", admin, cluster, **how)
        assert event, "adopt was refused"
        if not event.is_killed and "not_deployed" not in event.errors:
            self.clusters[cluster].up_to_date.add(admin)
            self.clusters[cluster].unadopted -= event.reached

    def import_bundle(self, admin="first"):
        """Bring every image of the settings, as its tag stands."""
        cluster, folder = self.clusters["prod"], Path(tempfile.mkdtemp(dir=self.site.folder))
        used = {name: {cluster.settings.image_of(name, vendor) for vendor in VENDORS} - {None} for name in cluster.settings.versions}
        images = sorted({*VENDORS, *cluster.bundled}.union(*used.values()))
        names = {version: [IMAGES[image] for image in sorted(each)] for version, each in used.items()}
        write_bundle(folder, {IMAGES[image]: self.releases[image] for image in images}, names)
        cluster.bundled = {image: f"{image}#{self.releases[image]}" for image in images}
        cluster.waiting = set()
        assert self._play("bundle_import", admin, "prod", pytorch_bundle=str(folder)), "The import was refused"
        cluster.waiting = set(cluster.bundled.values())
        self._check_images()

    def views(self):
        with self.site.world() as everything:
            return {host: NodeView.of(everything.machines[host]) for nodes in CLUSTERS.values() for host in nodes}

    def _state_dir(self, admin):
        return self.site.folder / admin / ".torchyard"

    def _lock_files(self, admin):
        return {path.relative_to(self._state_dir(admin)): path.read_text() for path in self._state_dir(admin).rglob("lock.json")}

    def _run(self, playbook, admin, name, options, kill, variables):
        cluster, site = self.clusters[name], self.site.neighbour(self.site.folder / admin, f"{name}.json")
        site.groups["pytorch_nodes"], site.group_vars["all"] = list(cluster.nodes), cluster.settings.variables()
        if playbook == "bundle_import":  # The controller is the registry's host, since no stub copies files.
            site.host_vars[REGISTRY_HOST] = {"ansible_connection": "local"}
        with site.world() as everything:
            upstream, everything.kill_in = everything.upstream, kill
            if cluster.bundled or playbook not in ("pytorch", "rollback"):
                everything.upstream = {}
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                run = site.run(playbook, *options, succeeds=None, **variables)
            finally:
                self.last_output = printed.getvalue()
        with site.world() as everything:
            everything.upstream, everything.kill_in, everything.killed = upstream, None, []
            memberships = [everything.machines[host].membership for host in cluster.nodes]
        cluster.identity = next((each["cluster"] for each in memberships if each), cluster.identity)
        return run

    def _play(self, playbook, admin, name, limit=(), kill=None, update=False, staged=False, **variables):
        """Run a playbook and judge it. Returns what happened, or None if the checkout was refused."""
        cluster, before, lock_files = self.clusters[name], self.views(), self._lock_files(admin)
        options = [*([f"--limit={','.join(limit)}"] if limit else []), *(["--skip-tags=pytorch_activate"] if staged else [])]
        run = self._run(playbook, admin, name, options, kill, {**variables, "pytorch_update": update} if update else variables)
        after = self.views()
        newest = {**{image: f"{image}#{number}" for image, number in self.releases.items()}, **cluster.bundled}
        reached = frozenset(limit or cluster.nodes) - self.down
        report = self.site.folder / admin / "pytorch-report/report.json"
        event = Event(playbook, admin, run, report, before, after, reached, bool(limit), staged, update, newest)

        assert "fault in Torchyard" not in run.text, "The run has crashed"
        assert all(after[host] == before[host] for host in set(before) - reached), "A node outside the run has changed"
        # A lock file that adopt has worked out from some nodes may lack what the others know.
        refusals = event.errors & REFUSALS
        needs_adopt = bool(refusals and admin in cluster.up_to_date and cluster.unadopted & reached)
        if refusals and not needs_adopt:
            assert admin not in cluster.up_to_date, f"A checkout that is up to date was refused with {refusals}"
        if refusals and not (needs_adopt and refusals == {"lock_missing"}):
            assert after == before, f"A run that was refused with {refusals} has changed a node"
            cluster.up_to_date = set() if needs_adopt else cluster.up_to_date
            return None

        self._check_status(event, set(limit or cluster.nodes) & self.down)
        cluster.oracle.judge(event)
        if needs_adopt:
            cluster.up_to_date = set()
        elif event.is_killed:
            cluster.up_to_date &= {admin}
        elif self._lock_files(admin) != lock_files:
            cluster.up_to_date = {admin}
        cluster.waiting -= {digest for host in cluster.nodes for digest in after[host].active.values()}
        self._check_images()
        return event

    def _check_status(self, event, unreachable):
        allowed = {"rollback": {"no_previous", "not_deployed"}, "adopt": {"not_deployed"}}.get(event.playbook, set())
        assert event.errors - REFUSALS <= allowed | ({"unreachable"} if unreachable else set()), f"The run has failed with {event.errors}"
        if not event.is_killed and not unreachable:
            assert (event.run.status == 0) == (not event.errors), f"The status is {event.run.status}, with the errors {event.errors}"

    def _check_images(self):
        """Every active and previous image is on its node and in the registry. Others add theirs as soon as there is one."""
        with self.site.world() as everything:
            registry = everything.machines[REGISTRY_HOST].registry
            if registry and not self.has_foreign_images:
                registry.images += sorted(FOREIGN)
                self.has_foreign_images = True
        assert not self.has_foreign_images or set(registry.images) >= FOREIGN, "Somebody else's image has left the registry"
        mirrored = self.site.mirrored() or set()
        for host, view in self.views().items():
            for digest in {*view.active.values(), *view.previous.values()}:
                assert digest in view.pulled, f"{host} has lost {digest}"
                assert DIGESTS[digest] in mirrored, f"The registry has lost {digest}, which {host} has deployed"
        for digest in self.clusters["prod"].waiting:
            assert DIGESTS[digest] in mirrored, f"The registry has lost {digest}, which a bundle has brought"
