"""Builders as sites have them: an old default Python, only PyPI to ask, and folders that are mounted noexec."""

import json
import os
from types import SimpleNamespace

import pytest
from lab import hardware

from plugins.module_utils._engines.known import engine_of
from plugins.module_utils._hub import building, environment, ownership, sif, venv_python
from plugins.module_utils._problems import Failure
from plugins.module_utils._system import disks
from plugins.module_utils._system.host import platform_name
from plugins.plugin_utils._planning import environments
from unit.builders import ENGINES, digest, facts, settings

SOURCES = {"channels": [], "conda_program": None, "pip": {}, "proxy": None, "no_proxy": None}
# Stands in for a Python, its venv and pip. The index has only the requirement that the file "offered" names.
PYTHON = """#!/bin/sh
case "$*" in
--version) echo "Python {version}.1";;
"-m venv "*) /bin/mkdir -p "$3/bin"; /bin/ln -s "$0" "$3/bin/python";;
"-m pip "*)
    for word; do case $word in torch==*) wanted=$word;; esac; done
    echo "$wanted" >>{root}/asked
    [ "$wanted" = "$(/bin/cat {root}/offered)" ] || {{ echo "ERROR: No matching distribution found for $wanted" >&2; exit 1; }}
    /bin/mkdir -p "${{0%/bin/python}}/lib/python{version}/site-packages/torch-${{wanted#*==}}.dist-info";;
*) echo 'TORCHYARD-RESULT {examined}';;
esac
"""


def install_pythons(tree, default, *others):
    for version in filter(None, (default, *others)):
        examined = json.dumps({"torch": "2.13.0", "python": version, "env": {"CUDA_VERSION": "12.6"}})
        tree.write(f"bin/python{version}", PYTHON.format(version=version, root=tree.root, examined=examined), 0o755)
    if default:
        (tree.root / "bin/python3").symlink_to(f"python{default}")


def pip_recipe(tree, **values):
    node = {**facts(tree), "platform": platform_name()}
    return {**environments.recipe(node, node["accelerator"]["vendor"], settings(env_tool="pip", **values), []), "size": 1}


def build(tree, recipe, offered="torch==2.13.0", check=False):
    """Return what was built, the problem, and the requirements that pip was asked for."""
    tree.write("offered", offered)
    asked = tree.write("asked")
    options = {"cluster": "a" * 12, "tmp": str(tree.root / "tmp"), "timeout": 60}
    result = environment.build(check, str(tree.root / "hub"), {"key": recipe}, SOURCES, {"examine.py": ""}, options)
    return result["built"].get("key"), result["problems"].get("key"), asked.read_text().split()


@pytest.fixture(autouse=True)
def _keep_umask():
    """A build sets the umask of its process."""
    before = os.umask(0o022)
    yield
    os.umask(before)


# Python


@pytest.mark.parametrize(
    ("pythons", "torch", "expected"),
    [
        (["3.11", "3.12"], "2.13.0", "python3.11"),
        (["3.6", "3.9", "3.11", "3.12"], "2.13.0", "python3.12"),
        ([None, "3.10"], "2.13.0", "python3.10"),
        (["3.9", "3.12"], "2.8.0", "python3.9"),
        (["3.13", "3.11", "3.14"], "2.4.1", "python3.11"),
        (["3.9", "3.16"], "2.30.0", "python3.16"),
    ],
)
def test_a_venv_gets_a_python_that_torch_has_wheels_for(tree, pythons, torch, expected):
    install_pythons(tree, *pythons)
    assert venv_python.choose("python3", torch) == expected


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(
    ("named", "words", "package"),
    [
        ("", "needs Python 3.10 to 3.14, and this host has none; its python3 is 3.6", "python3.11"),
        ("3.9", "needs Python 3.10 to 3.14, and pytorch_env_python names 3.9", "python3.11"),
        ("3.12", "asks for python3.12, which this host lacks", "python3.12"),
    ],
)
def test_a_builder_without_such_a_python_is_refused_before_pip_runs(tree, check, named, words, package):
    install_pythons(tree, "3.6", "3.9")
    built, problem, asked = build(tree, pip_recipe(tree, env_python=named), check=check)
    assert (built, asked) == (None, [])
    assert words in problem["message"]
    assert f"package {package} " in problem["remedy"]
    assert "pytorch_env_python" in problem["remedy"]


def test_a_node_without_the_venvs_python_is_told_so_and_the_venv_is_kept(tree):
    install_pythons(tree, "3.6", "3.12")
    built, _problem, _asked = build(tree, pip_recipe(tree))
    engine = engine_of({**ENGINES["conda"], "name": "pip", "path": "/usr/bin/env"})
    engine.require(built["path"])
    (tree.root / "bin/python3.12").unlink()
    with pytest.raises(Failure, match=r"made with .*/bin/python3\.12, which this node lacks"):
        engine.require(built["path"])
    assert build(tree, pip_recipe(tree)) == ({**built, "new": False}, None, [])


# PyPI's build


