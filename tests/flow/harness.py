"""Runs the real playbooks, while stubs stand in for the modules.

    site = Site(folder, cpu1="cpu", gpu1="nvidia")
    site.change("gpu1", fails={"image_pull": ["disk_full", "No space left"]})
    run = site.run("pytorch", "--limit=gpu1", succeeds=False, pytorch_update=True)
    run.modules("gpu1"), run.report, run.output, site.machine("gpu1").running

A run is a fork of fork_server.py, in which hosts take turns. For a shipped playbook with no option but --limit, that only calls the steps'
functions. Ansible runs a test's own plays, any other option, and a run `by_ansible`. ansible-playbook itself is started for a run
`with_workers`, for another release of Ansible, and for a site that has ANSIBLE_* variables in its `env`.

world.py lists what a machine has and the faults that it can have. No host is ever contacted, and nothing needs root.
"""

import atexit
import base64
import collections
import copy
import dataclasses
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from lab import hardware, tools
from lab.cache import CHECKOUT
from unit import builders

from flow import world
from plugins.module_utils._system import process

CPU_IMAGE = "docker.io/pytorch/pytorch:2.13.0-cuda12.6-cudnn9-runtime"
GPU_IMAGE = "nvcr.io/nvidia/pytorch:25.12-py3"
V1, V2, V3 = (world.image_digest(CPU_IMAGE, version) for version in (1, 2, 3))
PACKAGES = ("python-3.12.0-0.conda", "pytorch-2.13.0-cpu.conda", "pytorch-2.13.0-cuda.conda", "numpy-1-0.conda")
REGISTRY_HOST = "mirror"
TIME_LIMIT = 180  # seconds for one run
ANSIBLE_FOLDERS = {
    "usual": lambda: Path(sys.executable).parent,
    "oldest": lambda: tools.oldest_ansible() / "bin",
    "newest": lambda: tools.newest_ansible() / "bin",
}


class _UnownedTree(hardware.Tree):
    """Leaves its device files with their creator, since only root could give them away."""

    def device(self, path, gid=0, mode=0o660):
        self.write(path, mode=mode)


@functools.cache
def detected(vendor):
    """Return what the real detection finds on a simulated machine with two of this vendor's cards."""
    with tempfile.TemporaryDirectory() as folder:
        tree = _UnownedTree(folder)
        if vendor == "nvidia":
            hardware.nvidia(tree, hook=True)
        with mock.patch.dict(os.environ, PATH=f"{folder}/bin"), mock.patch.object(process, "EXTRA_PATH", ()):
            facts = builders.facts(tree)
    kept = {key: facts[key] for key in ("platform", "cpu", "accelerator", "store", "support")}
    return {**kept, "engine": {**facts["engine"], "store": facts["store"]["path"]}, "python": "/usr/bin/python3"}


def mitogen():
    """Return the environment that selects Mitogen's strategy."""
    package = Path(importlib.util.find_spec("ansible_mitogen").origin).parent
    return {"ANSIBLE_STRATEGY_PLUGINS": str(package / "plugins/strategy"), "ANSIBLE_STRATEGY": "mitogen_linear"}


def environment_in(folder):
    here = Path(__file__).parent
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "LC_ALL": "C.UTF-8",
        "PYTHONPATH": str(here.parent),
        "PYTHONUNBUFFERED": "1",
        "PYTHONWARNINGS": os.environ.get("PYTHONWARNINGS", ""),
        "PYTHONPYCACHEPREFIX": str(CHECKOUT / ".bytecode_cache"),  # so that no run compiles it all again
        "ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg"),
        "ANSIBLE_CALLBACK_PLUGINS": str(here / "callback_plugins"),
        "TMPDIR": str(folder),  # for what a killed run leaves
    }


@functools.cache
def fork_server():
    """Start fork_server.py, which lasts as long as this process."""
    home = tempfile.TemporaryDirectory()
    environment = environment_in(home.name)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-m", "flow.fork_server"], cwd=home.name, env=environment, text=True, **pipes)
    atexit.register(home.cleanup)
    atexit.register(server.communicate)
    return server


def play(hosts="pytorch_nodes", **keywords):
    return {"hosts": hosts, "gather_facts": False, **keywords}


def use_role(name="pytorch", how="import_role", tasks_from="main", **keywords):
    return {f"ansible.builtin.{how}": {"name": f"torchyard.cluster.{name}", "tasks_from": tasks_from}, **keywords}


def show(label, expression, **keywords):
    """Return a task that prints a value, for Run.shown to read."""
    message = f"SHOWN {label} {{{{ inventory_hostname }}}} {{{{ ({expression}) | to_json | b64encode }}}}"
    return {"ansible.builtin.debug": {"msg": message}, **keywords}


@dataclasses.dataclass(frozen=True)
class Execution:
    host: str
    module: str
    arguments: dict
    check: bool
    become: bool


