"""Tells whether anybody but root can decide what a path holds. Root may run only what nobody else can."""

from __future__ import annotations

import os
import stat

MOST_LINKS = 40  # as in the kernel


def _has_access_list(path: str) -> bool:
    try:
        return bool(os.getxattr(path, "system.posix_acl_access"))
    except OSError:
        return False


def _others_may_write(path: str, status: os.stat_result) -> bool:
    """Root's own group counts as root. With an access list, the group's bits stand for all whom that names."""
    if status.st_mode & stat.S_IWOTH:
        return True
    return bool(status.st_mode & stat.S_IWGRP) and (status.st_gid != 0 or _has_access_list(path))


def weak_spot(path: str, is_to_be_made: bool = False) -> str | None:
    """Return the first file, link or folder on the way to path that is not root's alone, or None if there is none.

    A folder such as /tmp may lie on the way, since its sticky bit keeps others from root's entries. They could still make
    one that is missing, so that counts against it, unless root is about to make it and to ask again.
    """
    whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    here, ahead, links = "/", whole.split("/"), 0
    try:
        while True:
            status = os.lstat(here)
            is_open = _others_may_write(here, status)
            if status.st_uid != 0 or (is_open and not (ahead and status.st_mode & stat.S_ISVTX)):
                return here
            if not ahead:
                return None
            entry = os.path.normpath(os.path.join(here, ahead.pop(0)))
            if not os.path.lexists(entry):
                return here if (is_open and not is_to_be_made) or not os.access(here, os.X_OK) else None
            if not os.path.islink(entry):
                here = entry
                continue
            links += 1
            if (is_open and os.lstat(entry).st_uid != 0) or links > MOST_LINKS:
                return entry
            target = os.readlink(entry)
            ahead = [*target.split("/"), *ahead]
            here = "/" if os.path.isabs(target) else here
    except OSError:
        return here


def is_roots_alone(path: str) -> bool:
    """Tell whether only root can write path and every folder above it, through any links."""
    return weak_spot(path) is None
