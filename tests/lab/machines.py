"""The lab's machines: Docker containers that boot systemd, and plain registries."""

import hashlib
import io
import json
import shlex
import tarfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import docker

from . import daemon, images, node_image, shortcuts, tools
from .cache import cached, sh

NETWORK, GATEWAY = "lab", "10.213.0.1"
COMMAND_SECONDS = 600
OLDEST_PYTHON = "/opt/python-3.9"
LENT_TORCH = "/opt/lent-torch"  # Every machine has the /opt/conda of the lab's images here.
REGISTRY_ADDRESSES = {"upstream": "10.213.0.2", "site": "10.213.0.3"}
MAKING_AN_IMAGE = threading.RLock()  # Machines boot side by side, and their image is made once.
INSTALL = "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -yqq --no-install-recommends"
DOCKER_SETTINGS = json.dumps({"iptables": False, "exec-opts": ["native.cgroupdriver=cgroupfs"]})
LIFT_LINK_CAP = """
if [ -n "$(tc qdisc show dev eth0 root | grep tbf)" ]; then tc qdisc delete dev eth0 root; fi
"""


def credentials():
    """An ssh key, and one self-signed certificate for the lab's plain registries."""

    def build(folder):
        sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", folder / "ssh_key")
        names = ",".join(f"IP:{address}" for address in REGISTRY_ADDRESSES.values())
        (folder / "trust").mkdir()
        sh("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "3650", "-subj", "/CN=Torchyard lab",
           "-addext", f"subjectAltName={names}", "-keyout", folder / "tls.key", "-out", folder / "trust/ca.crt")  # fmt: skip

    return cached("credentials", REGISTRY_ADDRESSES, build)


def image(release=node_image.DEBIAN_RELEASE):
    archive = node_image.root_archive(release)
    client, tag = daemon.client(), f"torchyard-lab:{archive.parent.name}"
    with MAKING_AN_IMAGE:
        if not client.images.list(tag):
            client.api.import_image_from_file(str(archive), *tag.split(":"))
    return tag


def image_with(packages, release):
    """The image with these packages installed, which spares each such machine their installation."""
    if not packages:
        return image(release)
    script = f"{INSTALL} {' '.join(packages)}"
    if "docker.io" in packages:
        script = f"mkdir /etc/docker && echo '{DOCKER_SETTINGS}' >/etc/docker/daemon.json && {script}"
    if "podman" in packages:  # These would run podman beside a test, and unmount its storage when they end.
        script += " && systemctl disable podman.service podman-auto-update.timer"
    client, tag = daemon.client(), f"{image(release)}-{hashlib.sha256(script.encode()).hexdigest()[:12]}"
    with MAKING_AN_IMAGE:
        if not client.images.list(tag):
            container = client.containers.run(image(release), ["sh", "-c", script], network_mode=NETWORK, detach=True)
            assert container.wait()["StatusCode"] == 0, container.logs().decode()
            container.commit(*tag.split(":"))
            container.remove()
    return tag


def _packages_of(engine, release):
    if engine == "docker":
        return ["docker.io"] if release == node_image.DEBIAN_RELEASE else ["docker.io", "docker-cli"]
    return ["podman"] if engine == "podman" else []


def create_network():
    client = daemon.client()
    if not client.networks.list([NETWORK]):
        pool = docker.types.IPAMPool(subnet="10.213.0.0/16", iprange="10.213.4.0/22", gateway=GATEWAY)
        client.networks.create(NETWORK, internal=True, ipam=docker.types.IPAMConfig(pool_configs=[pool]))


@dataclass
class Output:
    rc: int
    text: str


class Machine:
    def __init__(self, name):
        self.name = name
        self.login = None  # the user for Ansible, if that is not the inventory's
        self.container = daemon.client().containers.get(name)

    @property
    def address(self):
        self.container.reload()
        return self.container.attrs["NetworkSettings"]["Networks"][NETWORK]["IPAddress"]

    def run(self, script, user="root", seconds=COMMAND_SECONDS):
        """Run a bash script, and return its status and output. After so many seconds, kill it and raise."""
        start = time.monotonic()
        argv = ["timeout", "--signal=KILL", str(seconds), "bash", "-c", script]
        rc, output = self.container.exec_run(argv, user=user)
        text = output.decode(errors="replace")
        if time.monotonic() - start >= seconds:
            raise TimeoutError(f"{self.name}: {script} did not end within {seconds} s:\n{text}")
        return Output(rc, text)

    def sh(self, script, user="root", seconds=COMMAND_SECONDS):
        """Run a bash script and return its output. Raise if any of its commands fails, in a pipeline too."""
        done = self.run(f"set -e -o pipefail; {script}", user, seconds)
        if done.rc:
            raise RuntimeError(f"{self.name}: {script} exited {done.rc}:\n{done.text}")
        return done.text

    def copy_in(self, source, destination):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(source, destination.lstrip("/"))
        self.container.put_archive("/", packed.getvalue())

    def write(self, path, text, mode="644"):
        self.sh(f"printf %s {shlex.quote(text)} | install -D -m {mode} /dev/stdin {shlex.quote(path)}")

    def install(self, *packages):
        self.sh(f"{INSTALL} {' '.join(packages)}")

    def cap_link(self, rate):
        """Limit what the machine sends to a rate in tc's words, such as "100mbit". None lifts the limit.

        What it receives is not limited, so cap the side that serves.
        """
        if rate is None:
            self.sh(LIFT_LINK_CAP)
        else:
            self.sh(f"tc qdisc replace dev eth0 root tbf rate {shlex.quote(rate)} burst 512kb latency 50ms")

    def remove(self):
        self.container.remove(force=True, v=True)


