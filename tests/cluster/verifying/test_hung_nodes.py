"""A node that stops answering is given up. The others finish, and the report is written."""

import json
import re
import time

from lab import cluster, daemon
from lab.site import each

TIMEOUT = 25  # seconds, for the survey and for the probe
# The probe's Python stops for as long as its node has the file, so that a test can strike in mid-task.
WAITING_TORCH = {"opt/conda/lib/python3.11/site-packages/wait.pth": "import os, time; os.path.exists('/hold/on') and time.sleep(600)"}


def limits_in(run):
    return [int(seconds) for seconds in re.findall(r"gave no answer to \w+ within (\d+) s", run.text)]


def test_a_frozen_machine_and_a_dead_link_in_mid_probe(site):
    healthy, frozen, cut_off = site.nodes
    cluster.publish_torch("lab/hung:1", WAITING_TORCH)
    site.variables.update(pytorch_images={"cpu": "lab/hung:1"}, pytorch_binds=["/run/hold:/hold"], pytorch_verify_timeout=TIMEOUT)
    site.play(pytorch_verify_level="none")
    rule = "INPUT -p tcp --dport 22 -j DROP"
    for node in (frozen, cut_off):
        node.write("/run/hold/on", "")
    process = site.start("pytorch")
    for node in (frozen, cut_off):
        daemon.wait_for("the probe", lambda node=node: "torchyard-probe" in node.sh("nerdctl ps"))
    cut_off.sh(f"iptables -A {rule}")
    frozen.container.pause()
    start = time.monotonic()
    try:
        run = site.finish(process, fails=True)
    finally:
        frozen.container.unpause()
        cut_off.sh(f"iptables -D {rule}")
        for node in (frozen, cut_off):
            node.sh("rm -r /run/hold")
    print(f"The run ended {time.monotonic() - start:.0f} s after the faults.")
    assert run.statuses == {healthy.name: "pass", frozen.name: "unreachable", cut_off.name: "unreachable"}
    assert (run.codes(frozen.name), run.codes(cut_off.name), max(limits_in(run)) <= TIMEOUT + 60) == (["no_answer"], ["no_answer"], True)
    assert set(site.play().statuses.values()) == {"pass"}


def test_a_python_that_never_answers_with_and_without_pipelining(site):
    pipelining = {"piped": True, "unpiped": False}
    site.nodes = [site.nodes[0], *each(site.boot, pipelining)]
    site.use_tiny("lab/mute:1")
    (site.folder / "host_vars").mkdir()
    for node in site.nodes[1:]:
        node.write("/usr/local/bin/mute", "#!/bin/sh\nexec sleep 3000\n", "755")
        variables = {"ansible_python_interpreter": "/usr/local/bin/mute", "ansible_pipelining": pipelining[node.name]}
        (site.folder / f"host_vars/{node.name}.json").write_text(json.dumps(variables))
    run = site.play(fails=True, pytorch_detect_timeout=5)
    assert run.statuses == {"node1": "untested", "piped": "unreachable", "unpiped": "unreachable"}
    assert ([run.codes(name) for name in pipelining], max(limits_in(run)) <= 5 + 60) == ([["no_answer"]] * 2, True)
