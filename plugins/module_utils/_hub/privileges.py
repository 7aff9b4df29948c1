"""As whom a hub's programs run when root would start them. Root runs only what root alone can write."""

from __future__ import annotations

import contextlib
import os
import resource
import stat
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._engines.base import device_files
from .._engines.known import engine_of
from .._problems import Failure
from .._system import process, trust
from .._system.caller import Caller
from .._types import Deployment, LaunchSpec

NOBODY = "nobody"
HOMES = "/run"  # A Slurm job may have a /tmp of its own.


def _weak_spot(deployment: Deployment, more: Iterable[str] = ()) -> str | None:
    """Return where others can change what a deployment runs. The hub's records name its program, flags and variables."""
    hub = deployment["engine"]["store"]
    paths = [deployment["image"]["local_reference"], f"{hub}/releases", f"{hub}/nodes", f"{hub}/launcher", *more]
    return next(filter(None, map(trust.weak_spot, paths)), None)


def require_fit_for(who: Caller, deployment: Deployment, *more: str) -> None:
    """Refuse to run a hub's deployment, or more of its files, as root if anybody else can write them."""
    weak = _weak_spot(deployment, more) if who.uid == 0 and engine_of(deployment["engine"]).uses_hub else None
    if weak:
        message = f"Root runs nothing from {deployment['engine']['store']}, since others can write {weak}"
        raise Failure("hub_untrusted", message, "Run it as an ordinary user, or leave that path to root alone.")


def _device_groups(spec: LaunchSpec) -> set[int]:
    """Return the groups, such as render and video, that researchers need for these devices."""
    groups = set()
    for path in (*device_files(spec), *(unit["gate"] for unit in spec["units"] if unit["gate"])):
        with contextlib.suppress(OSError):
            status = os.stat(path)
            if stat.S_ISCHR(status.st_mode):
                groups.add(status.st_gid)
    return groups - {0}


@contextlib.contextmanager
def _nobody(groups: Iterable[int] = ()) -> Iterator[Caller]:
    """Yield the user without privileges, with a home that lasts as long."""
    who = Caller.named(NOBODY)
    with tempfile.TemporaryDirectory(prefix="torchyard-home-", dir=HOMES) as home:
        os.chown(home, who.uid, who.gid)
        yield replace(who, groups=tuple(sorted({who.gid, *groups})), home=home)


@contextlib.contextmanager
def tester(who: Caller, deployment: Deployment, is_named: bool = False) -> Iterator[Caller]:
    """Yield the user who tests a deployment for who. In a hub, nobody takes the place of root.

    Root itself tests only a hub that is its alone: if the admin has named root, or if the hub is closed to others.
    """
    if who.uid != 0 or is_named or not engine_of(deployment["engine"]).uses_hub:
        require_fit_for(who, deployment)
        yield who
        return
    image = deployment["image"]["local_reference"]
    with _nobody(_device_groups(deployment["spec"])) as nobody:
        is_closed = os.path.exists(image) and not process.run_as(nobody, ["test", "-r", image], 60).ok
        if is_closed and _weak_spot(deployment):
            remedy = "Name a user who can in pytorch_verify_user, or let everybody read the hub."
            raise Failure("user_denied", f"The hub is tested as {NOBODY}, who cannot read {image}", remedy)
        with contextlib.suppress(OSError, ValueError):  # RDMA locks memory, for which root needs no allowance, and so often has none.
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        yield who if is_closed else nobody


def as_job_of_root(who: Caller, env: dict[str, str], argv: list[str]) -> list[str]:
    """Return a command that becomes the user, and takes their variables, only after root has started it."""
    groups = ",".join(map(str, who.groups))
    variables = [f"{name}={value}" for name, value in {**env, **who.login_env}.items()]
    return ["setpriv", f"--reuid={who.uid}", f"--regid={who.gid}", f"--groups={groups}", "env", *variables, *argv]


def examine(image: str, argv: list[str], timeout: float, env: dict[str, str]) -> process.Outcome:
    """Run a command that asks a SIF file about itself. A version may name anybody's file, and nobody asks that in place of root."""
    if os.geteuid() != 0 or trust.is_roots_alone(image):
        return process.run(argv, timeout, env)
    with _nobody() as who:
        return process.run_as(who, argv, timeout, env)
