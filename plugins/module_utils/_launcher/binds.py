"""The folders that the user asks for with -B."""

from __future__ import annotations

import os
import re
import sys

from .._engines.base import Engine, Mount
from .._node.view import NEVER_WHOLE, SYSTEM, holder_of
from .._problems import Failure
from .._system import probing
from .._system.caller import Caller


def parse(text: str) -> list[Mount]:
    """Read Apptainer's SOURCE[:TARGET][:ro], of which commas may join several. Raises ValueError."""
    mounts = []
    for entry in text.split(","):
        source, *rest = entry.split(":")
        mode = rest.pop() if rest and rest[-1] in ("ro", "rw") else "rw"
        if not source or len(rest) > 1:
            raise ValueError(f"-B takes SOURCE[:TARGET][:ro], and not {entry!r}")
        if rest and rest[0] and not os.path.isabs(rest[0]):
            raise ValueError(f"-B needs an absolute path as its target, and not {rest[0]!r}")
        target = os.path.abspath(rest[0] if rest and rest[0] else source)
        mounts.append(Mount(os.path.abspath(source), f"/{target.lstrip('/')}", read_only=mode == "ro"))
    return mounts


def _require_free(mount: Mount, is_under_sudo: bool) -> None:
    """Refuse a target that we need, and under sudo the image's system folders, in which the vendors' hooks work as root."""
    is_put_in_run = re.match(r"(/var)?/run/", mount.target) and mount.source != mount.target
    is_of_hooks = SYSTEM.fullmatch(mount.target) or mount.target in NEVER_WHOLE or is_put_in_run
    if mount.target.startswith(probing.MOUNT) or mount.target == "/" or (is_under_sudo and is_of_hooks):
        raise Failure("bad_setting", f"-B would hide {mount.target} of the image", f"Name another target: -B {mount.source}:/mnt")


def _checked(mount: Mount, is_under_sudo: bool) -> Mount:
    """Return a mount with its real paths, or fail."""
    source = os.path.realpath(mount.source)
    if not os.access(source, os.R_OK):
        raise Failure("bad_setting", f"-B names {mount.source}, which does not exist or which you cannot read", "Check the path.")
    _require_free(mount._replace(source=source), is_under_sudo)
    return mount._replace(source=source)


def mounts(asked: list[Mount], engine: Engine, who: Caller) -> list[Mount]:
    """Return what to mount for -B. An environment sees every folder as it is, so that a script can serve both kinds."""
    is_under_sudo = who.is_served_by_root
    with who.acting():
        checked = [_checked(mount, is_under_sudo) for mount in asked]
    if engine.mounts_folders:
        return checked
    for mount in asked:
        if mount.source != mount.target:
            message = f"An environment runs on the host, and cannot show {mount.source} at {mount.target}"
            raise Failure("bad_setting", message, "Use the folder's own path.")
        if mount.read_only:
            sys.stderr.write(f"pytorch-run: {mount.source} stays writable, since an environment runs on the host.\n")
    return []


def with_mount_points(mounts: list[Mount], asked: list[Mount], who: Caller) -> list[Mount]:
    """Return the mounts, once each target of -B that lies in a folder of the host exists there, and is named without links.

    It is made as the user. An engine would make it as root, and Apptainer not at all.
    """
    result: list[Mount] = []
    for mount in mounts:
        holder = holder_of(mount.target, result)
        if not holder or mount[:2] not in [each[:2] for each in asked]:
            result.append(mount)
            continue
        point = holder.source + mount.target.removeprefix(holder.target)
        try:
            with who.acting():
                if not os.path.exists(point):
                    os.makedirs(point if os.path.isdir(mount.source) else os.path.dirname(point), exist_ok=True)
                if not os.path.exists(point):
                    os.mknod(point, 0o644)
                real = os.path.realpath(point)
        except OSError as error:
            raise Failure("bad_setting", f"-B needs {point} on the host: {error.strerror}", "Name another target.") from error
        result.append(mount if real == point else mount._replace(target=real))
        _require_free(result[-1], who.is_served_by_root)
    return sorted(result, key=lambda mount: mount.target.count("/"))
