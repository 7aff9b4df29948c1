"""Environments' locks as people keep and damage them, and what requests and bundles say of environments and versions."""

import json
import os
import re
import string

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from lab import fixtures

from plugins.module_utils._hub import conda_tool, layout, locks, package_store, pip_tool
from plugins.module_utils._problems import Failure
from plugins.plugin_utils._fleet import environment_locks
from plugins.plugin_utils._planning import bundle_request, environments
from plugins.plugin_utils._state import bundles
from plugins.plugin_utils._state.history import StateFolder
from plugins.plugin_utils._state.plan import Plan, PlannedImage
from plugins.plugin_utils._state.run import Run
from unit.builders import codes, digest, settings

reusing_tmp_path = hypothesis_settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
words = st.text(string.ascii_lowercase + string.digits, min_size=1, max_size=6)


def recipe(builds=("cpu",), **values):
    chosen = settings(**values)
    return environments.recipe_for(environments.need_of(chosen, "linux/amd64", list(builds)), chosen, chosen.conda_channels)


def package(name, version="1.0"):
    file = f"{name}-{version}-0.conda"
    known = {"build": "0", "subdir": "noarch", "file": file, "url": f"https://mirror.test/c/noarch/{file}", "sha256": digest(file)[7:]}
    return {**locks.package(name, version), **known}


def lock_for(wanted, **versions):
    packages = [package(name.replace("_", "-"), version) for name, version in {"python": "3.11.1", **versions}.items()]
    return locks.new(wanted, wanted["digest"], "3.11.1", packages)


@pytest.fixture
def run_state(tmp_path):
    return Run(tmp_path, False, StateFolder(tmp_path / "state"), tmp_path)


def keep(run, wanted, lock):
    return environment_locks.keep(run, wanted, {"lock": lock, "kept_because": ""})


# The file


@reusing_tmp_path
@given(st.floats(0, 1), st.integers(1, 30), st.binary(max_size=3))
def test_damage_is_named_or_leaves_a_lock_whose_paths_stay_in_the_hub(tmp_path, place, length, junk):
    path, data = tmp_path / "lock.json", layout.text(lock_for(recipe(), numpy="2")).encode()
    start = int(place * len(data))
    path.write_bytes(data[:start] + junk + data[start + length :])
    try:
        paths = [package_store.path_of(tmp_path, each) for each in locks.read(path)["packages"]]
    except Failure as failure:
        assert str(path) in str(failure)
    else:
        assert all(os.path.normpath(each).startswith(f"{tmp_path}/packages/") for each in paths)


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        ('"format": 2', '"format": 3', "newer_format", "has format 3"),
        ('"name": "numpy"', '"name": "python"', "bad_file", "it has python twice"),
        ('"name": "numpy"', '"name": "--pre"', "bad_file", 'the "name" of package 2'),
        ('"subdir": "noarch"', '"subdir": ".."', "bad_file", 'the "subdir" of package 1'),
        ('"key": "', '"key": "0', "bad_file", 'its "key"'),
        ('"tool": "conda"', '"tool": "pip"', "bad_file", "with other settings"),
        ('"packages"', '\n<<<<<<< HEAD\n"packages"', "bad_file", "merge conflict"),
    ],
)
def test_a_bad_lock_is_refused_by_its_name(run_state, old, new, code, said):
    keep(run_state, recipe(), lock_for(recipe(), numpy="2"))
    (path,) = run_state.state.environment_locks.iterdir()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(Failure, match=f"{re.escape(str(path))}.*{re.escape(said)}") as caught:
        environment_locks.attach(run_state.state, recipe())
    assert caught.value.problem["code"] == code


def test_a_lock_is_written_once_and_not_in_check_mode(run_state):
    wanted, lock = recipe(), {**lock_for(recipe()), "digest": digest("after an update")}
    run_state.check_mode = True
    assert (keep(run_state, wanted, lock), run_state.state.path.exists()) == (True, False)
    run_state.check_mode = False
    assert [keep(run_state, wanted, lock) for _run in range(2)] == [True, False]
    plan = Plan(image=PlannedImage(wanted["name"], wanted["digest"], environment=wanted))
    assert environment_locks.pinned(run_state, plan).image.digest == lock["digest"]


@given(st.sampled_from(["{}:{}@host/c", "{}{}@host/c", "host/t/{}-{}/c"]), words, words, st.sampled_from(["", "?sig=SECRET", "#SECRET"]))
def test_no_credential_reaches_a_lock(place, user, password, query):
    url = f"https://{place.format(user, password + 'SECRET')}/noarch/a-1-0.conda{query}"
    assert locks.without_credentials(url) == "https://host/c/noarch/a-1-0.conda"


