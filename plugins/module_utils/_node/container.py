"""Runs one of our scripts in a deployment's image, with the flags that users will get."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._engines.base import Container
from .._engines.known import engine_of
from .._system import fileio, probing, process
from .._system.caller import Caller
from .._system.numbers import Record
from . import slurm

NAME = "torchyard-probe"


@contextlib.contextmanager
def mounted_payload(payload: dict[str, str]) -> Iterator[str]:
    """A folder with the scripts. Runs take turns, or they would spoil each other's rates."""
    with fileio.exclusive(), tempfile.TemporaryDirectory(prefix="torchyard-") as folder:
        for name, text in payload.items():
            fileio.write(Path(folder, "payload", name), text)
        Path(folder).chmod(0o755)  # for pytorch_verify_user
        yield f"{folder}/payload"


def run_script(deployment: Record, folder: str, script: str, request: str, timeout: float, host_network: bool = False) -> process.Outcome:
    """The deployment may name a user to run as, and may ask for a Slurm job."""
    engine, spec = engine_of(deployment["engine"]), deployment["spec"]
    container = Container(
        deployment["image"]["local_reference"],
        ["python3", f"{engine.place(folder, probing.MOUNT)}/{script}", request],
        name=NAME,
        mounts=[(folder, probing.MOUNT, True)],
        host_network=host_network,
    )
    env = {"PATH": process.search_path(*spec["path"])}
    options: Record = {"cwd": "/"}
    if deployment.get("user"):
        who = Caller.named(deployment["user"])
        if not engine.uses_hub:
            spec, container.user, container.env = who.adapt(spec), who.user, who.env
        elif who.uid != os.getuid():
            env.update(who.login_env)
            options.update(user=who.uid, group=who.gid, extra_groups=who.groups)
    env.update(engine.run_env(container, env))
    argv, timeout = engine.run_argv(spec, container), timeout + probing.GRACE
    if deployment.get("slurm"):
        argv, timeout = [*slurm.srun(timeout, **deployment["slurm"]), *argv], timeout + deployment["slurm"]["wait"]

    def attempt() -> process.Outcome:
        outcome = process.run(argv, timeout, env, **options)
        if not outcome.ok:
            engine.remove_container(NAME)
        return outcome

    outcome = attempt()
    # A run that was killed may have left its container, which the failed attempt has now removed.
    return attempt() if outcome.rc and "already" in outcome.stderr and NAME in outcome.stderr else outcome
