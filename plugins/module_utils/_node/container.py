"""Runs one of our scripts in a deployment's image, as pytorch-run would run a user's command."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._engines.known import engine_of
from .._hub import privileges
from .._problems import Failure
from .._system import fileio, probing, process
from .._system.caller import Caller
from .._types import Deployment
from .._vendors import known  # noqa: F401  # pylint: disable=unused-import  # It adds the signatures that explain the output.
from . import slurm
from .command import container_for_test

NAME = "torchyard-probe"


def _outside_tmp() -> str | None:
    """Return a folder that we can write to, and that a Slurm job sees. A job may have a /tmp and a /var/tmp of its own."""
    return next((folder for folder in ("/run", os.path.expanduser("~")) if os.access(folder, os.W_OK)), None)


@contextlib.contextmanager
def scripts_folder(files: dict[str, str] | None) -> Iterator[str]:
    """Write the scripts to a temporary folder, and hold the host's lock: two tests would spoil each other's rates."""
    if not files:
        raise Failure("bad_setting", "The probe's files are missing", "Run the module as a task, through its action.")
    with fileio.exclusive(), tempfile.TemporaryDirectory(prefix="torchyard-probe-", dir=_outside_tmp()) as folder:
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

    def run(self, script: str, request: str, timeout: float, host_network: bool = True) -> process.Outcome:
        asking = Caller.named(self.user) if self.user else Caller.current({})
        with privileges.tester(asking, self.deployment, is_named=bool(self.user)) as who:
            return self._run_as(who, script, request, timeout, host_network)

    def _run_as(self, who: Caller, script: str, request: str, timeout: float, host_network: bool) -> process.Outcome:
        engine = engine_of(self.deployment["engine"])
        container = container_for_test(self.deployment, script, request, who, self.folder)
        container.name, container.host_network = NAME, host_network
        spec = who.adapt(self.deployment["spec"])

        env = {"PATH": process.search_path(*spec["path"])}
        env.update(engine.run_env(container, env))
        starter = who if engine.uses_hub and who.uid != os.getuid() else None  # What runs from the hub is started as the user.

        argv, limit = engine.run_argv(spec, container), timeout + probing.GRACE
        if self.slurm_job and starter and not self.user:  # The user nobody has no account with Slurm, so root asks for the node.
            argv, env, starter = privileges.as_job_of_root(who, env, argv), {}, None
        if self.slurm_job:
            argv = [*slurm.srun(limit, self.slurm_job), *argv]
            limit += self.slurm_job.wait

        def attempt() -> process.Outcome:
            outcome = process.run_as(starter, argv, limit, env)
            if not outcome.ok:
                engine.remove_container(NAME)
            return outcome

        outcome = attempt()
        # A run that was killed may have left its container, which the failed attempt has now removed.
        name_was_taken = outcome.rc and "already" in outcome.stderr and NAME in outcome.stderr
        return attempt() if name_was_taken else outcome
