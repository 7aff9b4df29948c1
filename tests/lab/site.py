"""Runs playbooks against lab machines as an admin would, and reads what came of it."""

import json
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from . import cluster, hardware, machines, nvidia_tools
from .cache import CHECKOUT

PLAYBOOK_SECONDS = 900
KEEPER = f"{cluster.UPSTREAM}/lab/keeper:1"
PASSWORD = "/etc/torchyard/registry/password"
LOGIN = f"torchyard:$(cat {PASSWORD})"  # for a command on the registry's own host
SNAPSHOT = "find /etc /usr /var/lib /opt -xdev -type f -printf '%p %s %T@\\n' | sort | md5sum"
RESET = f"""
systemctl start containerd
rm -rf /etc/nerdctl /etc/containerd/certs.d /etc/cdi /var/lib/torchyard /usr/local/lib/torchyard /usr/local/bin/pytorch-run /var/lib/kubelet
rm -rf /run/torchyard-*
for space in $(ctr namespaces list -q); do
    nerdctl -n $space ps -aq | xargs -r nerdctl -n $space rm -f
    ctr -n $space images list -q | awk '$0 != "{KEEPER}"' | xargs -r ctr -n $space images remove
done
"""


def each(action, nodes):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(action, nodes))


def keep_torch(nodes):
    """An image that Torchyard does not know holds PyTorch's layers, so that they outlast reset()."""
    machines.resume_registry(machines.Machine("upstream"))  # An earlier test may have left it stopped.
    cluster.publish_torch("lab/keeper:1")
    each(lambda node: node.sh(f"nerdctl --insecure-registry pull --quiet {KEEPER}"), nodes)


def reset(nodes):
    each(lambda node: node.sh(hardware.UNPLUG + nvidia_tools.UNPLUG + machines.LIFT_LINK_CAP + RESET), nodes)


def image_names(node, namespace="default"):
    return set(node.sh(f"ctr -n {namespace} images list -q 2>/dev/null").split()) - {KEEPER}


def active(node):
    """The digest that pytorch-run would start."""
    return re.search(r"@(sha256:\w+)", node.sh("cd; pytorch-run --dry-run"))[1]


def fetched(machine, since=0):
    """The digests of the blobs that a plain registry has served, after the first `since`."""
    return re.findall(r'"GET /v2/\S+/blobs/(sha256:\w+) HTTP', machine.container.logs(stderr=False).decode())[since:]


def blob_requests(head):
    """How many blobs Torchyard's registry has served or taken."""
    return head.sh("journalctl -u torchyard-registry -u torchyard-registry-push -o cat").count("/blobs/")


def password_of(head):
    return head.sh(f"cat {PASSWORD}").strip()


def can_pull(head, name):
    """Whether every part of an image can be read from Torchyard's registry."""
    return (
        head.run(f"skopeo copy -q --all --src-tls-verify=false --src-creds={LOGIN} docker://127.0.0.1:5001/{name} dir:$(mktemp -d)").rc == 0
    )


def executions(output, node):
    """How many commands and files a run with -vvv sent to a node."""
    return len(re.findall(rf"^<{re.escape(node.address)}> SSH: (?:EXEC|PUT)", output, re.MULTILINE))


def _version_of(path):
    """What tells one writing of a file from the next, or None if there is no file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


class Playbook(subprocess.Popen):
    """A running ansible-playbook. It is killed after PLAYBOOK_SECONDS, so no reader of its stdout waits for ever."""

    def __init__(self, argv, folder, env, report):
        self.report, self._earlier_report = report, _version_of(report)
        self.timed_out = False
        super().__init__(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                         stderr=subprocess.STDOUT, text=True, start_new_session=True)  # fmt: skip
        self._timer = threading.Timer(PLAYBOOK_SECONDS, self._time_out)
        self._timer.daemon = True
        self._timer.start()

    def _time_out(self):
        self.timed_out = True
        self.stop()

    def stop(self):
        """Kill its process group, unless it has ended."""
        self._timer.cancel()
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.wait(30)

    def reported_nodes(self):
        """The nodes in the report that this run wrote. A run that wrote no report has none."""
        if _version_of(self.report) in (None, self._earlier_report):
            return {}
        return json.loads(self.report.read_text())["nodes"]


@dataclass
class Run:
    rc: int
    output: str
    nodes: dict

    @property
    def text(self):
        """The output without its line wrapping."""
        return " ".join(self.output.split())

    @property
    def changed(self):
        return sum(map(int, re.findall(r" changed=(\d+) ", self.output)))

    @property
    def statuses(self):
        return {name: node["status"] for name, node in self.nodes.items()}

    def codes(self, name):
        return [problem["code"] for problem in self.nodes[name]["problems"]]


class Site:
    def __init__(self, folder, nodes, head):
        self.folder, self.nodes, self.head = folder, list(nodes), head
        self.upstream = machines.Machine("upstream")
        self.reconnect()
        self.variables, self.others = {}, {}
        self.inventory = folder / "inventory"
        self.lock = folder / ".torchyard/lock.json"
        self.report = folder / "pytorch-report"
        self.ansible = "ansible-playbook"
        self.env = {"PYTHONUNBUFFERED": "1", "ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg")}
        self._booted, self._started = [], []

    def pins(self):
        return json.loads(self.lock.read_text())["images"]

    def reconnect(self):
        """Start the upstream again. Tests stop it to cut a site off, and may leave it so."""
        machines.resume_registry(self.upstream)

    def boot(self, name, **options):
        self._booted.append(name)
        return machines.boot(name, **options)

    def registry(self, **options):
        self._booted.append("site")
        return machines.start_registry("site", **options)

    def close(self):
        for process in self._started:
            process.stop()
        for name in self._booted:
            machines.remove(name)

    def use_tiny(self, name, **image):
        """Deploy an image without PyTorch, for tests that are not about verification."""
        self.variables.update(pytorch_images={"cpu": name}, pytorch_verify_level="none")
        return cluster.publish_tiny(name, **image)

    def write_inventory(self):
        # All nodes at once, since tests need no true rates. Omnia's catalog has the shortest names, and one image for each vendor.
        variables = {"pytorch_verify_concurrency": 0, "pytorch_catalog": "omnia", **self.variables}
        return cluster.write_inventory(self.inventory, self.nodes, self.head, variables, self.others)

    def start(self, playbook, *arguments, **variables):
        path = CHECKOUT / f"playbooks/{playbook}.yml"
        argv = [self.ansible, path if path.exists() else playbook, "-i", self.write_inventory(), "-e", json.dumps(variables), *arguments]
        process = Playbook(argv, self.folder, {**os.environ, **self.env}, self.report / "report.json")
        self._started.append(process)
        return process

    def finish(self, process, fails=False):
        """Wait for a playbook that start() returned, and assert whether it fails."""
        try:
            output = process.communicate(timeout=PLAYBOOK_SECONDS + 30)[0]
        finally:
            process.stop()
        print(output)
        assert not process.timed_out, f"the playbook did not end within {PLAYBOOK_SECONDS} s"
        assert (process.returncode != 0) == fails, f"the playbook exited {process.returncode}"
        assert "Traceback" not in output
        return Run(process.returncode, output, process.reported_nodes())

    def play(self, playbook="pytorch", *arguments, fails=False, **variables):
        """Run a playbook, and assert whether it fails."""
        return self.finish(self.start(playbook, *arguments, **variables), fails)
