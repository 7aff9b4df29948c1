"""Environments, definitions, releases and the files that researchers get."""

import contextlib
import json
import os
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import hardware

from plugins.module_utils._hub import contents, definition, ownership, sif
from plugins.module_utils._hub.site_image import recipe as site_recipe
from plugins.module_utils._launcher import release as launcher
from plugins.module_utils._launcher import versions
from plugins.module_utils._problems import Failure
from plugins.module_utils._system.host import Host
from plugins.plugin_utils._hub import releases
from plugins.plugin_utils._planning import environments, plans
from plugins.plugin_utils._planning.choice import Choice
from plugins.plugin_utils._settings import site_image
from plugins.plugin_utils._settings.groups import SiteImage
from plugins.plugin_utils._state.plan import PlannedImage
from unit.builders import digest, facts, plan, reader, settings, version_on
from unit.hubs import OURS, THEIRS, offer, publish


def recipe(tree, **values):
    node, channels = facts(tree), settings(**values).conda_channels
    return environments.recipe(node, node["accelerator"]["vendor"], settings(**values), channels)


@pytest.mark.parametrize(
    ("model", "driver", "versions", "wheel"),
    [
        ("h100", "580.105.08", ">=11.8,<=13.2", "cu132"),
        ("h100", "535.104.05", ">=11.8,<=12.9", "cu129"),
        ("v100", "580.105.08", ">=11.8,<=12.9", "cu126"),
        ("b200", "580.105.08", ">=12.8,<=13.2", "cu132"),
    ],
)
def test_the_cuda_build_follows_the_compute_node(tree, model, driver, versions, wheel):
    hardware.nvidia(tree, model=model, driver=driver)
    conda = recipe(tree, env_packages=["torchvision"])
    assert conda["specs"] == ["python", "pip", "pytorch=2.13.0=*cuda*", f"cuda-version{versions}", "torchvision"]
    assert conda["cuda"] == environments.newest_cuda(facts(tree), "nvidia") == versions.partition("<=")[2]
    pip = recipe(tree, env_tool="pip", torch_index="https://index/{build}")
    assert pip["attempts"][0] == [f"--extra-index-url=https://index/{wheel}", f"torch==2.13.0+{wheel}"]


# The expected values of the next three tests were computed by release 1.0.0. Hubs hold builds under them, and would
# build everything again if they changed.
@pytest.mark.parametrize(
    ("vendor", "values", "folder"),
    [
        ("cpu", {}, "conda-2.13.0-cpu-ff303baadf54"),
        (
            "cpu",
            {"env_python": "3.12", "env_packages": ["scipy"], "conda_channels": ["/mirror", "conda-forge"]},
            "conda-2.13.0-cpu-2bea7b11c3e2",
        ),
        ("nvidia", {}, "conda-2.13.0-cuda-357887f58056"),
        ("cpu", {"env_tool": "pip", "env_python": "3.11.4", "pip_index": "https://index/simple"}, "pip-2.13.0-cpu-b662002a12d7"),
        ("nvidia", {"env_tool": "pip", "torch_index": "https://index/{build}"}, "pip-2.13.0-cuda-164694633887"),
        ("amd", {"env_tool": "pip", "wheel_dir": "/w"}, "pip-2.13.0-rocm-a78be36f11b7"),
    ],
)
def test_an_environment_keeps_its_digest(tree, vendor, values, folder):
    if vendor != "cpu":
        getattr(hardware, vendor)(tree)
    found = recipe(tree, **values)
    assert (found["folder"], found["digest"][7:19]) == (folder, folder[-12:])


