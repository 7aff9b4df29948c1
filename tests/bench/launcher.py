"""What does the module add to the start of Python in a SIF? Yields (work, measured, target, met)."""

import contextlib
import io
import json
import shlex

from lab import hpc, tools

from .health import TIMER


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
