"""Several versions of PyTorch side by side, as an admin declares them and an ordinary user chooses among them."""

import re

import pytest
from lab import cluster, daemon, hpc, repositories, tiny_packages, tools
from lab.hpc import HUB, as_researcher, use
from lab.machines import LENT_TORCH
from lab.site import Site, executions, image_names, keep_torch

TORCH = "python -c 'import torch; print(torch.__version__[:4], torch.ones(3).sum().item(), torch.__file__.split(\"/\")[1])'"
OLD, CURRENT, CONDA = "1.13 3.0 opt\n", f"{repositories.TORCH[:4]} 3.0 opt\n", f"{repositories.TORCH[:4]} 3.0 shared\n"
THREE = {
    "1.13": {"images": {"cpu": "lab/old:1.13"}},
    "current": {},
    "conda": {"env_tool": "conda", "env_torch": repositories.TORCH},
}
ENOUGH_PYTHON = {"usr/bin/python3": '#!/bin/sh\nshift 3; exec "$@"'}  # for the launcher, in an image without PyTorch
NAME = "pytorch-run cat /etc/image"
NOTES = 'Ask {the} "desk" for $HELP [now]. Grüße, 日本語'
PASSING = {**dict.fromkeys(THREE, "pass"), "1.13": "warn"}  # for its age


def tiny(name):
    """Publish an image that only knows its own name, and return the settings of a version that runs it."""
    cluster.publish_tiny(name, files=ENOUGH_PYTHON)
    return {"images": {"cpu": name}}


def statuses(run, host):
    return {name: entry["status"] for name, entry in run.nodes[host]["versions"].items()}


def builds(centre):
    return centre.login.sh(f"cd {HUB}; ls -d images/* envs/*").split()


@pytest.fixture
def centre_with_oldest_torch(tmp_path):
    site = hpc.centre(tmp_path, shares=[tools.oldest_torch()])
    yield site
    site.close()


def test_three_versions_stand_side_by_side(centre_with_oldest_torch):
    centre = centre_with_oldest_torch
    for machine in (centre.login, *centre.nodes):
        hpc.bind_in_every_sif(machine, LENT_TORCH, tools.oldest_torch())
    cluster.publish_lent_torch("lab/current:1")
    cluster.publish_lent_torch("lab/old:1.13", tools.oldest_torch())
    centre.variables.update(pytorch_images={"cpu": "lab/current:1"}, pytorch_versions=THREE, pytorch_default_version="current")
    planned = centre.play("apptainer", "--check")
    assert (len(re.findall(r"^c1 .* deploy$", planned.output, re.MULTILINE)), centre.login.sh("ls -A /shared")) == (3, "")
    first = centre.play("apptainer")
    for host in ("c1", "c2"):
        assert statuses(first, host) == PASSING
        found = {name: (entry["engine"], entry["torch_version"][:4]) for name, entry in first.nodes[host]["versions"].items()}
        assert found == {"1.13": ("apptainer", "1.13"), "current": ("apptainer", CURRENT[:4]), "conda": ("conda", CURRENT[:4])}
        assert first.nodes[host]["image"] == first.nodes[host]["versions"]["current"]["image"]

    def everybody_gets_each():
        for machine in (centre.login, *centre.nodes):  # Lmod, Lmod and Environment Modules
            for module, printed in (("pytorch", CURRENT), ("pytorch/1.13", OLD), ("pytorch/conda", CONDA)):
                assert use(machine, f"pytorch-run {TORCH}", module) == printed
        assert use(centre.login, f"pytorch-run --use 1.13 {TORCH}") == OLD
        for name, printed in (("1.13", OLD), ("conda", CONDA)):  # with no module
            assert as_researcher(centre.nodes[0], f"pytorch-run --use {name} {TORCH}").text == printed

    everybody_gets_each()
    listed = use(centre.nodes[1], "pytorch-run --list", "pytorch/conda")
    build = r" +\S+ +[0-9a-f]{12}"  # its release and its digest
    assert re.fullmatch(
        rf"NAME .*\n1.13 +1.13.* apptainer{build}\nconda +2.* conda{build} +loaded\ncurrent +2.* apptainer{build} +default\n", listed
    )

    second = centre.play("apptainer", "-vvv")
    assert (second.changed, statuses(second, "c1")) == (0, PASSING)
    assert [executions(second.output, node) for node in centre.nodes] == [2, 2]
    environments = centre.play("python_env", "--limit=c1")
    assert (environments.changed, statuses(environments, "c1")) == (0, PASSING)

    before = builds(centre)
    centre.play("prune")
    assert (builds(centre), len(before)) == (before, 3)
    assert statuses(centre.play("verify", "--limit=c2"), "c2") == PASSING
    everybody_gets_each()

    # A name that the module systems complete stays with the kind that had it first.
    short = [use(machine, f"pytorch-run {TORCH}", f"pytorch/{CURRENT[:4]}") for machine in centre.nodes]
    assert short == [CURRENT] * 2

    # A failed update of one leaves it, and the others, as they were. One that succeeds can be taken back alone.
    broken = {**THREE, "conda": {"env_torch": "9.9.9"}}
    run = centre.play("apptainer", "--limit=c1", fails=True, pytorch_versions=broken)
    assert (run.statuses["c1"], statuses(run, "c1")) == ("pass", {"1.13": "warn", "current": "pass", "conda": "fail"})
    centre.variables.update(pytorch_verify_level="none")
    centre.play("python_env", pytorch_versions={**THREE, "conda": {"env_packages": ["torchvision"]}})
    use(centre.nodes[0], "python -c 'import torchvision'", "pytorch/conda")
    centre.play("rollback", pytorch_rollback_versions=["conda"])
    assert (
        "No module named 'torchvision'" in as_researcher(centre.nodes[0], "module load pytorch/conda; python -c 'import torchvision'").text
    )
    assert use(centre.nodes[0], TORCH, "pytorch/conda") == CONDA


