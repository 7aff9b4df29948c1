"""What does pytorch-run add to the start of Python? Yields (work, measured, target, met)."""

import contextlib
import io
import json
import shlex

from lab import hpc, machines, tools
from lab.site import Site

from .health import TIMER


def engine_start(folder):
    site = Site(folder, [], machines.Machine("head"))
    try:
        site.nodes = [site.boot(engine, engine=engine) for engine in ("nerdctl", "podman", "docker")]
        with contextlib.redirect_stdout(io.StringIO()):
            run = site.play(pytorch_verify_level="none")
        for node in site.nodes:
            bare = f"{node.name} run --rm --pull=never --network=host {run.nodes[node.name]['image']['local_reference']}"
            for how, user, start in (("", "root", ""), (", under sudo", "deploy", "sudo ")):
                commands = shlex.join([f"{start}pytorch-run python -c pass", f"{start}{bare} python -c pass"])
                ours, theirs = json.loads(node.sh(f"cd; python3 -c {shlex.quote(TIMER)} {commands} 2>/dev/null", user))
                measured = f"{ours - theirs:.2f} s ({ours:.2f} against {theirs:.2f} s)"
                yield f"pytorch-run, beyond {node.name} run{how}", measured, "0.15 s", ours - theirs <= 0.15
    finally:
        site.close()


def module_start(folder):
    site = hpc.centre(folder)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            sif = site.play("apptainer", pytorch_verify_level="none").nodes["c1"]["image"]["local_reference"]
        hpc.use(site.nodes[0], "pip install tabulate")
        commands = shlex.join(["python -c pass", f"apptainer --quiet exec {sif} python -c pass"])
        helpers = f"PATH=$PATH:{tools.from_conda('apptainer')}/bin"  # Bare Apptainer finds its squashfuse only there.
        for place, variables in (("", ""), (", in a job", "SLURM_JOB_ID=1")):
            ours, theirs = json.loads(hpc.use(site.nodes[0], f"{helpers} {variables} /usr/bin/python3 -c {shlex.quote(TIMER)} {commands}"))
            measured = f"{ours - theirs:.2f} s ({ours:.2f} against {theirs:.2f} s)"
            yield f"The module's python, beyond apptainer exec{place}", measured, "0.15 s", ours - theirs <= 0.15
    finally:
        site.close()
