"""Which catalog a cluster gets by default. The fixture is what release 1.1 stored in these tests, after a wrong result on g2."""

import json
import shutil

import pytest
from lab.cache import CHECKOUT

from flow.harness import CPU_IMAGE, GPU_IMAGE, V1, Site
from flow.world import digest, image_digest

FIXTURE = CHECKOUT / "tests/fixtures/format-2"
OMNIA_CPU, OMNIA_GPU = "docker.io/pytorch/pytorch:latest", "nvcr.io/nvidia/pytorch:23.12-py3"
OMNIAS = {"n1": digest(f"{OMNIA_CPU} 1"), "g1": digest(f"{OMNIA_GPU} 1"), "g2": digest(f"{OMNIA_GPU} 1")}  # as the fixture has them
CURRENT = {"n1": V1, "g1": image_digest(GPU_IMAGE, 1), "g2": image_digest(GPU_IMAGE, 1)}


@pytest.fixture
def old(tmp_path):
    site = Site(tmp_path / "site", n1="cpu", g1="nvidia", g2="nvidia")
    shutil.copyfile(FIXTURE / "world.json", site.folder / "world.json")
    shutil.copytree(FIXTURE / "disks", site.folder / "disks")
    shutil.copytree(FIXTURE / "state", site.state_dir)
    for name, version in ((CPU_IMAGE, 1), (GPU_IMAGE, 1), (OMNIA_CPU, 2)):
        site.publish(name, version)
    return site


def test_a_cluster_of_release_1_1_keeps_its_images_its_history_and_its_findings(old):
    lock, rates = old.lock_file.read_text(), old.history("n1")["rates"]
    sent = old.machine("mirror").registry.sent
    run = old.run("pytorch", succeeds=False, pytorch_drain=True)
    assert (old.running(), old.lock_file.read_text(), old.machine("mirror").registry.sent) == (OMNIAS, lock, sent)
    assert all("/certs/mirror:5001/config.json" in old.machine(host).files for host in OMNIAS)
    assert (run.statuses, run.report["problems"]) == ({"n1": "pass", "g1": "pass", "g2": "fail"}, [])
    assert all(old.history("n1")["rates"][key][:-1] == values for key, values in rates.items())
    assert [(each["device"], each["tests"]) for each in run.report["nodes"]["g2"]["findings"]] == [
        ("cuda:0", ["full"]),
        ("cuda:1", ["full"]),
    ]
    assert "Resumed in Slurm: g2" in old.run("verify", pytorch_drain=True, pytorch_verify_level="full").text


def test_an_update_moves_it_to_the_current_images_and_a_rollback_brings_it_back(old):
    old.change("g2", busy=True)
    old.run("pytorch", succeeds=False, pytorch_update=True)
    assert old.running() == {**CURRENT, "g2": OMNIAS["g2"]}
    old.change("g2", busy=False)
    assert f"but the settings name {GPU_IMAGE}" in old.run("verify", "--limit=g2", succeeds=False).text
    old.run("pytorch", pytorch_verify_level="full")  # The node that missed the update follows.
    assert old.running() == CURRENT

    assert set(old.run("rollback").statuses.values()) == {"pass"}
    old.run("pytorch")
    assert old.running() == OMNIAS


def test_prune_frees_omnias_images_once_no_node_can_go_back_to_them(old):
    old.groups["pytorch_nodes"] = ["n1"]
    for version in (1, 2):
        old.publish(CPU_IMAGE, version)
        old.run("pytorch", pytorch_update=True)
    old.run("prune")
    assert (OMNIAS["n1"] in old.mirrored(), V1 in old.mirrored()) == (False, True)


def test_a_new_node_gets_what_its_cluster_runs(old):
    old.groups["pytorch_nodes"].append("n2")
    old.neighbour(old.folder, n2="cpu")
    old.run("pytorch", "--limit=n2")
    assert old.running()["n2"] == OMNIAS["n1"]


def test_its_request_asks_for_its_images_and_for_those_of_an_update(old):
    old.run("survey", "--limit=n1")
    kinds = json.loads((old.folder / "pytorch-report/request.json").read_text())["kinds"]
    assert sorted(kind["catalog"] for kind in kinds) == ["current", "omnia"]


def test_omnias_catalog_still_gives_its_images_with_a_warning_of_their_age(site):
    site.publish(OMNIA_CPU, 1)
    site.change("n1", torch="2.2.1")
    run = site.run("pytorch", pytorch_catalog="omnia")
    assert (site.pinned(), run.codes("n1"), run.statuses["n1"]) == ({OMNIA_CPU: image_digest(OMNIA_CPU, 1)}, ["torch_outdated"], "warn")
