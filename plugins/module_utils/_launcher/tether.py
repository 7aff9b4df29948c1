"""Ties a container of nerdctl, podman or Docker to its launcher. The container is no child of ours, and would outlive us.

The launcher holds a named pipe open, also after it has become the engine's client. However it ends, two readers notice:
init.py, which ends the command, and a guard on the host, which removes the container and the folder of this start.
"""

from __future__ import annotations

import contextlib
import grp
import os
import signal
import socket

from .._engines.base import Container, Mount
from .._engines.known import engine_of
from .._node.view import holder_of
from .._system import mount_table, process
from .._system.caller import Caller
from .._system.trust import is_roots_alone
from .._types import Bind, Deployment
from . import direct_output, sudo

LIFELINE = "/.torchyard-lifeline"  # init.py looks for it there
# $1 is the folder, $2 the container's name, and the rest is the engine's command. Nothing here deletes recursively: users' folders
# are mounted in that one.
GUARD = """
read -r _
folder=$1 name=$2; shift 2
for point in "$folder"/mount-*; do [ -e "$point" ] && mount --make-rslave "$point" && umount --lazy "$point"; done
rm -df "$folder"/* "$folder"
"$@" stop -t 5 "$name" && "$@" rm --force --volumes "$name"
"""
# Slurm and systemd end a job by killing all that is in one of these hierarchies' groups.
CGROUPS = ("/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/freezer")


def _parent_folder(who: Caller) -> str:
    """Return a folder that we can write to and that the engine sees too. A job may have its own /tmp."""
    private = {each.point for each in mount_table.read() if each.part != "/"}
    return next((folder for folder in ("/run", "/tmp", "/var/tmp") if folder not in private and os.access(folder, os.W_OK)), who.home)


def _become_guard(reader: int, output: socket.socket | None, argv: list[str]) -> None:
    os.setsid()
    if os.fork():
        return
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    for hierarchy in CGROUPS:  # The container is outside the job too. Only root can follow it; Docker cleans up by itself.
        with contextlib.suppress(OSError):
            os.write(os.open(f"{hierarchy}/cgroup.procs", os.O_WRONLY), b"0")
    os.chdir("/")
    if output:
        with contextlib.suppress(OSError):  # The container has ended already.
            direct_output.hand_over(output, reader)
    os.dup2(reader, 0)
    process.release_descriptors(kept=[0])
    os.execve(argv[0], argv, {**os.environ, "PATH": sudo.ROOTS_PATH})


def _start_guard(lifeline: str, output: socket.socket | None, argv: list[str]) -> None:
    os.mkfifo(lifeline)
    os.chmod(lifeline, 0o644)
    writer = os.open(lifeline, os.O_RDWR)
    os.set_inheritable(writer, True)
    reader = os.open(lifeline, os.O_RDONLY)
    child = os.fork()
    if child == 0:
        try:
            os.close(writer)
            _become_guard(reader, output, argv)
        finally:
            os._exit(0)
    os.close(reader)
    os.waitpid(child, 0)


def _group_line(gid: int, who: Caller) -> str:
    try:
        name = grp.getgrgid(gid).gr_name
    except KeyError:
        name = f"group{gid}"
    return f"{name}:x:{gid}:{who.name}\n"


def _accounts(folder: str, who: Caller, groups: list[int]) -> list[Mount]:
    """Return the mounts that give the user a name in the image, as Apptainer does by itself."""
    plain_home = "/" if set(":\n") & set(who.home) else who.home
    texts = {
        "passwd": f"root:x:0:0::/root:/bin/sh\n{who.name}:x:{who.uid}:{who.gid}::{plain_home}:/bin/sh\n",
        "group": "root:x:0:\n" + "".join(_group_line(gid, who) for gid in (who.gid, *groups) if gid),
    }
    for name, text in texts.items():
        with open(f"{folder}/{name}", "wb") as stream:
            os.fchmod(stream.fileno(), 0o644)
            stream.write(os.fsencode(text))
    return [Mount(f"{folder}/{name}", f"/etc/{name}", read_only=True) for name in texts]


def _movable(mounts: list[Mount], binds: list[Bind]) -> list[Mount]:
    """Return the mounts whose source the caller could move after its check, or whose target lies in a folder of the host."""
    of_site = [(bind["source"], bind["target"]) for bind in binds]
    return [
        mount
        for place, mount in enumerate(mounts)
        if mount[:2] not in of_site and (not is_roots_alone(os.path.dirname(mount.source)) or holder_of(mount.target, mounts[:place]))
    ]


def tie(container: Container, active: Deployment, who: Caller) -> None:
    """Give the container a name, a lifeline and the user's account, and start its guard."""
    mounts, engine = list(container.mounts), engine_of(active["engine"])
    movable = _movable(mounts, active["binds"]) if who.is_served_by_root else []
    if movable:
        from . import pinning  # only here, since it is slow to load

        pinning.join_the_engines_mounts()
    container.name = f"torchyard-start-{os.urandom(8).hex()}"
    folder = f"{_parent_folder(who)}/{container.name}"
    os.mkdir(folder, 0o700)
    is_direct = engine.drops_last_output and container.prints_to_caller and not container.terminal and direct_output.is_possible()
    output = direct_output.listen(f"{folder}/output") if is_direct else None
    _start_guard(f"{folder}/lifeline", output, ["/bin/sh", "-c", GUARD, "guard", folder, container.name, *engine.argv()])
    if movable:
        mounts = pinning.pinned(mounts, movable, folder, who)
    taken = [*(mount.target for mount in mounts), *engine.mounted_by_site(active["spec"], {})]
    accounts = _accounts(folder, who, who.adapt(active["spec"])["groups"]) if who.uid else []
    accounts = [mount for mount in accounts if mount.target not in taken]  # A site may mount the host's own.
    container.mounts = [*mounts, *accounts, Mount(f"{folder}/lifeline", LIFELINE, read_only=True)]
    if output:
        container.mounts = [*container.mounts, Mount(f"{folder}/output", direct_output.TARGET, read_only=True)]
