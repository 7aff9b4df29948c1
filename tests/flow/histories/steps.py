"""Chooses the steps of a history. Each is a line of Python, so that a failure can be replayed from what it prints."""

import random

from flow.histories.settings import IMAGES, UNNAMED, VENDORS
from flow.histories.team import ADMINS, CLUSTERS, REPLICA

RUNS = 6  # in a history, before its ending
NAMES = ("prod", "stable", "next", "lts", "paper", "course", "nightly", "trial", "spare", "extra")

# Where a history may begin: the beginning that each builds on, and its own steps.
BEGINNINGS = {
    "fresh": (None, []),
    "deployed": ("fresh", ["deploy()", "deploy(cluster='staging')", "fetch_lock_files('second')", "publish()"]),
    "updated": ("deployed", ["deploy(update=True)", "fetch_lock_files('second')", "publish()"]),
    "diverged": ("updated", ["deploy(admin='second', update=True)", "publish()"]),
    "held": ("updated", ["roll_back(limit=['c2'])", "fetch_lock_files('second')"]),
    "replicated": ("updated", ["add_replica()", "deploy()", "fetch_lock_files('second')"]),
    "just named": ("deployed", ["edit('rename', '', 'prod')", "deploy()"]),
    "named": ("just named", ["deploy(update=True)", "fetch_lock_files('second')", "publish()"]),
    "just added": ("just named", ["edit('add', 'next')", "edit('add', 'lts', ['old-cpu'])", "deploy()", "deploy(update=True)"]),
    "several": ("just added", ["publish()", "deploy(update='next')", "fetch_lock_files('second')", "publish()"]),
}
BEGINNING_WEIGHTS = {"fresh": 1, "deployed": 2, "updated": 3, "diverged": 1, "held": 3, "replicated": 2, "named": 3, "several": 4}


def step(method, *arguments, **keywords):
    """Write a call of one of Team's methods, without the keywords that are not set."""
    words = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in keywords.items() if value)]
    return f"{method}({', '.join(words)})"


def take(team, line):
    eval(f"team.{line}", {"team": team})


