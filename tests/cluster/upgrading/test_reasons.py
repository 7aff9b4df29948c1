"""Names change, nodes lose everything and copies are damaged, with real engines and a real registry."""

import json
import shutil

from lab import cluster, images
from lab.hpc import as_researcher, use
from lab.site import active, reset

ENOUGH_PYTHON = {"usr/bin/python3": '#!/bin/sh\nshift 3; exec "$@"'}  # for the launcher, in an image without PyTorch


def running(site):
    return [node.sh("cd; pytorch-run cat /version 2>/dev/null") for node in site.nodes]


def test_a_renamed_default_stays_a_hold_outlasts_a_wipe_and_a_rollback_pulls(site):
    def publish(version):
        return site.use_tiny("lab/renamed:1", files={**ENOUGH_PYTHON, "version": version})[images.ARCH]

    site.nodes = site.nodes[:2]
    site.variables.update(pytorch_versions={"prod": {}}, pytorch_default_version="prod")
    publish("1")
    site.play()
    publish("2")
    site.play(pytorch_update="prod")
    site.upstream.container.stop()
    site.play("rollback", "--limit=node2")

    reset(site.nodes)
    shutil.rmtree(site.lock.parent / "nodes")  # as in a colleague's checkout
    site.play("prune", "--check")
    site.variables.update(pytorch_versions={"stable": {}}, pytorch_default_version="stable")
    assert (site.play().codes("node2"), running(site)) == (["node_held"], ["2", "1"])

    assert "rollback" in site.play("rollback").text
    assert (site.play().changed, running(site)) == (0, ["1", "1"])


def test_a_truncated_library_is_mended_by_a_plain_run(empty_site):
    site = empty_site
    site.nodes = [site.boot("damaged")]
    site.variables["pytorch_images"] = {"cpu": "lab/mended:1"}
    digest = cluster.publish_torch("lab/mended:1")[images.ARCH]
    site.play()
    site.nodes[0].sh("find /var/lib/containerd -name libtorch_cpu.so -type f -exec truncate --size=50M {} +")
    run = site.play("verify", fails=True)
    checked = json.loads(site.nodes[0].run("cd; pytorch-run --check --json 2>/dev/null").text)
    for problems in (run.nodes["damaged"]["problems"], checked["problems"]):
        assert [(each["code"], each["category"]) for each in problems] == [("torch_broken", "image")]
    run = site.play()
    assert ("was damaged, and has been pulled again" in run.text, run.nodes["damaged"]["devices"][0]["status"]) == (True, "pass")
    assert (run.nodes["damaged"]["findings"], active(site.nodes[0]), site.play().changed) == ([], digest, 0)


def test_the_module_follows_a_new_name_a_new_default_and_a_rollback(centre):
    def publish(version):
        return centre.use_tiny("lab/hubbed:1", files={**ENOUGH_PYTHON, "version": version})

    def given(module="pytorch"):
        return [use(node, "pytorch-run cat /version", module) for node in centre.nodes]

    publish("1")
    centre.variables.update(pytorch_versions={"prod": {}}, pytorch_default_version="prod")
    centre.play("apptainer")
    publish("2")
    centre.variables.update(pytorch_versions={"stable": {}, "next": {}}, pytorch_default_version="stable")
    centre.play("apptainer", pytorch_update="next")
    assert (given(), given("pytorch/next")) == (["1", "1"], ["2", "2"])

    assert "new default" in centre.play("apptainer", pytorch_default_version="next").text
    assert (given(), as_researcher(centre.nodes[0], "pytorch-run --use previous cat /version").text) == (["2", "2"], "1")
    centre.play("rollback", pytorch_rollback_versions="default")
    assert (given(), given("pytorch/next")) == (["1", "1"], ["2", "2"])

    centre.variables["pytorch_versions"] = {"stable": {}, "next": {"images": {"nvidia": "lab/hubbed:1"}}}
    assert "Retired next" in centre.play("apptainer").text
    assert "next is retired" in given("pytorch/next")[0]
    centre.play("prune")
    centre.play("apptainer")
    assert "pytorch/next is retired" in use(centre.nodes[0], "true", "pytorch/next")
