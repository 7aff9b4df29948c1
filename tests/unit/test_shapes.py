"""The one check of stored records, and what each record makes of it."""

from __future__ import annotations

import copy
import json
import subprocess
import sys
from typing import TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import fixtures, tools
from lab.cache import CHECKOUT

from plugins.module_utils._hub import ownership
from plugins.module_utils._node import check_memory
from plugins.module_utils._node import state as node_state
from plugins.module_utils._problems import Failure
from plugins.module_utils._system.ledger import Ledger
from plugins.module_utils._system.shapes import Shape
from plugins.module_utils._types import Blob, Signals
from plugins.plugin_utils._state import lock_file
from unit.test_requests import holder, name_of, places
from unit.test_stored_files import ENTRIES, NAME

STATE = fixtures.read(2, "nodes/held.json")
STORED = {
    "module_utils._hub.environment_records": ["EnvironmentLock"],
    "module_utils._node.check_memory": ["Memory"],
    "module_utils._node.open_findings": ["Record"],
    "module_utils._node.state": ["NodeState"],
    "module_utils._registry.firewall": ["Opened"],
    "module_utils._registry.packaged_unit": ["Masked"],
    "module_utils._system.lease": ["Lease"],
    "module_utils._types": ["ClusterRecord", "Lock"],
    "plugin_utils._state.records": ["BundleContents", "BundleRequest", "NodeHistory"],
}
# Prints the name of each record that the stored ones are made of, once it has read all of its annotations.
READ_ANNOTATIONS = """
import importlib, json, sys, typing
from plugins.module_utils._system.shapes import _keys_of

due = [getattr(importlib.import_module(f"plugins.{path}"), name) for path, names in json.loads(sys.argv[1]).items() for name in names]
for kind in due:
    is_record = hasattr(kind, "__required_keys__")
    due += [part for part in (_keys_of(kind).values() if is_record else typing.get_args(kind)) if part not in due]
    if is_record:
        print(kind.__name__)
"""
LOAD_STATE = """
import json, pathlib, sys
from plugins.module_utils._node import state

state.PATH = pathlib.Path(sys.argv[1])
print(json.dumps(state.load()))
"""


class _TreeKeys(TypedDict):
    name: str
    weight: float
    blobs: dict[str, list[Blob] | None]


class Tree(_TreeKeys, total=False):
    signals: Signals
    is_old: bool
    parent: Tree | None


texts = st.text("abc", max_size=2)
blobs = st.fixed_dictionaries({"digest": texts, "size": st.integers()})
trees = st.deferred(
    lambda: st.fixed_dictionaries(
        {"name": texts, "weight": st.integers() | st.floats(), "blobs": st.dictionaries(texts, st.none() | st.lists(blobs, max_size=2))},
        optional={"signals": st.dictionaries(texts, st.integers() | texts), "is_old": st.booleans(), "parent": st.none() | trees},
    )
)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["digest", "images", "name"]), inner),
    max_leaves=4,
)


def changed(document, place, value):
    document = copy.deepcopy(document)
    holder(document, place)[place[-1]] = value
    return document


@given(trees, any_json)
def test_a_value_of_the_type_fits_whatever_keys_a_later_release_adds(tree, added):
    assert Shape(Tree).flaw({**tree, "added": added}) is None


@given(trees, st.data())
def test_a_value_of_another_type_is_named_by_its_place(tree, data):
    place = data.draw(st.sampled_from(list(places(tree))))
    wrong = "text" if place[-1] == "weight" else 2.5
    assert Shape(Tree).flaw(changed(tree, place, wrong)).startswith(f"{name_of(place)} must be ")


@pytest.mark.parametrize(
    ("value", "options", "flaw"),
    [
        ([], {}, "it must be an object"),
        ({"name": "a", "blobs": {}}, {}, "weight is missing"),
        ({"name": "a", "weight": 1, "blobs": {"b": [{"digest": "c"}]}}, {}, "blobs.b[0].size is missing"),
        ({"name": "a", "weight": 1, "blobs": {"b": [{"digest": "c"}]}}, {"trusted": [Blob]}, None),
        ({"name": "a", "weight": 1, "blobs": {}, "is_old": None}, {}, "is_old must be true or false"),
        ({"name": "a", "weight": 1, "blobs": {}, "is_old": None}, {"null_is_absent": True}, None),
        ({"name": None, "weight": 1, "blobs": {}}, {"null_is_absent": True}, "name must be text"),
    ],
)
def test_what_counts_as_a_flaw(value, options, flaw):
    assert Shape(Tree, **options).flaw(value) == flaw