@pytest.mark.parametrize(
    ("wanted", "text", "expected"),
    [
        (
            {"conda": ["pytorch=2.13.0", "scipy"]},
            '{"conda": ["pytorch=2.13.0", "scipy"], "conda_torch": "pytorch=2.13.0", "cuda": "12.9", '
            '"origins": [["conda-forge"], null], "pip": []}',
            "sha256:8de2e26ff9c95fee2cd2cad53b84360ef13690edf32c8a8dde805ce34285a677",
        ),
        (
            {"pip": "timm"},
            '{"conda": [], "conda_torch": null, "cuda": "", '
            '"origins": [null, {"PIP_FIND_LINKS": "/w", "PIP_NO_INDEX": "1"}], "pip": ["timm"]}',
            "sha256:0e8eb1d8e9c3fda8fa8bf6549bf1ec14b52116f67d7ef9e2e56101ab7518aeda",
        ),
        (
            {"definition": "a.def"},
            r'{"files": {"run.sh": [493, "dHJ1ZQo="]}, "text": "Bootstrap: docker\nFrom: a/b\n%files\n run.sh\n"}',
            "sha256:62fb0df311f8aa3ae4c9a2c93e27323f9554d4ea4580902f3b5dc30d142e5b0b",
        ),
    ],
)
def test_a_site_image_keeps_its_inputs_and_recipe(tmp_path, monkeypatch, wanted, text, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.def").write_text("Bootstrap: docker\nFrom: a/b\n%files\n run.sh\n")
    (tmp_path / "run.sh").write_text("true\n")
    (tmp_path / "run.sh").chmod(0o700)
    chosen = settings(site_image=wanted, wheel_dir="/w")
    inputs = site_image.inputs(chosen.site_image, "12.9", {"channels": ["conda-forge"], "pip": chosen.pip_variables})
    assert json.dumps(inputs, sort_keys=True) == text
    assert site_recipe({"reference": "r", "digest": digest("base"), "site": inputs}) == expected


def test_only_a_definition_without_a_base_has_its_own_name():
    assert site_image.own_name(SiteImage("/site/My Tools.def")) == (
        "localhost/my-tools:definition",
        "sha256:6c4b79f88267bff6042683d37c081787533902d65cb98db10e5d7ccba17704fa",
    )
    for site in (None, SiteImage(pip=("timm",)), SiteImage("/site/a.def", base="docker.io/a/b:1")):
        assert site_image.own_name(site) is None


def test_other_hardware_and_an_override(tree):
    assert (recipe(tree)["specs"][2], recipe(tree)["cuda"]) == ("pytorch=2.13.0=*cpu*", "")
    assert recipe(tree, env_build="cu126")["specs"][3] == "cuda-version>=12.6,<=12.6"
    assert len({recipe(tree, **values)["digest"] for values in ({}, {"conda_channels": ["/mirror"]}, {"env_python": "3.12"})}) == 3
    hardware.amd(tree, device_id="75a0", target=90500)
    assert [attempt[-1].partition("+")[2] for attempt in recipe(tree, env_tool="pip", wheel_dir="/w")["attempts"]] == [
        "rocm7.2",
        "rocm7.1",
        "rocm7.0",
        "",
    ]
    with pytest.raises(Failure, match="PyPI has no ROCm build"):
        recipe(tree, env_tool="pip")
    with pytest.raises(Failure, match="No conda build of PyTorch fits this node's AMD"):
        recipe(tree)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"hub": "/a:b"}, "only letters"),
        ({"env_python": 3.1}, "in quotes"),
        ({"env_packages": ["--index-url=x"]}, "a package such as"),
        ({"pip_index": "https://me:hunter2@index/simple"}, "must not hold credentials"),
        ({"job": {"time": 43200}}, "in quotes"),
        ({"job": {"partition": "a\nrm x"}}, "a name"),
        ({"job": {"mem": "1G"}}, "unknown key 'mem'"),
        ({"site_image": {"conda": ["pytorch>=2"]}}, "must name its version"),
        ({"site_image": {"definition": "a.def", "pip": ["b"]}}, "either a definition or packages"),
        ({"site_image": {"definition": "/absent.def"}}, "/absent.def: No such file"),
    ],
)
def test_bad_settings_name_their_cause(values, words):
    with pytest.raises(Failure) as caught:
        reader(**values).check_all()
    assert (words in str(caught.value), "hunter2" in str(caught.value)) == (True, False)


TWO_STAGES = """# ours
Bootstrap: localimage
From: /hub/tools.sif
Stage: first
%files
    "a b.txt" /x
%post
    cat <<END
    From: nowhere
    END

bootstrap : docker  # the base
Registry: nvcr.io
From: nvidia/cuda:12.6.0-base
%files from first
    /x /x
%files
    # comment
    src/*.py /opt
"""


def test_a_definition_is_started_from_our_registry():
    assert definition.base_image(TWO_STAGES, "a.def") == "nvcr.io/nvidia/cuda:12.6.0-base"
    assert definition.inputs(TWO_STAGES) == ["/hub/tools.sif", "a b.txt", "src/*.py"]
    assert definition.rebased(TWO_STAGES, "r/a@1") == TWO_STAGES.replace("Registry: nvcr.io", "").replace(
        "nvidia/cuda:12.6.0-base", "r/a@1"
    )


@given(st.lists(st.sampled_from(TWO_STAGES.split("\n")) | st.text(max_size=12), max_size=12).map("\n".join))
def test_any_text_is_read_or_refused(text):
    definition.inputs(text)
    with contextlib.suppress(Failure):
        if definition.base_image(text, "a.def") and "From" in text:
            assert definition.base_image(definition.rebased(text, "r/a"), "a.def") in ("r/a", "")