class Chooser:
    """Each move yields steps, and the team takes each step before the move goes on."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.beginning = self.weighted(BEGINNING_WEIGHTS)
        self.team = self.prod = None
        self.runs = 0
        self.has_used_staging = False

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def chance(self, probability):
        return self.random.random() < probability

    def steps(self, team):
        self.team, self.prod = team, team.clusters["prod"]
        while self.runs < RUNS:
            yield from self.weighted(self.moves())()
        yield from (step("bring_up", host) for host in sorted(team.down))
        for cluster in CLUSTERS if self.has_used_staging else ["prod"]:
            yield from self.deploy_everywhere(cluster)
        if not self.prod.up_to_date:  # A node that adopt had missed knew more than the lock file.
            yield from self.deploy_everywhere("prod")

    def deploy_everywhere(self, cluster):
        admin = yield from self.catch_up(cluster)
        yield step("deploy", admin=admin, cluster=cluster)

    def moves(self):
        prod = self.prod
        is_settled = prod.identity is not None and not prod.has_new_settings and not prod.lacks_record
        return {
            self.deploy: 8,
            self.update: 14,
            self.roll_back: 14,
            self.prune: 14 if prod.waiting else 6,
            self.adopt: 2,
            self.edit: 0 if prod.has_new_settings else 22,
            self.publish: 3,
            self.take_down: 8,
            self.bring_up: 8 if self.team.down else 0,
            self.reboot: 8,
            self.fetch: 0 if prod.lacks_record else 4,
            self.lose_state: 0 if prod.lacks_record else 2,
            self.lose_record: 2 if is_settled and not prod.bundled else 0,
            self.lose_everything: 3 if is_settled and not prod.bundled else 0,
            self.import_bundle: 5 if is_settled else 0,
        }

    def catch_up(self, name="prod"):
        """Return an admin who is up to date, after the steps that this takes."""
        cluster, admin = self.team.clusters[name], self.random.choice(ADMINS)
        if admin in cluster.up_to_date:
            return admin
        if cluster.up_to_date and self.chance(0.5):
            return min(cluster.up_to_date)
        if cluster.up_to_date:
            yield step("fetch_lock_files", admin)
        else:
            self.runs += 1
            yield step("adopt", admin=admin, cluster=name)
        return admin

    def limit(self, name, probability):
        """Choose some of the nodes, of which one at least is up, or else no limit."""
        hosts = self.random.sample(sorted(CLUSTERS[name]), self.random.randint(1, len(CLUSTERS[name]) - 1))
        return sorted(hosts) if self.chance(probability) and set(hosts) - self.team.down else None

    def run(self, method, limited=0.3, may_be_elsewhere=True, **keywords):
        # While the record is lost, nothing can tell that a checkout is stale. And no record keeps its images from another cluster's prune.
        is_elsewhere = may_be_elsewhere and not self.prod.has_lost_record and self.chance(0.12)
        name = "staging" if is_elsewhere else "prod"
        self.has_used_staging |= is_elsewhere
        is_careless = may_be_elsewhere and not self.prod.lacks_record and self.chance(0.2)
        admin = self.random.choice(ADMINS) if is_careless else (yield from self.catch_up(name))
        kill = self.random.randint(1, 40) if self.chance(0.12) and not self.prod.lacks_record else None
        if is_elsewhere and keywords.get("update"):
            keywords["update"] = True
        self.runs += 1
        yield step(method, admin=admin, cluster=is_elsewhere and name, limit=self.limit(name, limited), kill=kill, **keywords)

    def deploy(self):
        yield from self.run("deploy", staged=self.chance(0.05))

    def update(self):
        if self.chance(0.7):
            yield step("publish")
        names = dict.fromkeys((name for name in self.prod.settings.versions if name), 2)
        update = self.weighted({True: 6, "cpu": 2, "nvidia": 1, "default": 1, "held": 1, **names})
        yield from self.run("deploy", update=update, staged=self.chance(0.2))

    def roll_back(self):
        yield from self.run("roll_back", limited=0.45)

    def prune(self):
        yield from self.run("prune", limited=0.2)

    def adopt(self):
        yield from self.run("adopt", limited=0)

    def edits(self):
        """Return the possible edits of each kind."""
        settings, bundled = self.prod.settings, self.prod.bundled
        named = [name for name in settings.versions if name]
        others = [name for name in named if name != settings.default]
        unused = next(name for name in NAMES if name not in settings.identities)
        earlier = [(name, old) for name in named for old, each in settings.identities.items() if each == settings.versions[name].identity]
        choices = [[], [], ["old-cpu"], ["old-cpu", "old-nvidia"], ["nvidia"]]
        has_usual_images = all(settings.image_of(settings.default, vendor) == vendor for vendor in VENDORS)
        wide = [name for name in named if len(settings.versions[name].images) != 1]
        narrowings = [(name, image) for name in wide for image in settings.versions[name].images or VENDORS]
        return {
            "rename": [("rename", name, unused) for name in settings.versions],
            "rename the default": [("rename", settings.default, unused)],
            "rename back": [("rename", name, old) for name, old in earlier if old not in (name, UNNAMED)],
            "un-name": [("rename", settings.default, UNNAMED)] if settings.default and has_usual_images else [],
            "add": [("add", unused, images) for images in choices if len(named) < 3 and set(images) <= set(bundled or IMAGES)],
            "remove": [("remove", name) for name in others],
            "bring back": [("bring_back", name) for name in settings.removed],
            "narrow": [("narrow", name, image) for name, image in narrowings if image in VENDORS or name != settings.default],
            "reorder": [("reorder",)] if len(named) > 1 else [],
            "change the default": [("make_default", name) for name in others],
        }

    def edit(self):
        """A run follows each edit, because two edits at once, such as a removal and an addition, would be a third."""
        edits = self.edits()
        weights = {kind: {"change the default": 5, "reorder": 1}.get(kind, 2) for kind in edits if edits[kind]}
        yield step("edit", *self.random.choice(edits[self.weighted(weights)]))
        yield from self.run("deploy", may_be_elsewhere=False, update=self.chance(0.08), staged=self.chance(0.08))

    def publish(self):
        yield step("publish", self.random.sample(sorted(IMAGES), 2))

    def take_down(self):
        up = sorted(set(CLUSTERS["prod"]) - self.team.down)
        replicas = [REPLICA] if "pytorch_registry_replicas" in self.team.site.groups else []
        if len(up) > 1:
            yield step("take_down", self.random.choice(up + replicas))

    def bring_up(self):
        yield step("bring_up", self.random.choice(sorted(self.team.down)))

    def reboot(self):
        hosts = sorted(CLUSTERS["prod"])
        if not self.prod.lacks_record:
            yield step("reboot_diskless", *(hosts if self.chance(0.25) else [self.random.choice(hosts)]))
            if self.chance(0.5):
                yield from self.run("deploy", limited=0, may_be_elsewhere=False)

    def fetch(self):
        yield step("fetch_lock_files", self.random.choice(ADMINS))

    def lose_state(self):
        yield step("lose_state", self.random.choice(ADMINS))

    def lose_record(self):
        admin = yield from self.catch_up()
        yield step("lose_record")
        self.runs += 1
        yield step("deploy", admin=admin, limit=self.limit("prod", 0.3))

    def lose_everything(self):
        views = self.team.views()
        deployed = [host for host in CLUSTERS["prod"] if views[host].running and host not in self.team.down]
        if deployed:
            yield step("lose_everything")
            spared = self.random.choice(deployed)
            yield from (step("take_down", host) for host in CLUSTERS["prod"] if host != spared and self.chance(0.4))
            yield from self.catch_up()

    def import_bundle(self):
        admin = yield from self.catch_up()
        yield step("publish")
        self.runs += 1
        yield step("import_bundle", admin)
