"""What each kind of file lock does about rivals, missing rights and file systems without locks."""

import errno
import fcntl
import os

import pytest

from plugins.module_utils._hub import layout, ownership
from plugins.module_utils._system import fileio

AT_ONCE = fcntl.LOCK_SH | fcntl.LOCK_NB


@pytest.fixture(autouse=True)
def host_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(fileio, "HOST_LOCK", str(tmp_path / "host.lock"))


def is_held(path):
    try:
        with fileio.locked(path, how=AT_ONCE):
            return False
    except BlockingIOError:
        return True


@pytest.mark.parametrize(("uid", "is_taken"), [(0, True), (1000, False)])
def test_only_root_takes_the_hosts_lock(monkeypatch, uid, is_taken):
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    with fileio.exclusive():
        assert fileio.is_exclusive_held() == is_taken
    assert not fileio.is_exclusive_held()


def test_a_folder_and_a_hub_are_locked_for_as_long_as_they_are_changed(tmp_path):
    paths = (tmp_path / "new", tmp_path / "hub" / layout.MARK)
    with fileio.turn_at(tmp_path / "new"), ownership.changing(tmp_path / "hub", "ours", check=False):
        assert all(map(is_held, paths))
    assert not any(map(is_held, paths))


def test_without_locks_shared_folders_are_changed_but_the_host_is_not(tmp_path, monkeypatch):
    def flock(_descriptor, _how):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)
    with fileio.locked_folder(tmp_path / "new"), ownership.changing(tmp_path / "hub", "ours", check=False) as claims:
        claims.claim("README.md")
    assert ownership.owners(tmp_path / "hub") == {"README.md": ["ours"]}
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(OSError, match="No locks"), fileio.exclusive():
        pass
