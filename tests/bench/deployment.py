"""A deployment beside its floor: one skopeo copy, then nerdctl pull and the probe on all nodes through parallel ssh."""

import contextlib
import json
import re
import shlex
import statistics

from lab import cluster, machines
from lab.cache import CHECKOUT, sh
from lab.site import Site, each, executions

from .measuring import alternate, play, ratio_row, seconds

STORAGE = "/var/lib/torchyard/registry"
REQUEST = json.dumps({"backend": "cpu", "level": "smoke", "timeout": 300, "devices": [{"device": "cpu"}]})
WIPE = """systemctl stop containerd; rm -rf /var/lib/containerd/* /var/lib/torchyard /usr/local/lib/torchyard /usr/local/bin/pytorch-run
systemctl reset-failed; systemctl start containerd; sync"""
# Nodes that share two cores differ at random, and the floor does not measure again.
MEASURE_ONCE = {"pytorch_verify_concurrency": 0, "pytorch_slow_peer_shortfall": 1, "pytorch_slow_history_shortfall": 1}


def ssh(machine, command):
    options = ["-i", machines.credentials() / "ssh_key", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"]
    return sh("ssh", *options, f"root@{machine.address}", command)


def floor(site):
    copy = f"--src-tls-verify=false docker://{cluster.UPSTREAM}/pytorch/pytorch --dest-cert-dir /etc/torchyard/registry/push"
    ssh(site.head, f"skopeo copy --quiet {copy} docker://127.0.0.1:5002/floor")
    image = f"{site.head.address}:5001/floor"
    probe = f"nerdctl run --rm --net none -v /opt/probe:/probe {image} python3 /probe/probe.py {shlex.quote(REQUEST)}"
    assert all("matmul_tflops" in output for output in each(lambda node: ssh(node, f"nerdctl pull --quiet {image} && {probe}"), site.nodes))


def wipe(site):
    """Both start with a running, empty registry, and nodes that trust it."""
    site.head.sh(f"rm -rf {STORAGE}/docker/registry/v2 /var/lib/containers/cache")
    sh("rm", "-rf", site.lock.parent)
    each(lambda node: node.sh(WIPE), site.nodes)


def deployment(folder):
    with contextlib.closing(Site(folder, [], None)) as site:
        site.head, *site.nodes = each(site.boot, ["bench-head", *(f"bench{number}" for number in range(4))])
        each(lambda node: node.copy_in(CHECKOUT / "roles/pytorch/files", "/opt/probe"), site.nodes)
        cluster.publish_tiny("lab/warm-up:1")
        play(site, pytorch_images={"cpu": "lab/warm-up:1"}, pytorch_verify_level="none")
        site.variables.update(MEASURE_ONCE)

        runs = []

        def ours():
            runs.append(play(site))
            return runs[-1].seconds

        def bare():
            return seconds(lambda: floor(site))

        yield ratio_row(
            "First deployment, 4 nodes, over its floor", *alternate(lambda: wipe(site) or ours(), lambda: wipe(site) or bare(), 5), 1.1
        )
        shares = {step: statistics.median(run.seconds_of(step) for run in runs) for step in ("Mirror", "Pull", "Verify")}
        shares["rest"] = statistics.median(run.seconds - run.seconds_of("Mirror|Pull|Verify") for run in runs)
        yield "Its seconds", ", ".join(f"{step.lower()} {time:.0f}" for step, time in shares.items()), None, None
        ours()
        yield ratio_row("Converged run with smoke, 4 nodes, over its floor", *alternate(ours, bare, 5), 1.3)
        yield "Its slowest tasks", runs[-1].slowest(), None, None

        output = play(site, "pytorch", "-vvv").output
        counts = sorted({executions(output, node) for node in site.nodes})
        yield "Its remote executions for each node", ", ".join(map(str, counts)), "exactly 2", counts == [2]
        tasks = sorted(int(done) + int(skipped) for done, skipped in re.findall(r" ok=(\d+) .* skipped=(\d+)", output))
        counted = f"{tasks[0]}; {tasks[-1]} with those that run once"
        yield "Its tasks for each node, skipped ones too", counted, None, None

        node = site.nodes[0]

        node.sh("mv /usr/bin/unpigz /opt/unpigz")

        def pull(prepare):
            node.sh(f"{WIPE}; {prepare}; systemctl restart containerd")
            return seconds(lambda: node.sh(f"nerdctl pull --quiet {site.head.address}:5001/floor"))

        with_it, without = alternate(lambda: pull("cp /opt/unpigz /usr/bin/"), lambda: pull("rm -f /usr/bin/unpigz"))
        yield ratio_row("One node's pull with pigz over that without", with_it, without, 1)
