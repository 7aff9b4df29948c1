"""The folders that the user asks for with -B."""

from __future__ import annotations

import os
import sys

from .._engines.base import Engine, Mount
from .._engines.environment import Venv
from .._problems import Failure
from .._system import probing
from .._system.caller import IMAGE_FOLDERS, Caller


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


def _checked(mount: Mount, who: Caller) -> Mount:
    """Return a mount with its source's real path, or fail. Under sudo the engine is root, and would mount anything."""
    source, is_under_sudo = os.path.realpath(mount.source), os.geteuid() != who.uid
    if not (who.may_read(mount.source) and who.may_read(source)):
        raise Failure("bad_setting", f"-B names {mount.source}, which does not exist or which you cannot read", "Check the path.")
    is_ours = mount.target.startswith(probing.MOUNT)
    if is_ours or mount.target == "/" or (is_under_sudo and IMAGE_FOLDERS.fullmatch(mount.target)):
        raise Failure("bad_setting", f"-B would hide {mount.target} of the image", f"Name another target: -B {mount.source}:/mnt")
    return mount._replace(source=source)


def mounts(asked: list[Mount], engine: Engine, who: Caller) -> list[Mount]:
    """Return what to mount for -B. An environment sees every folder as it is, so that a script can serve both kinds."""
    checked = [_checked(mount, who) for mount in asked]
    if not isinstance(engine, Venv):
        return checked
    for mount in asked:
        if mount.source != mount.target:
            message = f"An environment runs on the host, and cannot show {mount.source} at {mount.target}"
            raise Failure("bad_setting", message, "Use the folder's own path.")
        if mount.read_only:
            sys.stderr.write(f"pytorch-run: {mount.source} stays writable, since an environment runs on the host.\n")
    return []
