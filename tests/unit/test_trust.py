"""Which paths only root can write."""

import os
import struct
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils._system.trust import is_roots_alone, weak_spot

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
OTHER = 4321


def make(path, mode=0o755, owner=0, group=0):
    path.mkdir()
    os.chown(path, owner, group)
    path.chmod(mode)
    return path


@pytest.mark.parametrize(
    ("mode", "owner", "group", "itself", "below"),
    [
        (0o755, 0, 0, True, True),
        (0o750, 0, OTHER, True, True),
        (0o775, 0, 0, True, True),
        (0o775, 0, OTHER, False, False),
        (0o757, 0, 0, False, False),
        (0o555, OTHER, 0, False, False),
        (0o1777, 0, 0, False, True),
        (0o1777, OTHER, 0, False, False),
    ],
)
def test_a_folder_counts_for_itself_and_for_all_below(tmp_path, mode, owner, group, itself, below):
    folder = make(tmp_path / "a", mode, owner, group)
    deep = make(make(folder / "b") / "c")
    assert [is_roots_alone(str(path)) for path in (folder, f"{folder}/", deep)] == [itself, itself, below]
    assert weak_spot(str(deep)) == (None if below else str(folder))


def test_what_is_missing_is_roots_only_if_nobody_else_can_make_it(tmp_path):
    sticky, shared = make(tmp_path / "sticky", 0o1777), make(tmp_path / "shared", 0o777)
    assert [is_roots_alone(f"{folder}/new/hub") for folder in (tmp_path, sticky, shared)] == [True, False, False]
    assert [weak_spot(f"{folder}/new/hub", is_to_be_made=True) for folder in (sticky, shared)] == [None, str(shared)]


def test_both_ends_of_a_link_count(tmp_path, monkeypatch):
    safe, theirs, sticky = make(tmp_path / "safe"), make(tmp_path / "theirs", owner=OTHER), make(tmp_path / "sticky", 0o1777)
    for link, target in (("safe/out", "../theirs"), ("theirs/in", safe), ("fine", "safe"), ("loop", "loop"), ("sticky/in", safe)):
        (tmp_path / link).symlink_to(target)
    monkeypatch.chdir(tmp_path)
    assert [weak_spot(path) for path in ("safe/out", "theirs/in", "fine", "sticky/in")] == [str(theirs), str(theirs), None, None]
    os.lchown(sticky / "in", OTHER, OTHER)
    assert [weak_spot(path) for path in ("sticky/in", "loop")] == [f"{sticky}/in", f"{tmp_path}/loop"]


def test_an_access_list_that_lets_a_user_write_counts(tmp_path):
    folder = make(tmp_path / "a")
    entries = [(0x01, 7, -1), (0x02, 7, OTHER), (0x04, 5, -1), (0x10, 7, -1), (0x20, 5, -1)]  # owner, a user, group, mask, others
    try:
        os.setxattr(folder, "system.posix_acl_access", struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries))
    except OSError:
        pytest.skip("this file system has no access lists")
    assert not is_roots_alone(str(folder))


@given(st.lists(st.tuples(st.sampled_from([0o755, 0o700, 0o775, 0o777]), st.sampled_from([0, 0, OTHER])), min_size=1, max_size=4))
def test_one_weak_folder_anywhere_is_enough(levels):
    with tempfile.TemporaryDirectory() as top:
        path = Path(top)
        for mode, owner in levels:
            path = make(path / "next", mode, owner, OTHER)
        assert is_roots_alone(str(path)) == all(owner == 0 and not mode & 0o022 for mode, owner in levels)
