"""What the controller itself costs: a converged run in which stubs answer for the modules."""

import contextlib
import io
import re
from pathlib import Path

from flow.harness import Site
from lab.cache import CHECKOUT
from lab.site import Playbook

from .measuring import ratio_row, timed


def converged(site, count):
    site.groups["pytorch_nodes"] = [f"gpu{number:04}" for number in range(count)]
    argv = ["ansible-playbook", CHECKOUT / "playbooks/pytorch.yml", "-i", site.write_inventory()]
    env = {**site.environment(), "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).with_name("callback_plugins"))}
    run = timed(lambda: Playbook(argv, site.folder, env, site.folder / "pytorch-report/report.json"))
    if re.search(r" changed=[1-9]", run.output) or f"{count} pass" not in run.output:
        raise RuntimeError(f"The run was not converged and green:\n{run.output[-4000:]}")
    return run


def stubbed_nodes(folder):
    site = Site(folder, model="nvidia")
    with contextlib.redirect_stdout(io.StringIO()):
        site.run("pytorch")
    before, many, after = (converged(site, count) for count in (100, 1000, 100))
    yield ratio_row("The controller's time, 1,000 stubbed nodes over 100", many.seconds, (before.seconds + after.seconds) / 2, 11)
    yield "Its largest process at 1,000", f"{many.megabytes:.0f} MB", "300 MB", many.megabytes <= 300
    yield "Its slowest tasks", many.slowest(), None, None
