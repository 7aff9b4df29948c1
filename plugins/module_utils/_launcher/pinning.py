"""Under sudo, makes sure that the engine mounts the very folders that were checked.

An engine mounts by name, as root, a moment after the check. If the caller can change where that name leads, they could have root
show them a folder that they cannot reach, or make a mount point where they cannot write. So such a source is opened as the caller
and mounted here, in a folder of root's, whose name the engine gets.
"""

from __future__ import annotations

import ctypes
import os
import stat

from .._engines.base import Mount
from .._node.view import holder_of
from .._problems import Failure
from .._system.caller import Caller

MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_SLAVE = 1, 1 << 5, 1 << 12, 1 << 14, 1 << 19
KEPT_FLAGS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC  # which have the same values as mount(2)'s
LIBC = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _mount(source: str, target: str, flags: int) -> None:
    _check(LIBC.mount(os.fsencode(source), os.fsencode(target), None, ctypes.c_ulong(flags), None))


def join_the_engines_mounts() -> None:
    """Leave a job's own mount namespace, if it has one. The engine would not see what is mounted there."""
    if not os.path.samefile("/proc/self/ns/mnt", "/proc/1/ns/mnt"):
        with open("/proc/1/ns/mnt", "rb") as namespace:
            _check(LIBC.setns(namespace.fileno(), 0))


def _pin(mount: Mount, point: str, who: Caller) -> None:
    with who.acting():
        source = os.open(mount.source, os.O_PATH)
        is_folder = stat.S_ISDIR(os.fstat(source).st_mode)
    os.mkdir(point) if is_folder else os.mknod(point)
    _mount(f"/proc/self/fd/{source}", point, MS_BIND | MS_REC)
    _mount("", point, MS_SLAVE | MS_REC)  # Nothing that is done to this copy may reach the host's own mounts.
    if mount.read_only:
        _mount("", point, MS_REMOUNT | MS_BIND | MS_RDONLY | (os.statvfs(point).f_flag & KEPT_FLAGS))
    os.close(source)


def _attach(point: str, place: str) -> None:
    """Mount what is pinned at point on a place inside another pinned folder, unless a link leads elsewhere."""
    target = os.open(place, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{target}") != place:
        raise OSError(0, "a link is in the way of its target")
    _mount(point, f"/proc/self/fd/{target}", MS_BIND | MS_REC)
    os.close(target)


def pinned(mounts: list[Mount], movable: list[Mount], folder: str, who: Caller) -> list[Mount]:
    """Return the mounts for the engine. movable are those whose source or target the caller could change."""
    points: dict[Mount, str] = {}
    given: list[Mount] = []

    def point_of(mount: Mount) -> str:
        if mount not in points:
            points[mount] = f"{folder}/mount-{len(points)}"
            _pin(mount, points[mount], who)
        return points[mount]

    for mount in mounts:
        holder = holder_of(mount.target, given) if mount in movable else None
        try:
            if holder:
                _attach(point_of(mount), point_of(holder) + mount.target.removeprefix(holder.target))
                continue
            if mount in movable:
                point_of(mount)
        except OSError as error:
            raise Failure("bad_setting", f"{mount.source} cannot be mounted: {error.strerror}", "Check the path.") from error
        given.append(mount)
    return [mount._replace(source=points.get(mount, mount.source)) for mount in given]