# What the tools have recorded


@given(st.dictionaries(words, st.lists(st.integers(0, 20), max_size=3), min_size=1, max_size=8), st.randoms(use_true_random=False))
def test_conda_packages_come_after_what_they_need_however_they_are_listed(graph, rng):
    names = list(graph)
    needs = {name: {names[each % number] for each in graph[name]} if number else set() for number, name in enumerate(names)}
    records = [{"name": name, "version": "1", "build": "0", "url": f"https://h/c/noarch/{name}.conda"} for name in names]
    records = [{**each, "depends": ["__glibc >=2", *(f"{name} >=1" for name in needs[each["name"]])]} for each in records]
    order = [each["name"] for each in conda_tool.in_order(records)]
    assert all(order.index(needed) < order.index(name) for name in names for needed in needs[name])
    assert conda_tool.in_order(rng.sample(records, len(records))) == conda_tool.in_order(records)


def test_a_venv_without_a_report_is_locked_by_versions_and_commits_less_what_came_with_its_python(tmp_path):
    packages = tmp_path / "lib/python3.11/site-packages"
    for name in ("pip-23.0", "setuptools-84.1", "torch-2.13.0+cpu", "Own_Code-0.1"):
        (packages / f"{name}.dist-info").mkdir(parents=True)
    (packages / "pip-23.0.dist-info/REQUESTED").touch()
    origin = {"url": "https://me:secret@git.test/own.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "src"}
    (packages / "Own_Code-0.1.dist-info/direct_url.json").write_text(json.dumps(origin))
    assert [pip_tool.requirement(each) for each in pip_tool.installed(tmp_path, ["numpy"])] == [
        "own-code @ git+https://git.test/own.git@abc#subdirectory=src",
        "setuptools==84.1",
        "torch==2.13.0+cpu",
    ]


# Offers


@pytest.mark.parametrize(
    ("inside", "builds", "taken"),
    [
        ({"conda_channels": ["/mirror"]}, ["cu132", "cu129", "cu118"], "13.0"),
        ({}, ["cu129", "cu118"], "12.9"),
        ({}, ["cu118"], None),
        ({}, ["cpu"], None),
        ({"env_packages": ["scipy"]}, ["cu132", "cu118"], None),
        ({"env_python": "3.12"}, ["cu132", "cu118"], None),
    ],
)
def test_an_offer_is_taken_whatever_its_sources_if_the_nodes_can_run_its_build(run_state, inside, builds, taken):
    offers = [lock_for(recipe([build]), cuda_version=cuda) for build, cuda in (("cu129", "12.9"), ("cu130", "13.0"))]
    assert [environment_locks.offer(run_state, offers) for _run in range(2)] == [True, False]
    offer = environment_locks.attach(run_state.state, recipe(builds, **inside)).get("offer")
    assert (offer and locks.version_in(offer["packages"], "cuda-version")) == taken


@pytest.mark.parametrize(("torch", "is_taken"), [("2.13.0+cu126", True), ("2.13.0+cu130", False), ("2.13.0", True)])
def test_a_wheel_is_judged_by_the_build_in_its_name(torch, is_taken):
    offer = lock_for(recipe(["cu130"], env_tool="pip", torch_index="https://index/{build}"), torch=torch)
    assert bool(environments.best_lock([offer], recipe(["cu129", "cu126"], env_tool="pip", wheel_dir="/w"))) == is_taken


def test_a_later_offer_replaces_the_earlier_and_waits_behind_a_lock(run_state):
    inside, outside = recipe(), recipe(conda_channels=["/other"])
    old, new = lock_for(inside, numpy="1"), lock_for(outside, numpy="2")
    environment_locks.offer(run_state, [old])
    keep(run_state, inside, old)
    environment_locks.offer(run_state, [new])
    found = environment_locks.attach(run_state.state, inside)
    assert (found["lock"], found["offer"], codes(run_state.problems)) == (old, new, ["update_waiting"])


def test_a_lock_without_checksums_takes_those_of_a_bundle_with_the_same_versions(run_state):
    wanted = recipe(env_tool="pip")
    bare = locks.new(wanted, wanted["digest"], "3.11", [locks.package("torch", "2.13.0")])
    offer = {**bare, "packages": [{**bare["packages"][0], "file": "torch.whl", "sha256": "a" * 64}]}
    keep(run_state, wanted, bare)
    environment_locks.offer(run_state, [offer])
    assert (environment_locks.attach(run_state.state, wanted)["lock"], run_state.problems) == (offer, [])


def test_an_offer_is_withdrawn_with_its_packages_and_the_lock_stays(run_state):
    wanted = recipe()
    lock = lock_for(wanted)
    entries = {package_store.entry_of(each) for each in lock["packages"]}
    environment_locks.offer(run_state, [lock])
    keep(run_state, wanted, lock)
    environment_locks.withdraw_offers(run_state.state, entries)
    found = environment_locks.attach(run_state.state, wanted)
    assert (found["lock"], "offer" in found) == (lock, False)


# Requests and bundles


@pytest.mark.parametrize(("tool", "vendors"), [("conda", ["cpu", "nvidia"]), ("pip", ["cpu", "nvidia", "amd"])])
def test_without_nodes_each_vendor_that_has_a_build_gets_one(tool, vendors):
    values = {"env_tool": tool, "torch_index": "https://index/{build}"}
    found = environments.builds_without_nodes(settings(**values), ["cpu", "nvidia", "amd", "gaudi"])
    assert [recipe(builds, **values)["vendor"] for builds in found] == vendors


def request_for(**values):
    wanted = bundle_request.wanted_environment("named", settings(**values), recipe(**values))
    wanted = bundle_request.with_lock(wanted, lock_for(recipe(**values)))
    return bundle_request.document({"": bundle_request.wanted_images([], {})}, [], None, [wanted], [])


def test_a_request_names_neither_the_sites_mirror_nor_a_login(tmp_path):
    values = {"conda_channels": ["https://mirror.test/c"], "env_packages": ["own @ git+ssh://secret@public.test/own.git"]}
    (tmp_path / "request.json").write_text(text := json.dumps(request_for(**values)))
    (wanted,) = bundle_request.load(tmp_path / "request.json")["environments"]
    assert ("mirror.test" in text, "secret" in text) == (False, False)
    assert environments.recipe_for(wanted, settings(), ["conda-forge"])["key"] == recipe(**values)["key"]


@pytest.mark.parametrize(
    "change",
    [
        {"packages": ["--index-url=https://other.test"]},
        {"recipe": "../../x"},
        {"builds": []},
        {"builds": ["tpu"]},
        {"channels": ["--use-local"]},
        {"target": {"python": "", "glibc": "new"}},
        {"torch": 2},
        {"lock": {**lock_for(recipe()), "packages": []}},
    ],
)
def test_a_request_with_a_malformed_environment_is_refused(tmp_path, change):
    request = request_for()
    request["environments"][0].update(change)
    (tmp_path / "request.json").write_text(json.dumps(request))
    with pytest.raises(Failure, match=f"{tmp_path}/request.json is not a request"):
        bundle_request.load(tmp_path / "request.json")


def test_what_earlier_releases_wrote_is_the_unnamed_versions():
    request = bundle_request.load(fixtures.FOLDER / "report/request.json")
    assert bundle_request.images_by_version(request) == {"": {"kinds": request["kinds"], "pinned": request["pinned"]}}
    table, entries = bundles.open_verified(fixtures.FOLDER / "bundle-1")
    assert (bundles.entries_by_version(table, entries), bundles.all_packages(table)) == ({"": entries}, [])
    assert bundles.with_environments(bundles.with_versions(table, {"": list(entries)}), [], []) == table


def seal(folder, lock, **keys):
    (folder / "blobs/sha256").mkdir(parents=True)
    (folder / "blobs/sha256" / package("numpy")["sha256"]).write_text(package("numpy")["file"])
    table = bundles.with_environments(bundles.contents([], None, []), [lock], [package("python", "3.11.1")["sha256"]])
    bundles.seal(folder, {**table, **keys}, {})


def test_a_bundles_packages_are_under_its_checksums(tmp_path):
    seal(tmp_path, lock := lock_for(recipe(), numpy="1.0"))
    assert bundles.open_verified(tmp_path)[0]["environments"] == [lock]
    (blob,) = tmp_path.glob("blobs/sha256/*")
    blob.write_text("altered")
    with pytest.raises(Failure, match=f"{blob} does not match"):
        bundles.open_verified(tmp_path)


@pytest.mark.parametrize(
    ("of_lock", "of_package", "of_table"),
    [({"recipe": "../lock"}, {}, {}), ({}, {"file": "../../x"}, {}), ({}, {"subdir": "/etc"}, {}), ({}, {}, {"versions": {"../v": []}})],
)
def test_a_name_in_a_bundle_cannot_lead_out_of_its_folder(tmp_path, of_lock, of_package, of_table):
    seal(tmp_path, {**lock_for(recipe()), "packages": [{**package("numpy"), **of_package}], **of_lock}, **of_table)
    with pytest.raises(Failure, match="bundle.json is not a bundle's table of contents"):
        bundles.open_verified(tmp_path)
