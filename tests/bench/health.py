"""Is the node with a slow link found, and is a node's own health check cheap? Each yields (work, measured, target, met)."""

import contextlib
import io
import json
import shlex

from lab import cluster, machines, nvidia_tools
from lab.site import Site, reset

from .acceptance import five_nodes

# Prints the median seconds of each command, which take turns. It runs on the node, so that no start of a shell is counted.
TIMER = """
import json, statistics, subprocess, sys, time
seconds = {command: [] for command in sys.argv[1:]}
for _round in range(21):
    for command, times in seconds.items():
        time.sleep(0.3)  # for what the last command does after its end
        start = time.perf_counter()
        subprocess.run(command.split(), stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - start)
print(json.dumps([statistics.median(times) for times in seconds.values()]))
"""


def capped_link(folder):
    site = five_nodes(folder)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            site.play(pytorch_verify_level="none")
            site.nodes[3].cap_link("200mbit")
            run = site.play("verify", pytorch_verify_network=True, pytorch_verify_concurrency=1, pytorch_slow_peer_shortfall=0.08)
    finally:
        site.close()
    rates = {name: node["network_allreduce"]["pair_gbps"] for name, node in run.nodes.items()}
    named = [name for name in run.nodes if "slow_link" in run.codes(name)]
    others = [rate for name, rate in rates.items() if name != "node4"]
    measured = f"{rates['node4']:g} against {min(others):g} to {max(others):g} GB/s; named: {', '.join(named) or 'none'}"
    yield "node4 of five, with its link capped at 200 Mbit/s", measured, "only node4", named == ["node4"]


def health_check(folder):
    node = machines.Machine("node1")
    reset([node])
    site = Site(folder, [node], machines.Machine("head"))
    try:
        nvidia_tools.plug(node, ("healthy",) * 8)
        node.write("/usr/local/bin/nvidia-container-cli", "#!/bin/sh\n", "755")
        cluster.publish_tiny("lab/health:1", env={"CUDA_VERSION": "12.2.0"})
        with contextlib.redirect_stdout(io.StringIO()):
            site.play(pytorch_images={"nvidia": "lab/health:1"}, pytorch_verify_level="none", pytorch_metrics_dir="/run/metrics")
        commands = "'pytorch-run --check --level=health --all-devices' 'nvidia-smi -q -x'"
        ours, theirs = json.loads(node.sh(f"python3 -c {shlex.quote(TIMER)} {commands}"))
    finally:
        site.close()
        reset([node])
    measured = f"{ours - theirs:.2f} s ({ours:.2f} against {theirs:.2f} s)"
    yield "--level=health on 8 cards, beyond nvidia-smi -q -x", measured, "0.3 s", ours - theirs <= 0.3
