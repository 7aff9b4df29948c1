"""How a run grows with the number of nodes."""

import contextlib
import copy
from dataclasses import fields
from unittest import mock

from lab import cluster, hardware, machines
from lab.cache import sh
from lab.site import Site, each
from unit import builders

from plugins.plugin_utils._context import Context
from plugins.plugin_utils._planning import catalog
from plugins.plugin_utils._stages import nodes as node_stages
from plugins.plugin_utils._stages import plan
from plugins.plugin_utils._state import lock_file
from plugins.plugin_utils._state.history import Scratch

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
        converged = play(site).seconds
        yield "The same 100 nodes again, converged", f"{converged / 100:.3g} s for each node", None, None


def _planner(folder, kinds, count):
    """A function that plans for fresh records of so many nodes, and returns its seconds."""
    settings, hosts = builders.settings(state_dir=str(folder), registry_address="head"), [f"node{number}" for number in range(count)]
    known = {"hosts": hosts, "groups": {"all": hosts}, "settings": settings, "check": True, "forks": 50, "warn": print}
    context = Context(**{**dict.fromkeys(field.name for field in fields(Context)), **known, "scratch": Scratch(folder / str(count))})
    blank = {"ready": True, "problems": [], "active": None, "worked_before": None, "saw_corruption": False, "pipelining": True}
    wishes = settings.pick(*node_stages.WISHES)

    def once():
        context.save(
            *({**blank, "name": host, "wishes": wishes, "facts": copy.copy(kinds[n % len(kinds)])} for n, host in enumerate(hosts))
        )
        taken = seconds(lambda: plan.plan(context))
        assert all(node["plan"]["image"]["digest"] for node in context.nodes())
        return taken

    return once


def planning(folder):
    """The whole plan stage, with its reading and writing of records, for nodes of 8 NVIDIA, 8 AMD or no cards."""
    kinds = []
    for plug in (lambda tree: hardware.nvidia(tree, count=8, hook=True), lambda tree: hardware.amd(tree, count=8), lambda tree: None):
        plug(tree := hardware.Tree(folder / f"root{len(kinds)}"))
        with mock.patch.dict("os.environ", PATH=str(tree.root / "bin")):
            kinds.append({**builders.facts(tree), "lacks_pigz": False})
    names = [each[0] for each in catalog.CATALOGS["omnia"].values() if "{" not in each[0]]
    lock_file.save(folder / "lock.json", {name: builders.entry(name, layers=range(10**8, 10**8 + 50)) for name in names}, False)
    many, few = (_planner(folder, kinds, count) for count in (1000, 100))
    yield ratio_row("Planning for 1,000 nodes over that for 100", *alternate(many, few, 11), 12)
