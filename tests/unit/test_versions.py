"""Named versions: their settings, the names of their modules, and how pytorch-run chooses one."""

import os
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._hub import contents, lookup
from plugins.module_utils._launcher import arguments, listing, versions
from plugins.module_utils._node import state, switching
from plugins.module_utils._problems import Failure
from plugins.plugin_utils._hub import files, names, releases
from plugins.plugin_utils._planning import scope
from plugins.plugin_utils._settings.groups import HubSettings
from plugins.plugin_utils._state.run import DECLARED, ENVIRONMENTS
from unit.builders import deployment, digest, facts, reader, settings, version_on
from unit.hubs import offer, publish


def declared(given, **values):
    read = reader(versions=given, **values)
    read.check_all()
    return read.versions()


def test_a_version_has_the_sites_settings_but_for_those_that_it_names():
    given = {
        "2.4": {"images": {"nvidia": "a/old:1"}, "pytorch_shm_size": "1g"},
        2025: None,
        "conda": {"env_tool": "conda", "env_torch": "2.1.0"},
        "kept": {"images": {"amd": "/sw/py torch.sif"}},
    }
    found = declared(given, images={"cpu": "a/cpu:1"}, site_image={"pip": ["tabulate"]}, binds=["/data"])
    assert {name: (each.engine, each.vendors) for name, each in found.items()} == {
        "2.4": (None, ["nvidia"]), "2025": (None, None), "conda": ("conda", None), "kept": ("apptainer", ["amd"]),
    }  # fmt: skip
    old, same = found["2.4"].node, found["2025"].node
    assert (old.images, old.shm_size, old.site_image, old.binds) == ({"cpu": ["a/cpu:1"], "nvidia": ["a/old:1"]}, "1g", None, same.binds)
    assert (same.site_image.pip, found["conda"].node.env_torch) == (("tabulate",), "2.1.0")
    assert found["kept"].sif_files == {"amd": "/sw/py torch.sif"}