def test_a_version_is_added_made_the_default_retired_and_pruned(centre):
    centre.variables.update(pytorch_images=tiny("lab/first:1")["images"], pytorch_verify_level="none")
    centre.play("apptainer")
    centre.login.sh(f"mkdir /shared/own; cp {HUB}/images/*.sif /shared/own/kept.sif")
    versions = {"new": tiny("lab/new:1"), "kept": {"images": {"cpu": "/shared/own/kept.sif"}}}
    centre.play("apptainer", pytorch_versions=versions)
    assert centre.play("apptainer", pytorch_versions=versions).changed == 0
    assert len(centre.login.sh(f"ls {HUB}/images").split()) == 2
    for node in centre.nodes:
        assert [use(node, NAME, module) for module in ("pytorch", "pytorch/new")] == ["lab/first:1", "lab/new:1"]
        assert "/shared/own/kept.sif" in use(node, f"pytorch-run --dry-run; {NAME}", "pytorch/kept")

    centre.variables.update(pytorch_versions={"new": versions["new"]}, pytorch_default_version="new")
    centre.play("prune")  # Nobody has been warned yet.
    assert use(centre.nodes[0], NAME, "pytorch/kept") == "lab/first:1"
    assert "Retired kept" in centre.play("apptainer").text
    for node in centre.nodes:
        assert use(node, NAME) == as_researcher(node, NAME).text == "lab/new:1"
        assert "pytorch/kept is retired" in use(node, "true", "pytorch/kept")
        assert re.fullmatch(
            r"pytorch-run: kept is retired.*\nlab/first:1", as_researcher(node, "pytorch-run --use kept cat /etc/image").text
        )

    # The unnamed version's release goes once its module file is deleted, although it is the latest of its kind.
    centre.login.sh(f"rm {HUB}/modulefiles/pytorch/apptainer-1")
    assert "pytorch/apptainer-1 is retired" in use(centre.nodes[0], NAME, "pytorch/apptainer")
    centre.play("prune")
    for node in centre.nodes:
        for gone in ("module load pytorch/kept", "module load pytorch/apptainer-1", "pytorch-run --use kept true"):
            assert as_researcher(node, gone).rc != 0
        assert use(node, NAME) == "lab/new:1"
    assert centre.login.sh(f"ls /shared/own; ls {HUB}/images | cut -d_ -f1").split() == ["kept.sif", "lab-new"]

    refused = centre.play("apptainer", fails=True, pytorch_versions={"new": versions["new"], "kept": {"env_tool": "conda"}})
    assert "The version kept has been an image, and cannot become a conda environment" in refused.text
    assert statuses(refused, "c1") == {"new": "untested", "kept": "fail"}