def remove(name):
    for container in daemon.client().containers.list(all=True, filters={"name": f"^{name}$"}):
        container.remove(force=True, v=True)


def _has_booted(machine, systemd):
    """Whether systemd has finished starting, and sshd and containerd run."""
    if not systemd:
        return machine.run("test -S /run/containerd/containerd.sock").rc == 0
    # "degraded" is finished too: some units cannot work in a container.
    if machine.run("systemctl is-system-running").text.strip() not in ("running", "degraded"):
        return False
    return machine.run("systemctl is-active ssh containerd").text.split() == ["active", "active"]


def boot(name, engine="nerdctl", nerdctl="2.0.3", packages=(), shares=(), disks=None, systemd=True, release=node_image.DEBIAN_RELEASE):
    """Start a machine. engine is nerdctl, podman, docker or None. A hundred systemds would run out of inotify instances.

    packages are installed already. shares are paths of ours that it can read.
    disks is its path -> a folder of ours, which stands for a cluster file system.
    """
    remove(name)
    binds = [f"{path}:{path}:ro" for path in shares] + [f"{ours}:{path}" for path, ours in (disks or {}).items()]
    binds += [f"{tools.oldest_python()}:{OLDEST_PYTHON}:ro", f"{images.unpacked_torch()}:{LENT_TORCH}:ro", *shortcuts.ON_EVERY_MACHINE]
    if engine == "nerdctl":
        binds.append(f"{tools.nerdctl(nerdctl)}:/usr/local/bin/nerdctl:ro")
    api = daemon.client().api
    # Not "privileged": that asks for CAP_SYS_RESOURCE, which some build machines lack.
    host_config = api.create_host_config(
        binds=binds, network_mode=NETWORK, cgroupns="private", tmpfs={"/run": "exec", "/run/lock": ""},
        cap_add=["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "SYS_NICE", "DAC_READ_SEARCH"],
        security_opt=["seccomp=unconfined", "apparmor=unconfined"], device_cgroup_rules=["a *:* rwm"],
    )  # fmt: skip
    host_config.update(MaskedPaths=[], ReadonlyPaths=[])
    stores = ["/var/lib/containerd", "/var/lib/containers", "/var/lib/docker"]
    bare = "mkdir /run/sshd; /usr/sbin/sshd; exec containerd"
    command = ["/sbin/lab-init"] if systemd else ["sh", "-c", bare]
    root = image_with([*_packages_of(engine, release), *packages], release)
    api.create_container(root, command, name=name, hostname=name, host_config=host_config,
                         environment={"container": "docker"}, volumes=stores, stop_signal="SIGRTMIN+3")  # fmt: skip
    api.start(name)
    machine = Machine(name)
    daemon.wait_for(f"{name} to boot", lambda: _has_booted(machine, systemd))
    key = Path(f"{credentials()}/ssh_key.pub").read_text()
    for home in ("/root", "/home/deploy"):
        machine.write(f"{home}/.ssh/authorized_keys", key)
    return machine


def start_registry(name, tls=True, htpasswd=None):
    """Start a plain Distribution registry on port 5000, standing for one that Torchyard does not own."""
    remove(name)
    config = {"version": 0.1, "storage": {"filesystem": {"rootdirectory": "/data"}}, "http": {"addr": ":5000"}}
    if tls:
        config["http"]["tls"] = {"certificate": "/lab/trust/ca.crt", "key": "/lab/tls.key"}
    if htpasswd:
        config["auth"] = {"htpasswd": {"realm": name, "path": "/htpasswd"}}
    api = daemon.client().api
    api.create_container(
        image(), ["sh", "-c", f'echo "$0" >/config.yml; echo "$1" >/htpasswd; exec {node_image.REGISTRY_BINARY} serve /config.yml',
                  json.dumps(config), htpasswd or ""],
        name=name, volumes=["/data"], stop_signal="SIGKILL",
        host_config=api.create_host_config(binds=[f"{credentials()}:/lab:ro"], network_mode=NETWORK),
        networking_config=api.create_networking_config({NETWORK: api.create_endpoint_config(ipv4_address=REGISTRY_ADDRESSES[name])}),
    )  # fmt: skip
    return resume_registry(Machine(name))


def resume_registry(machine):
    machine.container.start()
    daemon.wait_for(f"{machine.name} to listen", lambda: machine.run("exec 3<>/dev/tcp/127.0.0.1/5000").rc == 0)
    return machine