def test_a_recipe_changes_with_every_input_and_nothing_else(tmp_path):
    path, seen = tmp_path / "a.def", []
    text = f"Bootstrap: docker\nFrom: a/b\n%files\n near\n {tmp_path}/far /\n"

    def fingerprint(base="1"):
        site = site_image.inputs(site_image.read_definition(path), "", {})
        return site_recipe({"reference": "r", "digest": base, "site": site})

    path.write_text(text)
    with pytest.raises(Failure, match="line 4: near is not in the definition's folder"):
        fingerprint()
    (tmp_path / "near").write_text("")
    for name, content in (("far", "1"), ("far", "22"), ("near", "3"), ("a.def", text + "%post\n")):
        (tmp_path / name).write_text(content)
        seen.append(fingerprint())
    assert len({*seen, fingerprint("2")}) == 5
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert fingerprint() == seen[-1]


def test_a_files_name_shows_its_versions():
    image = {"name": "nvcr.io/nvidia/pytorch:23.12-py3", "site": None, "platform": "linux/amd64"}
    found = {"torch": "2.2.0a0+81ea7a4", "python": "3.10.12", "env": {"CUDA_VERSION": "12.3"}}
    assert sif.file_name(image, "sha256:" + "a" * 64, found) == "nvidia-pytorch_23.12-py3_torch2.2.0_py3.10_cuda12.3_amd64_aaaaaaaaaaaa.sif"


def test_a_release_starts_when_a_host_moves_and_the_old_ones_stay():
    made, latest = {}, None
    for offers, name in [
        ({"a": offer("2.1"), "b": offer("2.1")}, "2.1-apptainer-1"),
        ({"gpu": offer("2.0", "nvidia")}, "2.1-apptainer-1"),  # a new node
        ({"a": offer("2.2")}, "2.2-apptainer-2"),  # under --limit
        ({"a": offer("2.2"), "b": offer("2.2")}, "2.2-apptainer-2"),
        ({"a": offer("2.1")}, "2.1-apptainer-3"),  # a rollback
    ]:
        latest = made[name] = releases.updated(latest, offers)
        assert (latest["name"], releases.updated(latest, offers)) == (name, latest)
    torches = [[each["builds"][each["hosts"][host]["build"]]["torch"] for host in ("a", "b", "gpu")] for each in made.values()]
    assert torches == [["2.1", "2.1", "2.0"], ["2.2", "2.2", "2.0"], ["2.1", "2.2", "2.0"]]


def test_each_host_gets_its_own_build_and_an_unknown_one_what_fits(tree, tmp_path, monkeypatch, capsys):
    hardware.nvidia(tree)
    offers = {"cpu1": offer("2.1"), "gpu1": offer("2.0", "nvidia", plan(facts(tree, "apptainer")).spec)}
    (changed, folder), (again, _folder) = (publish(tmp_path / "hub", offers) for _run in range(2))
    assert (changed, again) == (True, False)
    monkeypatch.setattr(launcher, "platform_name", lambda: "linux/amd64")
    for name, root, torch, warned in (
        ("cpu1", tmp_path, "2.1", 0),
        ("gpu1", tree.root, "2.0", 0),
        ("login", tmp_path, "2.1", 0),
        ("new", tree.root, "2.0", 1),
    ):
        monkeypatch.setattr(socket, "gethostname", lambda name=name: f"{name}.cluster")
        monkeypatch.setattr(launcher, "Host", lambda root=root: Host(str(root)))
        assert (
            versions.choose(str(folder), None, {}).deployment["image"]["torch"],
            capsys.readouterr().err.count("has not been verified"),
        ) == (torch, warned)


def test_a_cuda_environment_made_on_a_login_node_alone_serves_gpu_nodes(tree, tmp_path, monkeypatch):
    node, wanted = version_on("login", settings(env_build="cu129"), facts(tree, "conda")), recipe(tree, env_build="cu129")
    built = {"torch": "2.13.0", "env": {"CUDA_VERSION": "12.9"}, "local_reference": "/hub/envs/a"}
    image = PlannedImage(wanted["name"], wanted["digest"], wanted["platform"], environment=wanted, **built)
    node.follow(plans.plan_with(node, lambda _vendor: Choice(image)))
    folder = publish(tmp_path / "hub", {"login": node.deployment})[1]
    assert "--gres=gpu:1" in (tmp_path / "hub/jobs/train.slurm").read_text()

    hardware.nvidia(tree)
    monkeypatch.setattr(launcher, "platform_name", lambda: "linux/amd64")
    monkeypatch.setattr(launcher, "Host", lambda: Host(str(tree.root)))
    assert versions.choose(str(folder), None, {}).deployment["spec"]["backend"] == "cuda"