def test_an_environment_crosses_the_gap_beside_an_image_and_its_lock_follows_the_nodes(centre, tmp_path_factory):
    def running():
        return use(centre.nodes[0], "echo $PYTORCH_RELEASE", "pytorch/env").strip(), lock.read_text()

    outside = Site(tmp_path_factory.mktemp("outside"), [], None)
    channel = tiny_packages.conda_channel(outside.folder / "channel")
    outside.variables.update(pytorch_conda_program=str(tools.micromamba()), pytorch_conda_channels=[str(channel)])

    def carry(name, **variables):
        centre.play("survey")
        bundle = str(outside.folder / name)
        outside.play("bundle_export", pytorch_bundle=bundle, pytorch_bundle_request=str(centre.report / "request.json"), **variables)
        centre.play("bundle_import", pytorch_bundle=bundle)

    centre.nodes = centre.nodes[:1]
    centre.variables.update(
        pytorch_versions={"image": tiny("lab/beside:1"), "env": {"env_tool": "conda"}},
        pytorch_default_version="image",
        pytorch_conda_channels=["/nowhere"],
        pytorch_verify_level="none",
        pytorch_engine="apptainer",
    )
    carry("first")
    centre.play(pytorch_upstreams={"docker.io": {"address": "127.0.0.1:1"}})
    [lock] = centre.lock.parent.glob("environments/*.json")
    first = running()
    assert use(centre.nodes[0], NAME) == "lab/beside:1"

    tiny_packages.conda_package(channel, "helper-lib", "2.0")
    carry("second", pytorch_update=True)
    failed = centre.play(fails=True, pytorch_update="env", pytorch_verify_level="smoke")  # Its torch computes nothing.
    assert (statuses(failed, "c1")["env"], running()) == ("fail", first)
    untested = centre.play(fails=True, pytorch_update="env")  # A run without a test switches, and ends no finding.
    assert statuses(untested, "c1") == {"image": "fail", "env": "fail"}
    centre.variables["pytorch_fail_on_error"] = False
    assert [now != before for now, before in zip(running(), first)] == [True, True]
    assert centre.play().changed == 0
    assert centre.play("rollback").nodes["c1"]["versions"]["env"]["problems"] == []
    assert (running()[1], centre.play().changed) == (first[1], 0)


def test_a_job_gets_the_module_that_its_script_loads_with_the_sites_own_lines(centre):
    for machine in (centre.login, *centre.nodes):
        machine.write("/etc/profile.d/site.sh", "export MODULEPATH=/shared/modules${MODULEPATH:+:$MODULEPATH}\n")
    centre.login.write("/shared/modules/site/1", "#%Module1.0\nsetenv SITE here\n")
    centre.variables.update(
        pytorch_verify_level="none",
        pytorch_versions={"a": tiny("lab/a:1"), "b": tiny("lab/b:1")},
        pytorch_default_version="a",
        pytorch_site_modules=["site/1"],
        pytorch_site_notes=NOTES,
        pytorch_job={"cpus": 1, "memory": "1G", "slurm_lines": ["--comment=ours"]},
    )
    centre.play("apptainer")
    for node in centre.nodes:
        assert use(node, "echo $SITE").endswith("here\n")
        assert NOTES in use(node, "module help pytorch")
    hpc.start_slurm(centre.login, centre.nodes)
    script = f"#!/bin/bash -l\nmodule load pytorch/b 2>/dev/null\n{NAME}; echo; command -v pytorch-run\n"
    (centre.folder / "home/job.sh").write_text(script)
    for node in centre.nodes:  # Each submits to itself, since the two module systems do not read each other's variables.
        for loaded in ("true", "module load pytorch/a", "module load pytorch/b"):
            done = as_researcher(node, f"{loaded}; sbatch --quiet --wait --nodelist={node.name} --output=job.out job.sh; cat job.out", 120)
            assert re.search(rf"^lab/b:1\n{HUB}/releases/", done.text, re.MULTILINE), (node.name, loaded, done.text)
    use(centre.login, f"sbatch --hold {HUB}/jobs/check.slurm")
    daemon.wait_for("the job", lambda: "Comment=ours" in centre.login.sh("scontrol show job"))


