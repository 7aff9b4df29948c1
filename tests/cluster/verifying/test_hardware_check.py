"""What make hardware-check runs, on a node: without root or an engine, with an engine, and over the real nvidia-smi."""

import json

from lab import cluster, machines, nvidia_tools, tools
from lab.cache import CHECKOUT
from lab.hardware import address, uuid
from lab.site import keep_torch


def check(node, arguments, user):
    command = f"cd /opt/clone; {machines.OLDEST_PYTHON}/bin/python3 -B -m tools.hardware_check --burn-in=1 --output=/tmp/{user}.json"
    done = node.run(f"{command} {arguments}", user)
    return done, node.sh(f"cat /tmp/{user}.json")


def test_it_runs_for_anybody_and_its_file_names_nobody(site):
    node = site.boot("workstation", shares=[tools.torch_environment()])
    keep_torch([node])
    for folder in ("plugins", "roles", "tools"):
        node.copy_in(CHECKOUT / folder, f"/opt/clone/{folder}")
    python, image = f"--python={tools.torch_environment()}/bin/python", f"{cluster.UPSTREAM}/pytorch/pytorch:latest"
    node.sh(f"nerdctl --insecure-registry pull --quiet {image}")
    for arguments, user, engine in ((python, "researcher", "pip"), (f"--image={image}", "root", "nerdctl 2.0.3")):
        done, text = check(node, arguments, user)
        assert (done.rc, json.loads(text)["engine"], bool(json.loads(text)["comparisons"])) == (0, engine, True), done.text

    nvidia_tools.plug(node, ("healthy", "sick"))
    done, text = check(node, python, "researcher")
    assert (done.rc, f"ERROR memory_failed: {address(1)}" in done.text, "<remapped_row_failure>Yes" in text) == (1, True, True)
    assert [word for word in ("workstation", "researcher", uuid(0), uuid(1), nvidia_tools.serial(1)) if word in text] == []