@dataclasses.dataclass(frozen=True)
class Run:
    status: int
    output: str  # stdout and stderr together
    executions: list
    written: list  # the paths that the controller replaced, once for each time
    report: dict | None  # report.json, if this run wrote it

    def modules(self, host):
        return [each.module for each in self.executions if each.host == host]

    def calls(self, module):
        return [each for each in self.executions if each.module == module]

    def hosts(self, module):
        return sorted({each.host for each in self.calls(module)})

    @property
    def text(self):
        """The output without its line wrapping."""
        return " ".join(self.output.split())

    @property
    def statuses(self):
        return {host: node["status"] for host, node in self.report["nodes"].items()}

    def codes(self, host):
        return builders.codes(self.report["nodes"][host]["problems"])

    @property
    def tasks(self):
        """Each task's name, and all that was printed under it."""
        parts = re.split(r"^TASK \[(.*)\] \**$", self.output.partition("\nPLAY RECAP")[0], flags=re.MULTILINE)
        return list(zip(parts[1::2], parts[2::2]))

    def printed_failure(self, host, words):
        """Whether a task printed as failed for this host, with these words."""
        pattern = rf"^(fatal|failed): \[{host}( -> .*)?\].*{re.escape(words)}"
        return bool(re.search(pattern, self.output, re.MULTILINE))

    @property
    def rows(self):
        """The rows of the last table of nodes, each as column -> text. Two spaces or more separate its columns."""
        header, *lines = re.findall(r"^NODE  .*(?:\n.+)*", self.output, re.MULTILINE)[-1].split("\n")
        titles = list(re.finditer(r"\S+(?: \S+)*", header))
        ends = [title.start() for title in titles[1:]] + [None]
        return [{title[0]: line[title.start() : end].strip() for title, end in zip(titles, ends)} for line in lines]

    @property
    def table(self):
        return {row["NODE"]: row for row in self.rows}

    def recap(self, host):
        line = re.search(rf"^{re.escape(host)} +: (.*)", self.output.partition("\nPLAY RECAP")[2], re.MULTILINE)[1]
        return {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line)}

    def shown(self, label):
        """Return, by host, the values that show() printed under this label."""
        found = re.findall(rf'"msg": "SHOWN {label} (\S+) (\S+)"', self.output)
        return {host: json.loads(base64.b64decode(text)) for host, text in found}