def test_job_scripts_and_the_page_have_the_sites_own_values(tmp_path):
    job = {"partition": "gpu-v100", "gres": "gpu:v100", "memory": "8G", "time": "12:00:00", "queue": "gpu.q"}
    publish(tmp_path, {"gpu1": offer("2.0", "nvidia")}, job=job, schedulers=["slurm", "gridengine"])
    assert {"#SBATCH --partition=gpu-v100", "#SBATCH --gres=gpu:v100:1", "#SBATCH --mem=8G", "#SBATCH --time=12:00:00"} <= set(
        (tmp_path / "jobs/multinode.slurm").read_text().splitlines()
    )
    assert "#$ -q gpu.q\n#$ -l gpu=1\n#$ -l rmem=8G\n" in (tmp_path / "jobs/train.sge").read_text()
    for script in tmp_path.glob("jobs/*.s*"):
        subprocess.run(["/bin/bash", "-n", script], check=True)
    page = (tmp_path / "README.md").read_text()
    assert all(
        words in page for words in (f"module use {tmp_path}/modulefiles", "srun --partition=gpu-v100 --gres=gpu:v100:1", "`nvidia-smi`")
    )


def test_a_folder_with_other_peoples_files_is_not_taken_over(tmp_path):
    (tmp_path / "README.md").write_text("ours")
    with pytest.raises(Failure, match=r"has somebody else's README\.md"):
        publish(tmp_path, {"cpu1": offer("2.1")})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["ours"]


def remove(folder, cluster, paths, check=False):
    removed = contents.write(check, str(folder), cluster, [], list(paths))["removed"]
    return {path.removeprefix(f"{folder}/") for path in removed}


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir() and not path.name.startswith(".torchyard")}


FOREIGN = ("images/tensorflow_202512250930.sif", "modulefiles/pytorch/my-own", "envs/conda-mine-0123456789ab/bin/python", "jobs/mine.slurm")


def add_foreign_files(folder):
    for name in FOREIGN:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("theirs")


def test_files_that_are_only_named_like_ours_are_never_removed(tmp_path):
    publish(tmp_path, {"cpu1": offer("2.1")})
    add_foreign_files(tmp_path)
    hub = contents.read(str(tmp_path))
    assert not set(releases.unused(hub, set(), set())) & {*FOREIGN, "envs/conda-mine-0123456789ab"}
    before = files_under(tmp_path)
    assert ("README.md" in remove(tmp_path, OURS, hub["owners"], check=True), files_under(tmp_path)) == (True, before)
    remove(tmp_path, OURS, [*hub["owners"], *FOREIGN])
    assert files_under(tmp_path) == set(FOREIGN)


def test_somebody_elses_file_in_our_hub_is_not_overwritten(tmp_path):
    publish(tmp_path, {"cpu1": offer("2.1")})
    (tmp_path / "modulefiles/pytorch/2.2-apptainer-2").write_text("theirs")
    with pytest.raises(Failure, match=r"2\.2-apptainer-2 is somebody else's"):
        publish(tmp_path, {"cpu1": offer("2.2")})
    assert (tmp_path / "modulefiles/pytorch/2.2-apptainer-2").read_text() == "theirs"


def test_what_two_clusters_share_in_a_hub_goes_with_the_last(tmp_path):
    publish(tmp_path, {"cpu1": offer("2.1")})
    publish(tmp_path, {"other1": offer("2.1")}, THEIRS)
    before, listed = files_under(tmp_path), list(contents.read(str(tmp_path))["owners"])
    assert (remove(tmp_path, OURS, listed), files_under(tmp_path)) == (set(), before)
    remove(tmp_path, THEIRS, listed)
    assert files_under(tmp_path) == set()


def test_a_hub_without_a_list_is_known_by_its_releases(tmp_path):
    """The first release kept no list."""
    publish(tmp_path, {"cpu1": offer("2.1")})
    listed = set(contents.read(str(tmp_path))["owners"])
    (tmp_path / ownership.LIST).unlink()
    (tmp_path / "names.json").unlink()
    add_foreign_files(tmp_path)
    built = tmp_path / "images" / os.path.basename(offer("2.1")["image"]["local_reference"])
    built.touch()
    assert set(contents.read(str(tmp_path))["owners"]) == {*listed, f"images/{built.name}"} - {"names.json"}


def test_an_empty_job_setting_is_left_out(tmp_path):
    publish(tmp_path, {"cpu1": offer("2.1")}, job={"partition": None, "memory": "", "cpus": None}, schedulers=["slurm", "gridengine"])
    scripts = "".join(path.read_text() for path in tmp_path.glob("jobs/*.s*"))
    assert ("None" in scripts, "--partition" in scripts, "--mem=\n" in scripts) == (False, False, False)
