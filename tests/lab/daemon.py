"""The lab's own dockerd, in a network namespace with no route out. The machine's Docker is left alone."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import docker

from .cache import CACHE, RUNTIME, say

SOCKET = f"unix://{RUNTIME}/docker.sock"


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


def start():
    if pid():
        return
    say("starting a private dockerd")
    RUNTIME.mkdir(exist_ok=True)
    (RUNTIME / "docker.pid").unlink(missing_ok=True)
    (RUNTIME / "daemon.json").write_text(json.dumps({
        "data-root": str(CACHE / "docker"), "exec-root": "/run/docker", "pidfile": str(RUNTIME / "docker.pid"),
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
    with open(CACHE / "dockerd.log", "w") as log:
        process = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", script, RUNTIME],
                                   stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)  # fmt: skip
    wait_for("dockerd", lambda: process.poll() is not None or _answers())
    if process.poll() is not None:
        raise RuntimeError(f"dockerd did not start:\n{(CACHE / 'dockerd.log').read_text()[-2000:]}")


def stop():
    if number := pid():
        os.kill(number, signal.SIGTERM)
        wait_for("dockerd to stop", lambda: not pid())


def inside():
    return bool(pid()) and os.path.samefile("/proc/self/ns/net", f"/proc/{pid()}/ns/net")


def enter(argv):
    """Replace this process with argv, inside the lab's network. A proxy would be out of reach there."""
    if not pid():
        raise SystemExit("The lab is not running. Start it with: make lab-up")
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    os.execvpe("nsenter", ["nsenter", f"--net=/proc/{pid()}/ns/net", *argv], {**env, "DOCKER_HOST": SOCKET})