class Site:
    """A controller's folder, an inventory, and the fake cluster behind it. Each keyword is a node and its vendor."""

    def __init__(self, folder, **nodes):
        self.folder = self.world_folder = folder
        self.inventory = "inventory.json"
        self.groups = {"pytorch_nodes": list(nodes), "pytorch_registry_server": [REGISTRY_HOST]}
        self.group_vars, self.host_vars = {}, {}
        self.ansible = os.environ.get("FLOW_ANSIBLE", "usual")  # or oldest, or newest
        self.env = {}
        folder.mkdir(parents=True, exist_ok=True)
        with self.world() as cluster:
            for host, vendor in {**nodes, REGISTRY_HOST: "cpu", "localhost": "cpu"}.items():
                cluster.machines[host] = world.Machine(detected(vendor))
            cluster.publish(CPU_IMAGE, 1)
            cluster.publish(GPU_IMAGE, 1)
            cluster.channel = list(PACKAGES)

    def add_replicas(self, *hosts):
        """Put hosts in the group of replicas. Those that are no nodes are made."""
        self.groups.setdefault("pytorch_registry_replicas", []).extend(hosts)
        with self.world() as cluster:
            for host in hosts:
                cluster.machines.setdefault(host, world.Machine(detected("cpu")))

    def use_hub(self):
        """Give the site a hub. Its files name their own paths, so such a site is of no use to copy."""
        self.group_vars.setdefault("all", {})["pytorch_hub"] = str(self.hub)

    def copy(self, folder):
        """Return a site in the same state, which saves deploying again."""
        twin = copy.deepcopy(self)
        twin.folder = twin.world_folder = shutil.copytree(self.folder, folder)
        return twin

    def checkout(self, folder):
        """Return another admin's folder for the same cluster, with the lock file as it is now, and no history."""
        other = copy.deepcopy(self)
        other.folder = folder
        other.state_dir.mkdir(parents=True)
        other.fetch_lock(self)
        return other

    def fetch_lock(self, other):
        if other.lock_file.exists():
            self.state_dir.mkdir(exist_ok=True)
            shutil.copyfile(other.lock_file, self.lock_file)

    def neighbour(self, folder, inventory="inventory.json", **nodes):
        """Return another cluster, with new nodes and the same registry host."""
        other = copy.deepcopy(self)
        other.folder, other.inventory, other.groups["pytorch_nodes"] = folder, inventory, list(nodes)
        folder.mkdir(exist_ok=True)
        with self.world() as cluster:
            cluster.machines.update({host: world.Machine(detected(vendor)) for host, vendor in nodes.items()})
        return other

    def world(self):
        return world.opened(self.world_folder / "world.json")

    def machine(self, host):
        with self.world() as cluster:
            return cluster.machines[host]

    def running(self):
        """Return the digest that users get, for each host that has an active image."""
        with self.world() as cluster:
            return {host: machine.running for host, machine in cluster.machines.items() if machine.running}

    def mirrored(self, host=REGISTRY_HOST):
        """Return the digests in the registry on a host, or None if there is no registry."""
        registry = self.machine(host).registry
        return {image.partition("@")[2] for image in registry.images} if registry else None

    def change(self, host, **fields):
        """Set fields of a host's Machine, such as its faults."""
        with self.world() as cluster:
            cluster.machines[host] = dataclasses.replace(cluster.machines[host], **fields)

    def publish(self, name, version):
        with self.world() as cluster:
            cluster.publish(name, version)

    def publish_package(self, name, version):
        with self.world() as cluster:
            cluster.channel.append(f"{name}-{version}-0.conda")

    @property
    def hub(self):
        return self.world_folder / "hub"

    @property
    def state_dir(self):
        return self.folder / ".torchyard"

    @property
    def lock_file(self):
        return self.state_dir / "lock.json"

    def pinned(self):
        """Return the lock file's digest for each name."""
        path = self.lock_file
        entries = json.loads(path.read_text())["images"] if path.exists() else {}
        return {name: entry["platforms"][world.PLATFORM]["digest"] for name, entry in entries.items()}

    def history(self, host):
        path = self.state_dir / f"nodes/{host}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def write_inventory(self):
        groups = {
            group: {"hosts": {host: self.host_vars.get(host) for host in hosts}, "vars": self.group_vars.get(group, {})}
            for group, hosts in self.groups.items()
        }
        path = self.folder / self.inventory
        path.write_text(json.dumps({"all": {"children": groups, "vars": self.group_vars.get("all", {})}}))
        return path

    def environment(self):
        return {**environment_in(self.folder), "FLOW_FOLDER": str(self.folder), "FLOW_WORLD": str(self.world_folder), **self.env}

    def _start(self, arguments):
        return subprocess.run(
            [ANSIBLE_FOLDERS[self.ansible]() / "ansible-playbook", *arguments],
            cwd=self.folder,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIME_LIMIT,
            check=False,
            start_new_session=True,
        )

    def _needs_ansible(self, playbook, options, variables):
        """The import of a bundle copies files with Ansible's own modules."""
        has_templates = "{{ " in str((variables, self.group_vars, self.host_vars))
        has_options = any(not option.startswith("--limit=") for option in options)
        is_shipped = isinstance(playbook, str) and playbook != "bundle_import"
        return has_templates or has_options or not is_shipped or self.env or "FLOW_ANSIBLE" in os.environ

    def _fork(self, arguments, in_process):
        server, output, argv = fork_server(), self.folder / "output.txt", ["ansible-playbook", *arguments]
        request = {"argv": argv, "folder": str(self.folder), "environment": self.environment(), "output": str(output)}
        print(json.dumps({**request, "time_limit": TIME_LIMIT, "in_process": in_process}), file=server.stdin, flush=True)
        status = json.loads(server.stdout.readline())
        if status is None:
            raise subprocess.TimeoutExpired(argv, TIME_LIMIT, output.read_text())
        return subprocess.CompletedProcess(argv, status, output.read_text())

    def run(self, playbook, *options, succeeds=True, by_ansible=False, with_workers=False, **variables):
        """Run a shipped playbook by its name, or a list of plays. Each further keyword is an extra variable.

        With succeeds=None, it may end in any way. by_ansible is for a test of what Ansible prints.
        with_workers is for hosts or runs that must overlap.
        """
        if isinstance(playbook, str):
            path = CHECKOUT / f"playbooks/{playbook}.yml"
        else:
            path = self.folder / "play.yml"
            path.write_text(json.dumps(playbook, indent=1))
        log = self.folder / "events.jsonl"
        log.write_text("")
        inventory = str(self.write_inventory())
        arguments = [str(path), "-i", inventory, "-e", json.dumps(variables), *options]
        is_configured = any(name.startswith("ANSIBLE_") for name in self.env)  # The fork server has read its configuration already.
        is_started = with_workers or is_configured or self.ansible != "usual"
        by_ansible = is_started or by_ansible or self._needs_ansible(playbook, options, variables)
        limit = options[0].removeprefix("--limit=") if options else None
        in_process = None if by_ansible else {"path": str(path), "inventory_file": inventory, "limit": limit, "extra_variables": variables}
        ended = self._start(arguments) if is_started else self._fork(arguments, in_process)
        print(ended.stdout)  # pytest shows it if the test fails

        events = collections.defaultdict(list)
        for line in log.read_text().splitlines():
            event = json.loads(line)
            events[event.pop("event")].append(event)
        assert events["started"], "Ansible did not load the stubs"
        assert not events["misuse"], events["misuse"][0]["why"]
        assert succeeds in (None, ended.returncode == 0), f"ansible-playbook ended with status {ended.returncode}"

        written = [Path(event["path"]) for event in events["write"]]
        reports = [path for path in written if path.name == "report.json"]
        report = json.loads(reports[-1].read_text()) if reports else None
        return Run(ended.returncode, ended.stdout, [Execution(**event) for event in events["call"]], written, report)