def output_of(python, code, argument):
    return subprocess.check_output([python, "-B", "-c", code, argument], cwd=CHECKOUT, text=True, timeout=60)


def test_every_annotation_of_every_stored_record_can_be_read():
    assert {"Unit", "Evidence", "Rejection", "Donor"} <= set(output_of(sys.executable, READ_ANNOTATIONS, json.dumps(STORED)).split())


def test_so_they_can_by_the_oldest_python_of_a_node():
    python = tools.oldest_python() / "bin/python3.9"
    of_nodes = {path: names for path, names in STORED.items() if path.startswith("module_utils")}
    assert {"Unit", "Evidence", "LockEntry"} <= set(output_of(python, READ_ANNOTATIONS, json.dumps(of_nodes)).split())
    assert json.loads(output_of(python, LOAD_STATE, fixtures.node_states(2)["held"])) == STATE


LOCK = lock_file.revised({**lock_file.empty(), "cluster": "a" * 12, "images": ENTRIES, "versions": {"2.4": {"images": ENTRIES}}})


@given(st.sampled_from(list(places(LOCK))), any_json)
def test_a_lock_file_with_any_other_value_is_usable_or_refused_with_a_line(tmp_path_factory, place, value):
    path = tmp_path_factory.getbasetemp() / "any-lock.json"
    path.write_text(json.dumps(changed(LOCK, place, value), indent=1))
    try:
        lock = lock_file.revised(lock_file.read(path))
    except Failure as failure:
        assert failure.problem["code"] == "newer_format" or str(failure).startswith(f"{path}, line ")
    else:
        assert all(image["name"] == NAME for entries in lock_file.by_version(lock).values() for image in lock_file.images(entries))


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (("cluster",), "", "line 3: cluster is malformed"),
        (("revisions", 0), 1, "line 4: revisions[0] must be text"),
        (("versions", "2.4"), {}, "versions.2.4.images is missing"),
        (("images", NAME, "left"), None, f"line 9: the entry '{NAME}' is damaged: left must be a list"),
    ],
)
def test_a_lock_files_flaw_is_named(tmp_path, place, value, words):
    (tmp_path / "lock.json").write_text(json.dumps(changed(LOCK, place, value), indent=1))
    with pytest.raises(Failure) as caught:
        lock_file.read(tmp_path / "lock.json")
    assert (caught.value.problem["code"], str(caught.value).endswith(words)) == ("bad_file", True)


@pytest.fixture
def state_path(tmp_path, monkeypatch):
    monkeypatch.setattr(node_state, "PATH", tmp_path / "state.json")
    return node_state.PATH


@pytest.mark.parametrize(
    ("place", "value", "is_taken"),
    [(("spec", "env"), {"RANKS": 8}, True), (("image", "env"), None, True), (("engine",), {}, False), (("binds",), None, False)],
)
def test_a_task_may_give_just_those_deployments_with_which_the_state_stays_whole(state_path, place, value, is_taken):
    deployment = changed(node_state.default_in(STATE)["active"], place, value)
    node_state.save({**STATE, "active": deployment}, check=False)
    assert node_state.is_damaged() != is_taken
    if is_taken:
        assert node_state.require_whole(deployment) == node_state.load()["active"]
    else:
        with pytest.raises(Failure, match=f"deployment is not whole: {place[0]}"):
            node_state.require_whole(deployment)


def test_the_memory_of_release_1_1_opens_whole(state_path):
    stored = json.loads((fixtures.FORMATS[2].parent / "checks.json").read_text())
    check_memory.path().write_text(json.dumps(stored))
    assert fixtures.lost(stored, check_memory.load()) == ["/findings"]


def test_a_cluster_keeps_its_images_whatever_its_copy_of_the_lock_file_holds(tmp_path):
    ledger, cluster = Ledger(tmp_path), "a" * 12
    with ledger.changing(cluster) as record:
        record.update(images=["a/b@c"], lock={"revisions": []})
    assert ledger.record(cluster)["images"] == ["a/b@c"]
    ledger.path(cluster).write_text(json.dumps({**record, "images": "a/b@c"}))
    with pytest.raises(Failure, match="is not the whole record of a cluster: images must be a list"):
        ledger.others("b" * 12)


def test_a_hubs_damaged_list_is_named(tmp_path):
    (tmp_path / ownership.LIST).write_text('{"format": 2}')
    with pytest.raises(Failure, match=f'{ownership.LIST}: "paths" is damaged'):
        ownership.owners(tmp_path)