@pytest.mark.parametrize(
    ("model", "driver", "values", "refusal"),
    [
        ("b200", "570.86.15", {}, "driver_too_old"),
        ("h100", "535.104.05", {"torch_index": "https://index/{build}"}, "driver_too_old"),
        ("v100", "580.105.08", {"pip_index": "https://index/simple"}, "arch_unsupported"),
        ("b200", "580.105.08", {"env_torch": "2.6.0"}, "arch_unsupported"),
        ("h100", "580.105.08", {}, None),
        ("b200", "570.86.15", {"env_torch": "2.10.0"}, None),
        ("v100", "570.86.15", {"env_torch": "2.10.0"}, None),
        ("h100", "535.104.05", {"env_torch": "2.30.0"}, None),
        ("h100", "535.104.05", {"wheel_dir": "/wheels"}, None),
        ("h100", "535.104.05", {"ignore_checks": ["driver_too_old"]}, None),
    ],
)
def test_pypis_build_is_not_downloaded_if_it_cannot_run(tree, model, driver, values, refusal):
    hardware.nvidia(tree, model=model, driver=driver)
    install_pythons(tree, "3.11")
    on_pypi = f"torch=={values.get('env_torch', '2.13.0')}"
    built, problem, asked = build(tree, pip_recipe(tree, **values), on_pypi)
    assert (problem and problem["code"], on_pypi in asked, bool(built)) == (refusal, not refusal, not refusal)
    assert len(list(tree.root.glob("hub/envs/*"))) == (0 if refusal else 1)


def test_a_named_build_is_still_found_where_pypis_cannot_run(tree):
    hardware.nvidia(tree, model="b200", driver="570.86.15")
    install_pythons(tree, "3.11")
    built, problem, asked = build(tree, pip_recipe(tree), "torch==2.13.0+cu129")
    assert (built["new"], problem, asked) == (True, None, ["torch==2.13.0+cu129"])


def test_one_node_that_can_run_pypis_build_is_enough(tree):
    hardware.nvidia(tree, driver="535.104.05")
    refusing, accepting = pip_recipe(tree), pip_recipe(tree, ignore_checks=["driver_too_old"])
    for recipes in ([refusing, accepting], [accepting, refusing]):
        assert environments.by_digest(recipes) == {refusing["digest"]: accepting}
    assert environments.by_digest([refusing]) == {refusing["digest"]: refusing}


# noexec


@pytest.fixture
def mounts(tree, monkeypatch):
    """Give the simulated machine a file system for each top folder: name -> its flags and its free bytes."""
    table = {"tmp": (os.ST_NOEXEC, 10**12), "cache": (0, 10**12), "hub": (0, 10**12), "scratch": (os.ST_NOEXEC, 10**12)}
    for name in table:
        (tree.root / name).mkdir()

    def statvfs(path):
        flags, free = table[os.path.relpath(path, tree.root).split("/")[0]]
        return SimpleNamespace(f_flag=flags, f_frsize=1, f_blocks=10**12, f_bavail=free, f_files=0, f_favail=0)

    monkeypatch.setattr(os, "statvfs", statvfs)
    monkeypatch.setattr(disks, "in_ram", lambda _mounts, _path: False)
    monkeypatch.setattr(building, "DEFAULT_TMP", str(tree.root / "tmp"))
    monkeypatch.setattr(building, "SPARE_TMP", str(tree.root / "cache"))
    return table


def convert(tree, tmp, check=False):
    """Convert an image with an Apptainer that writes its temporary folder into the file."""
    script = '#!/bin/sh\n[ "$1" = build ] && echo "$APPTAINER_TMPDIR" >"$3"\n'
    engine = engine_of({**ENGINES["apptainer"], "path": str(tree.write("bin/apptainer", script, 0o755))})
    options = {"tmp": str(tree.root / tmp), "timeout": 60, "build_args": [], "run_args": [], "allow_ram": False}
    converter = sif.Converter(check, engine, tree.root / "hub/images", {"address": "head:5001"}, SOURCES, {"examine.py": ""}, options)
    order = {"name": "docker.io/a/b:1", "digest": digest("b"), "platform": platform_name(), "reference": "r", "size": 1000, "site": None}
    return converter.ensure(order, ownership.Claims(tree.root / "hub", "a" * 12, {}, check))


@pytest.mark.parametrize(
    ("changes", "used"),
    [({"tmp": (0, 10**12)}, "tmp"), ({}, "cache"), ({"cache": (0, 10)}, "hub/images"), ({"cache": (os.ST_NOEXEC, 10**12)}, "hub/images")],
)
def test_a_noexec_default_needs_no_setting(tree, mounts, changes, used):
    mounts.update(changes)
    with open(convert(tree, "tmp")["path"]) as stream:
        scratch = stream.read().strip()
    assert (os.path.dirname(scratch), os.path.exists(scratch)) == (str(tree.root / used), False)


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(("tmp", "also_noexec"), [("scratch/not/yet", []), ("tmp", ["cache", "hub"])])
def test_a_noexec_folder_is_refused_before_the_conversion(tree, mounts, check, tmp, also_noexec):
    mounts.update(dict.fromkeys(also_noexec, (os.ST_NOEXEC, 10**12)))
    with pytest.raises(Failure, match=f"{tmp}, which is mounted noexec") as refusal:
        convert(tree, tmp, check)
    assert "pytorch_build_tmp" in refusal.value.problem["remedy"]
    assert not list(tree.root.glob("hub/*"))


def test_a_file_that_the_hub_has_needs_no_folder(tree, mounts):
    built = convert(tree, "tmp")
    assert convert(tree, "scratch") == {**built, "new": False}


def test_an_environment_in_a_noexec_hub_is_refused_before_pip_runs(tree, mounts):
    mounts["hub"] = (os.ST_NOEXEC, 10**12)
    install_pythons(tree, "3.11")
    _built, problem, asked = build(tree, pip_recipe(tree))
    assert (problem["code"], "pytorch_hub" in problem["remedy"], asked) == ("bad_setting", True, [])
