"""Runs playbooks against lab machines as an admin would, and reads what came of it."""

import base64
import json
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from . import cluster, hardware, images, machines, nvidia_tools, tools
from .cache import CHECKOUT, cached, sh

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


def _store_of(node):
    """Our path of a node's /var/lib/containerd."""
    return next(mount["Source"] for mount in node.container.attrs["Mounts"] if mount["Destination"] == "/var/lib/containerd")


def _store_with_torch():
    def build(folder):
        machines.resume_registry(machines.Machine("upstream"))
        cluster.publish_torch("lab/keeper:1")
        node = machines.boot("keeper")
        node.sh(f"nerdctl --insecure-registry pull --quiet {KEEPER}; systemctl stop containerd")
        sh("cp", "--archive", "--link", _store_of(node), folder / "store")
        node.remove()

    recipe = (machines.image(), images.base_layer()["digest"], images.torch_layer()["digest"], KEEPER)
    return cached("containerd-store", recipe, build) / "store"


def keep_torch(nodes):
    """Give nodes with Debian 12's containerd an image that Torchyard does not know. Its layers are PyTorch's, and outlast reset().

    Unpacking them takes most of a first deployment, so each node gets hard links to one cached store. No test may damage those files.
    """
    kept = _store_with_torch()

    def link(node):
        if KEEPER not in node.run("ctr images list -q").text:
            node.sh("systemctl stop containerd; rm -rf /var/lib/containerd/*")
            sh("cp", "--archive", "--link", f"{kept}/.", _store_of(node))
            node.sh('for file in /var/lib/containerd/*/*.db; do cp "$file" "$file.own"; mv "$file.own" "$file"; done')
            node.sh("systemctl start containerd")

    each(link, nodes)


def reset(nodes):
    each(lambda node: node.sh(hardware.UNPLUG + nvidia_tools.UNPLUG + machines.LIFT_LINK_CAP + RESET), nodes)


def image_names(node, namespace="default"):
    return set(node.sh(f"ctr -n {namespace} images list -q 2>/dev/null").split()) - {KEEPER}


def file_in_image(node, image, path, engine="nerdctl"):
    """A file's text, as a container of the image reads it. It comes through a folder, since nerdctl may drop a quick command's output."""
    copy = f"{engine} run --rm --pull=never --network=none --volume=$out:/out {image} cp {path} /out/text 2>/dev/null"
    return node.sh(f"out=$(mktemp -d); {copy}; cat $out/text; rm -r $out")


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


def secrets_of(registry):
    """The registry's password, and the login as it is sent."""
    password = password_of(registry)
    return [password, base64.b64encode(f"torchyard:{password}".encode()).decode()]


def can_pull(head, name):
    """Whether every part of an image can be read from Torchyard's registry."""
    return (
        head.run(f"skopeo copy -q --all --src-tls-verify=false --src-creds={LOGIN} docker://127.0.0.1:5001/{name} dir:$(mktemp -d)").rc == 0
    )


def executions(output, node):
    """How many commands and files a run with -vvv sent to a node."""
    return len(re.findall(rf"^<{re.escape(node.address)}> SSH: (?:EXEC|PUT)", output, re.MULTILINE))


def version_of(path):
    """What tells one writing of a file from the next, or None if there is no file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def reported_nodes(report, earlier_version):
    """The nodes in the report that a run wrote. A run that wrote no report has none."""
    if version_of(report) in (None, earlier_version):
        return {}
    return json.loads(report.read_text())["nodes"]


class Playbook(subprocess.Popen):
    """A running ansible-playbook. It is killed after PLAYBOOK_SECONDS, so no reader of its stdout waits for ever."""

    def __init__(self, argv, folder, env, report):
        self.report, self.earlier_report = report, version_of(report)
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

    def use_lent_torch(self, name, vendors=("cpu",)):
        """Deploy a tiny image to which each node lends real PyTorch, for tests in which the size of the image is not the point."""
        self.variables.update(pytorch_images=dict.fromkeys(vendors, name), pytorch_binds=[f"{machines.LENT_TORCH}:ro"])
        return cluster.publish_lent_torch(name)

    def boot_with_oldest_torch(self, image, *names):
        """Boot the site's nodes, and publish a tiny image to which they lend real PyTorch 1.13."""
        folder = tools.oldest_torch()
        self.nodes = each(lambda name: self.boot(name, shares=[folder]), names)
        self.variables["pytorch_binds"] = [f"{folder}:ro"]
        cluster.publish_lent_torch(image, folder)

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
        return Run(process.returncode, output, reported_nodes(process.report, process.earlier_report))

    def play(self, playbook="pytorch", *arguments, fails=False, **variables):
        """Run a playbook, and assert whether it fails."""
        return self.finish(self.start(playbook, *arguments, **variables), fails)
