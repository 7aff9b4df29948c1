"""What do the levels cost, and does a healthy node stay quiet? Each yields (work, measured, target, met)."""

import contextlib
import io
import json
import shlex

from lab import machines, tools
from lab.cache import CHECKOUT, sh
from lab.site import KEEPER, Site, keep_torch, reset

from plugins.module_utils._system import probing

from .measuring import alternate, ratio_row, seconds

RELEASE = "1812a05"  # whose full had neither the transformer nor torch.compile
FILES = "roles/pytorch/files"
HEALTHY_RUNS = 20
CPU = {"backend": "cpu", "timeout": 300, "devices": [{"device": "cpu"}]}
TWO_RANKS = {**CPU, "ranks": 2, "nodes": 1, "node_rank": 0, "master": "127.0.0.1", "port": 29500, "train": True}


def _timer(run, folder, level):
    """run takes a script and its request, and returns what it printed."""
    scripts = {"probe.py": {**CPU, "level": level}, **({"allreduce.py": TWO_RANKS} if level == "full" else {})}

    def work():
        for script, request in scripts.items():
            (record,) = probing.parse(run(f"{folder}/{script}", json.dumps(request)))
            if "error" in record:
                raise RuntimeError(record)

    return lambda: seconds(work)


def _added(work, ours, theirs):
    return work, f"{ours - theirs:.1f} s ({ours:.1f} against {theirs:.1f} s)", "60 s", ours - theirs <= 60


def level_times(folder):
    sh("git", "-C", CHECKOUT, "archive", f"--output={folder}/release.tar", RELEASE, FILES)
    sh("tar", "-xf", folder / "release.tar", "-C", folder)
    node = machines.Machine("node1")
    keep_torch([node])
    node.copy_in(CHECKOUT / FILES, "/opt/levels/now")
    node.copy_in(folder / FILES, "/opt/levels/release")
    node.sh(f"nerdctl run -d --name levels --net none --shm-size 1g -v /opt/levels:/levels {KEEPER} sleep 3600")

    def in_image(script, request):
        return node.sh(f"nerdctl exec levels python {script} {shlex.quote(request)}")

    def with_compiler(script, request):
        return sh(tools.torch_environment() / "bin/python", script, request)

    try:
        smoke = alternate(_timer(in_image, "/levels/now", "smoke"), _timer(in_image, "/levels/release", "smoke"), 11)
        full = alternate(_timer(in_image, "/levels/now", "full"), _timer(in_image, "/levels/release", "full"))
    finally:
        node.sh("nerdctl rm -f levels; rm -r /opt/levels")
    yield ratio_row(f"smoke, over that of {RELEASE}", *smoke, 1.0)
    yield _added(f"What full takes beyond that of {RELEASE}, with no compiler", *full)
    yield _added("The same, where it compiles", *alternate(*(_timer(with_compiler, top / FILES, "full") for top in (CHECKOUT, folder))))


def healthy_runs(folder):
    """The lab's image has no compiler, so that one warning is right, and is left out. The lab's limits for slow devices are loose."""
    nodes = [machines.Machine("node1")]
    reset(nodes)
    site = Site(folder, nodes, machines.Machine("head"))
    site.variables["pytorch_ignore_checks"] = ["compile_broken"]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            site.play(pytorch_verify_level="none")
            runs = [site.play("verify", pytorch_verify_level="full") for _run in range(HEALTHY_RUNS)]
    finally:
        site.close()
    raised = [problem["message"] for run in runs for problem in run.nodes["node1"]["problems"]]
    rates = sorted(run.nodes["node1"]["devices"][0]["training"]["tokens_per_second"] for run in runs)
    measured = f"{len(raised)}; {rates[0]:.0f} to {rates[-1]:.0f} tokens/s. {' '.join(raised)}"
    yield f"Problems in {HEALTHY_RUNS} runs of full on a healthy node", measured, "0", not raised
