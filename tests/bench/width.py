"""How a run grows with the number of nodes."""

import contextlib
import copy
import json
import re
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from flow.harness import mitogen
from lab import cluster, hardware, machines
from lab.cache import sh
from lab.site import Site, each
from unit import builders

from plugins.plugin_utils._fleet import handout, mirror_host, orders
from plugins.plugin_utils._planning import catalog, plans
from plugins.plugin_utils._planning.resolver import Resolver
from plugins.plugin_utils._state.history import StateFolder
from plugins.plugin_utils._state.run import Registry, Run

from .measuring import alternate, play, ratio_row, seconds


def hundred_nodes(folder):
    with contextlib.closing(Site(folder, [], machines.Machine("head"))) as site:
        site.variables.update(pytorch_images={"cpu": "lab/wide:1"}, pytorch_verify_level="none", pytorch_verify_concurrency=0)
        cluster.publish_tiny("lab/wide:1")
        play(site, "local_repo", pytorch_mirror_vendors=["cpu"])
        everyone, runs = each(lambda number: site.boot(f"wide{number}", systemd=False), range(110)), {}
        for site.nodes in (everyone[:10], everyone[10:]):
            sh("rm", "-rf", site.lock.parent / "nodes")
            runs[len(site.nodes)] = play(site)
        yield ratio_row("First deployment for each node, 100 nodes over 10", runs[100].seconds / 100, runs[10].seconds / 10, 1.2)
        yield "The controller's largest process at 100 nodes", f"{runs[100].megabytes:.0f} MB", "500 MB", runs[100].megabytes < 500
        yield from _converged(site)


def _converged(site):
    """A run that changes nothing, beside one task that does nothing. Each starts without open connections."""
    ping = site.folder / "ping.yml"
    ping.write_text(json.dumps([{"hosts": "kube_node", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]))
    runs = []

    def afresh(playbook, **env):
        with tempfile.TemporaryDirectory() as sockets, mock.patch.dict(site.env, env, ANSIBLE_SSH_CONTROL_PATH_DIR=sockets):
            runs.append(play(site, playbook))
            for socket in Path(sockets).iterdir():
                subprocess.run(["ssh", "-q", "-S", socket, "-O", "exit", "any"], check=False)
        if re.search(r" changed=[1-9]", runs[-1].output):
            raise RuntimeError(f"The run was not converged:\n{runs[-1].output[-4000:]}")
        return runs[-1].seconds

    ours, theirs = alternate(lambda: afresh("pytorch"), lambda: afresh(str(ping)))
    yield ratio_row("Converged without the probe, 100 nodes, over one ping", ours, theirs, 2)
    yield "Its slowest tasks", max(runs, key=lambda run: len(run.tasks)).slowest(), None, None
    # Under Mitogen, Ansible's 10 s for a connection must also cover starting Python, which 50 nodes do here on two cores.
    with_mitogen = afresh("pytorch", **mitogen(), ANSIBLE_HOST_KEY_CHECKING="false", ANSIBLE_TIMEOUT="60")
    yield "The same with Mitogen, over that without", f"{with_mitogen / ours:.2f}x ({with_mitogen:.3g} against {ours:.3g} s)", None, None


def _planner(folder, kinds, count, locked):
    """A function that plans for a fresh run of so many nodes, and returns its seconds."""
    folder = folder / str(count)
    folder.mkdir()
    nodes = [
        builders.version_on(f"node{number}", builders.settings(), copy.deepcopy(kinds[number % len(kinds)])).host for number in range(count)
    ]
    surveyed = Run(folder, False, StateFolder(folder), folder, registry=Registry(endpoint={"address": "head:5001"}))
    surveyed.roster.hosts, surveyed.nodes = [node.name for node in nodes], {node.name: node for node in nodes}

    def plan():
        run, resolver = Run.load(folder), Resolver(None, locked)
        for version in run.versions():
            version.follow(plans.plan_image(version, resolver.lookup))
            mirror_host.locate(run, version.image)
        orders.order_pulls(run, run.ready_versions())
        orders.order_probes(run, run.ready_versions())
        run.save()
        handout.hand_out(run)

    def once():
        surveyed.save()
        taken = seconds(plan)
        assert all(handout.for_host(folder, host)["waves"] for host in surveyed.nodes)
        return taken

    return once


def planning(folder):
    """Loading the run, planning, saving and handing out orders, for nodes of 8 NVIDIA, 8 AMD or no cards."""
    kinds = []
    for plug in (lambda tree: hardware.nvidia(tree, count=8, hook=True), lambda tree: hardware.amd(tree, count=8), lambda tree: None):
        plug(tree := hardware.Tree(folder / f"root{len(kinds)}"))
        with mock.patch.dict("os.environ", PATH=str(tree.root / "bin")):
            kinds.append(builders.facts(tree))
    names = [name for names in catalog.CATALOGS["current"].values() for name in names if "{" not in name]
    locked = {name: builders.entry(name, layers=range(10**8, 10**8 + 50)) for name in names}
    many, few = (_planner(folder, kinds, count, locked) for count in (1000, 100))
    yield ratio_row("Planning for 1,000 nodes over that for 100", *alternate(many, few, 11), 12)