@pytest.mark.parametrize(
    ("given", "values", "words"),
    [
        ({2.10: {}}, {}, "YAML reads as 2.1. Put it in quotes"),
        ({"../x": {}}, {}, "has the name '../x'"),
        ({"default": {}}, {}, "means something else"),
        ({"2.1.0-conda-1": {}}, {}, "means something else"),
        ({"conda": {"images": {"cpu": "a/b"}}}, {}, "Give it env_tool: conda"),
        ({"a": "a/b:1"}, {}, "pytorch_versions.a must be a dictionary"),
        ({"a": {"image": "a/b"}}, {}, "pytorch_versions.a has the unknown key 'image'"),
        ({"a": {"env_torch": "2.1"}}, {}, "pytorch_versions.a.env_torch holds '2.1'"),
        ({"a": {"images": {"nvida": "/x.sif"}}}, {}, "pytorch_versions.a.images has the unknown vendor"),
        ({"a": {"images": {"cpu": "a/b"}, "env_tool": "pip"}}, {}, "Make two versions"),
        ({"a": {"images": {"cpu": "/x.sif"}, "engine": "docker"}}, {}, "Leave out engine"),
        ({"a": {}}, {"default_version": "b"}, "names 'b', which is not in pytorch_versions; its names are a"),
        ({}, {"default_version": "a"}, "that is empty"),
    ],
)
def test_a_bad_version_is_refused_with_its_cause(given, values, words):
    with pytest.raises(Failure) as caught:
        declared(given, **values)
    assert (caught.value.problem["code"], words in str(caught.value)) == ("bad_setting", True), caught.value


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.sampled_from(["/x.sif", "a/b:1", "conda", "2.1.0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["cpu", "images", "env_tool", "engine", "catalog"]), inner),
    max_leaves=5,
)


@given(st.dictionaries(st.text(max_size=4) | st.just("a"), VALUES, max_size=2))
def test_any_versions_are_read_or_refused(given):
    try:
        found = declared(given)
    except Failure as failure:
        assert failure.problem["code"] == "bad_setting"
    else:
        assert all(os.path.basename(name) == name and not name.startswith(".") for name in found)


@pytest.mark.parametrize(
    ("run_scope", "default", "chosen"),
    [
        (DECLARED, "", ["", "all", "venv"]),
        (DECLARED, "venv", ["venv", "all"]),
        (DECLARED, "gpus", ["gpus", "all", "venv"]),
        (ENVIRONMENTS, "", ["", "venv"]),
        (ENVIRONMENTS, "all", ["venv"]),
    ],
)
def test_which_versions_a_cpu_node_gets(tree, run_scope, default, chosen):
    given = declared({"all": {}, "gpus": {"images": {"nvidia": "a/b"}}, "venv": {"env_tool": "pip"}})
    host = version_on("n", settings(), facts(tree)).host
    host.declared, host.declared_default = scope.fitting(given, default, "cpu"), default
    assert list(scope.versions_for(run_scope, host)[0]) == chosen


def meanings(folder):
    hub = contents.read(str(folder))
    return hub["names"]["default"], names.short_names(hub)


def test_a_new_version_moves_neither_the_default_nor_the_kind_of_a_short_name(tmp_path):
    publish(tmp_path, {"n": offer("2.13.0", kind="conda")})
    before = meanings(tmp_path)
    assert before == ("conda", dict.fromkeys(("2", "2.13", "2.13.0"), "2.13.0-conda-1"))
    publish(tmp_path, {"n": offer("2.13.0", kind="pip")})
    publish(tmp_path, {"n": offer("2.1.0", kind="conda")}, version="old")
    assert meanings(tmp_path) == ("conda", {**before[1], "2.1": "2.1.0-conda-2", "2.1.0": "2.1.0-conda-2"})
    assert "2.13.0-conda-1" in (tmp_path / "modulefiles/pytorch/conda").read_text()
    publish(tmp_path, {"n": offer("2.1.0", kind="conda")}, version="old", wishes=["old"])
    assert meanings(tmp_path)[0] == "old"


def test_a_short_name_of_the_first_release_keeps_what_it_meant(tmp_path):
    for kind in ("apptainer", "conda"):
        publish(tmp_path, {"n": offer("2.13.0", kind=kind)})
    (tmp_path / "names.json").unlink()
    publish(tmp_path, {"n": offer("2.13.0", kind="pip")})
    assert (meanings(tmp_path)[0], meanings(tmp_path)[1]["2.13"]) == ("apptainer", "2.13.0-conda-1")


def test_a_prune_removes_only_what_is_retired_and_not_named_again(tmp_path):
    publish(tmp_path, {"n": offer("2.0")}, version="old")
    publish(tmp_path, {"n": offer("2.1")}, version="new")
    assert releases.unused(contents.read(str(tmp_path)), set(), set()) == []
    publish(tmp_path, {"n": offer("2.1")}, version="new", retire=["old"])
    hub = contents.read(str(tmp_path))
    assert ("pytorch/old is retired" in (tmp_path / "modulefiles/pytorch/old").read_text(), hub["names"]["default"]) == (True, "new")
    assert releases.unused(hub, set(), {"old"}) == []
    assert releases.unused(hub, set(), set()) == [
        "modulefiles/pytorch/old", "modulefiles/pytorch/2.0-apptainer-1", "releases/2.0-apptainer-1", "nodes/old",
    ]  # fmt: skip
    publish(tmp_path, {"n": offer("2.0")}, version="old")
    assert "retired" not in (tmp_path / "modulefiles/pytorch/old").read_text()


def test_a_sites_own_lines_and_cpus_reach_both_schedulers(tmp_path):
    job = {"cpus": 3, "memory": "8G", "slurm_lines": "#SBATCH --qos=short\n", "gridengine_lines": ["-P rse"], "parallel_environment": "omp"}
    publish(tmp_path, {"n": offer("2.1")}, job=job, site_notes="Ask {{ the }} desk.\n", schedulers=["slurm", "gridengine"])
    assert "\n#SBATCH --qos=short\n" in (tmp_path / "jobs/multinode.slurm").read_text()
    assert "\n#$ -pe omp 3\n#$ -l rmem=2731M\n#$ -P rse\n" in (tmp_path / "jobs/train.sge").read_text()
    assert "\nAsk {{ the }} desk.\n" in (tmp_path / "README.md").read_text()
    with pytest.raises(Failure, match="slurm_lines holds 'rm -r"):
        publish(tmp_path, {"n": offer("2.1")}, job={"slurm_lines": "--qos=a\nrm -r ~"})


@pytest.fixture
def node(tree, tmp_path, monkeypatch):
    """A node whose own state has an unnamed image and the version old, and a hub that offers it hubs."""
    monkeypatch.setattr(state, "PATH", tmp_path / "state.json")
    monkeypatch.setattr(socket, "gethostname", lambda: "n")
    for name in ("PYTORCH_HUB", "PYTORCH_RELEASE"):
        monkeypatch.delenv(name, raising=False)
    stored = state.empty()
    for name, image in (("", "a/plain"), ("old", "a/old")):
        switch = switching.as_default(stored, deployment(facts(tree), images={"cpu": image}), rollback=False)["switches"][""]
        switching.record(stored, {"switches": {name: switch}, "default": None, "declared": None}, None)
    state.save(stored, check=False)
    return publish(tmp_path / "hub", {"n": offer("2.1")}, version="hubs")[1]


def image_of(release_folder=None, use=None):
    return versions.choose(release_folder and str(release_folder), use, os.environ).deployment["image"]["name"]


def test_the_nodes_own_launcher_follows_the_loaded_module(node, monkeypatch):
    assert (image_of(), image_of(use="old")) == ("docker.io/a/plain:latest", "docker.io/a/old:latest")
    with pytest.raises(Failure, match="no version named hubs"):
        image_of(use="hubs")
    monkeypatch.setenv("PYTORCH_HUB", str(node.parents[1]))
    monkeypatch.setenv("PYTORCH_RELEASE", node.name)
    assert (image_of(), image_of(use="pytorch/hubs"), image_of(node, "old")) == ("a/b", "a/b", "docker.io/a/old:latest")
    assert [line.split()[0] for line in listing.lines(None)] == ["NAME", "default", "hubs", "old"]
    assert image_of(use="other-name/hubs") == "a/b"


def test_after_a_change_of_default_the_previous_build_is_the_former_defaults(node):
    stored = state.load()
    switching.record(stored, {"switches": {}, "default": "old", "declared": None}, None)
    state.save(stored, check=False)
    assert (image_of(), image_of(use="previous")) == ("docker.io/a/old:latest", "docker.io/a/plain:latest")
    assert [line.split()[:2] for line in listing.lines(None)[1:]] == [["old", image_of()], ["previous", image_of(use="previous")]]


def digest_of(release_folder, use):
    return versions.choose(release_folder and str(release_folder), use, os.environ).deployment["image"]["digest"]


def test_use_takes_previous_and_the_start_of_a_digest_on_a_node(node):
    with pytest.raises(Failure, match="no previous build"):
        image_of(use="previous")
    stored = state.load()
    older = stored["active"]["image"]["digest"]
    newer = {**stored["active"], "image": {**stored["active"]["image"], "name": "a/new", "digest": f"{older[:13]}{'0' * 58}"}}
    state.save({**stored, "active": newer, "previous": stored["active"]}, check=False)
    assert [digest_of(None, use) for use in ("previous", older, older[7:19].upper())] == [older] * 3
    assert image_of(use=newer["image"]["digest"][7:19]) == "a/new"
    for use, reason in ((older[7:12], "is the start of"), ("0000000", "no version named 0000000")):
        with pytest.raises(Failure, match=reason):
            image_of(use=use)
    rows = {line.split()[0]: line.split()[3:] for line in listing.lines(None)}
    assert (rows["default"], rows["previous"]) == (["-", newer["image"]["digest"][7:19], "default"], ["-", older[7:19]])


def test_use_takes_previous_and_a_digest_in_the_hub_and_the_list_names_the_releases(node):
    hub = node.parents[1]
    publish(hub, {"n": offer("2.2")}, version="hubs")
    latest = publish(hub, {"n": offer("2.2"), "gpu": offer("2.2", "nvidia")}, version="hubs")[1]
    assert [digest_of(latest, use) for use in ("previous", digest("2.1cpu")[7:15])] == [digest("2.1cpu")] * 2
    with pytest.raises(Failure, match="no version named"):
        digest_of(latest, digest("2.2nvidia"))  # which this host does not get
    rows = {line.split()[0]: line.split()[3:5] for line in listing.lines(str(latest))}
    assert (rows["hubs"], rows["previous"]) == ([latest.name, digest("2.2cpu")[7:19]], [node.name, digest("2.1cpu")[7:19]])


def test_use_takes_a_sif_file_and_gives_it_the_sites_flags(node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my@own.sif").write_text("x")
    chosen = versions.choose(str(node), arguments.parse(["--use", "my@own.sif"]).use, {})
    assert (chosen.deployment["image"]["local_reference"], chosen.release_folder) == (str(tmp_path / "my@own.sif"), None)
    assert chosen.deployment["spec"] == versions.choose(str(node), None, {}).deployment["spec"]
    for release_folder, use, reason in ((node, "./absent", "no file that you can read"), (None, "my@own.sif", "needs Apptainer")):
        with pytest.raises(Failure, match=reason):
            image_of(release_folder, use)


def test_the_latest_release_warns_once_its_module_file_is_deleted(node, capsys):
    image_of(node)
    assert capsys.readouterr().err == ""
    (node.parents[1] / "modulefiles/pytorch" / node.name).unlink()
    image_of(node)
    assert f"pytorch/{node.name} is retired" in capsys.readouterr().err


def test_a_diskless_node_recalls_each_version_from_the_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "n")
    for torch, version, kind in (("2.0", "a", "apptainer"), ("2.1", "b", "conda"), ("2.2", "a", "apptainer"), ("2.3", "", "pip")):
        publish(tmp_path, {"n": offer(torch, kind=kind)}, version=version, wishes=["b"])
    found, default = lookup.recall(tmp_path)
    held = {name: [image["digest"] for image in state.held_images(each)] for name, each in found.items()}
    assert (held, default) == ({"a": [digest("2.2cpu"), digest("2.0cpu")], "b": [digest("2.1cpu")]}, "b")


def test_the_hubs_files_do_not_depend_on_the_order_in_which_its_releases_are_read(tmp_path):
    for version, kind in (("b", "apptainer"), ("a", "conda")):
        publish(tmp_path, {"n": offer("2.1", kind=kind)}, version=version)
    hub = {**contents.read(str(tmp_path)), "privileged": False}
    orders = (hub["releases"], hub["releases"][::-1])
    written = [files.publication({**hub, "releases": order}, {}, settings(HubSettings)) for order in orders]
    one, other = ({each["path"]: each.get("text") for each in wanted} for wanted in written)
    assert [path for path in one if one[path] != other[path]] == []