def test_versions_in_a_nodes_own_engine(empty_site):
    site = empty_site
    site.boot_with_oldest_torch("lab/old:1.13", "n1", "n2")
    keep_torch(site.nodes)
    cluster.publish_tiny("lab/broken:1")
    versions = {"1.13": THREE["1.13"], "broken": {"images": {"cpu": "lab/broken:1"}}}
    run = site.play(fails=True, pytorch_versions=versions)
    assert (run.statuses["n1"], statuses(run, "n1")) == ("pass", {"1.13": "warn", "broken": "fail"})
    node = site.nodes[0]
    assert [node.sh(f"cd; sudo pytorch-run {flag} {TORCH} 2>/dev/null", user="deploy") for flag in ("", "--use 1.13")] == [CURRENT, OLD]
    assert "no version named broken" in node.run("pytorch-run --use broken true").text

    site.variables["pytorch_versions"] = {"1.13": THREE["1.13"]}
    assert site.play().changed == 3  # The lock file notes that a version has left, and each node ends its finding of that image.
    again = site.play("pytorch", "-vvv")
    assert (again.changed, [executions(again.output, each) for each in site.nodes]) == (0, [2, 2])
    site.play(pytorch_default_version="1.13")
    site.play("prune", pytorch_default_version="1.13")
    assert node.sh(f"cd; pytorch-run {TORCH} 2>/dev/null") == OLD
    assert {name.partition("@")[0].rpartition("docker.io/")[2] for name in image_names(node)} == {"lab/old", "lab/old:1.13"}


def test_an_environment_stands_beside_a_container_and_goes_without_it(site, tmp_path):
    channel, hub = tiny_packages.conda_channel(tmp_path / "channel"), "/opt/torchyard/hub"
    node = site.boot("mixed", shares=[channel])
    node.copy_in(tools.micromamba(), "/usr/local/bin/micromamba")
    site.nodes = [node]
    site.use_tiny("lab/plain:1")
    site.variables.update(pytorch_conda_channels=[str(channel)])

    def listed():
        return [
            row[0] + "".join(row[5:] if row[2] == "conda" else []) for row in map(str.split, node.sh("pytorch-run --list").splitlines()[1:])
        ]

    versions = {"env": {"env_tool": "conda"}}
    run = site.play(pytorch_versions=versions)
    assert (run.nodes["mixed"]["engine"], run.nodes["mixed"]["versions"]["env"]["engine"]) == ("nerdctl", "conda")
    assert (site.play(pytorch_versions=versions).changed, listed()) == (0, ["default", "env"])
    site.play(pytorch_versions=versions, pytorch_default_version="env")
    assert (listed(), "nerdctl" in node.sh("pytorch-run --dry-run")) == (["envdefault", "previous"], False)
    site.play()
    assert (listed(), "nerdctl" in node.sh("pytorch-run --dry-run")) == (["default", "envretired", "previous"], True)
    assert "is retired" in node.sh(f"cat {hub}/modulefiles/pytorch/env")
    site.play("prune")
    assert (listed(), {"envs", "modulefiles", "releases"} & set(node.sh(f"ls {hub}").split())) == (["default"], set())
