"""Runs one of our scripts in a deployment's image, with the flags that users will get."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._engines.base import Container
from .._engines.known import engine_of
from .._problems import Failure
from .._system import fileio, probing, process
from .._system.caller import Caller
from .._types import Deployment
from . import slurm

NAME = "torchyard-probe"


@contextlib.contextmanager
def scripts_folder(files: dict[str, str] | None) -> Iterator[str]:
    """Write the scripts to a temporary folder, and hold the host's lock: two tests would spoil each other's rates."""
    if not files:
        raise Failure("bad_setting", "The probe's files are missing", "Run the module as a task, through its action.")
    with fileio.exclusive(), tempfile.TemporaryDirectory(prefix="torchyard-") as folder:
        for name, text in files.items():
            fileio.write(Path(folder, "payload", name), text)
        Path(folder).chmod(0o755)  # for a test that runs as another user
        yield f"{folder}/payload"


@dataclass(frozen=True)
class Runner:
    """Where, and as whom, the scripts run."""

    deployment: Deployment
    folder: str  # that holds the scripts
    user: str | None = None
    slurm_job: slurm.Job | None = None

    def run(self, script: str, request: str, timeout: float, host_network: bool = False) -> process.Outcome:
        engine, spec = engine_of(self.deployment["engine"]), self.deployment["spec"]
        container = Container(
            self.deployment["image"]["local_reference"],
            ["python3", f"{engine.place(self.folder, probing.MOUNT)}/{script}", request],
            name=NAME,
            mounts=[(self.folder, probing.MOUNT, True)],
            host_network=host_network,
        )
        env = {"PATH": process.search_path(*spec["path"])}
        caller = Caller.named(self.user) if self.user else None
        uid, gid, groups = None, None, None
        if caller and not engine.uses_hub:
            spec, container.user, container.env = caller.adapt(spec), caller.user, caller.env
        elif caller and caller.uid != os.getuid():  # What runs from the hub is started as the user.
            env.update(caller.login_env)
            uid, gid, groups = caller.uid, caller.gid, caller.groups
        env.update(engine.run_env(container, env))

        argv, limit = engine.run_argv(spec, container), timeout + probing.GRACE
        if self.slurm_job:
            argv = [*slurm.srun(limit, self.slurm_job), *argv]
            limit += self.slurm_job.wait

        def attempt() -> process.Outcome:
            outcome = process.run(argv, limit, env, cwd="/", user=uid, group=gid, extra_groups=groups)
            if not outcome.ok:
                engine.remove_container(NAME)
            return outcome

        outcome = attempt()
        # A run that was killed may have left its container, which the failed attempt has now removed.
        name_was_taken = outcome.rc and "already" in outcome.stderr and NAME in outcome.stderr
        return attempt() if name_was_taken else outcome
