"""The lab's own dockerd, in a network namespace with no route out. The machine's Docker is left alone."""

import ctypes
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import docker

from .cache import CACHE, LAB, RUNTIME, say

SOCKET = f"unix://{RUNTIME}/docker.sock"
LOG = CACHE / f"dockerd-{LAB}.log"


def pid():
    """The daemon's process id, or None. The command line is checked because ids get reused."""
    try:
        number = int((RUNTIME / "docker.pid").read_text())
        return number if str(RUNTIME).encode() in Path(f"/proc/{number}/cmdline").read_bytes() else None
    except (OSError, ValueError):
        return None


def client():
    return docker.DockerClient(SOCKET, version="auto", timeout=600)


def wait_for(what, ready, seconds=90):
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.2)


def _answers():
    try:
        return client().ping()
    except (docker.errors.DockerException, OSError):
        return False


def _start():
    if pid():
        return
    say("starting a private dockerd")
    RUNTIME.mkdir(exist_ok=True)
    (RUNTIME / "docker.pid").unlink(missing_ok=True)
    (RUNTIME / "daemon.json").write_text(json.dumps({
        "data-root": str(CACHE / f"docker-{LAB}"), "exec-root": "/run/docker", "pidfile": str(RUNTIME / "docker.pid"),
        "hosts": [SOCKET], "bridge": "none", "iptables": False, "ip6tables": False, "ip-forward": False,
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        # Docker answers for the lab's own names. No server answers for any other, so a lookup should soon give up.
        "dns": ["127.0.0.1"], "dns-opts": ["timeout:1"],
    }))  # fmt: skip
    # A /run of its own keeps this daemon from adopting the machine's containerd.
    script = (
        'ip link set lo up && mount --bind "$0" /mnt && mount -t tmpfs tmpfs /run && mkdir "$0" && mount --move /mnt "$0"'
        ' && exec dockerd --config-file "$0/daemon.json"'
    )
    with open(LOG, "w") as log:
        process = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", script, RUNTIME],
                                   stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)  # fmt: skip
    wait_for("dockerd", lambda: process.poll() is not None or _answers())
    if process.poll() is not None:
        raise RuntimeError(f"dockerd did not start:\n{LOG.read_text()[-2000:]}")


def stop():
    if number := pid():
        os.kill(number, signal.SIGTERM)
        wait_for("dockerd to stop", lambda: not pid())


def enter():
    """Move this process, and all that it starts from now on, into the lab's network. A proxy would be out of reach there."""
    _start()
    with open(f"/proc/{pid()}/ns/net") as network:
        if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), 0):
            raise OSError(ctypes.get_errno(), "cannot enter the lab's network")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    # All labs have the same addresses, after which Ansible names its ssh sockets.
    os.environ.update(DOCKER_HOST=SOCKET, ANSIBLE_SSH_CONTROL_PATH_DIR=str(RUNTIME / "ssh"))
