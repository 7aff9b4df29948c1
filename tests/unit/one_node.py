"""One node with two cards, in this process: the real modules, launcher and fleet steps, over a fake engine and a fake Slurm."""

import functools
import itertools
import json
import re
import shutil

import pytest
from lab import hardware
from lab.hardware import address, uuid

from plugins.module_utils._health import checks
from plugins.module_utils._launcher import check, cli
from plugins.module_utils._monitoring.settings import to_store
from plugins.module_utils._node import state as node_state
from plugins.module_utils._system.host import Host
from unit.builders import settings
from unit.fleets import Fleet
from unit.modules import activate_untried, pull_app

CARDS = (0, 1)
SCONTROL = """#!/bin/sh
case $1 in
update) case $4 in Reason=*) echo "   State=IDLE+DRAIN\n   $4" ;; *) echo "   State=IDLE" ;; esac >{state} ;;
--details) echo NodeName=n; /bin/cat {state} ;;
*) echo n ;;
esac
"""


class OneNode:
    def __init__(self, run, world, tree, capsys, monkeypatch):
        self.module, self.world, self.tree, self.capsys, self.monkeypatch = run, world, tree, capsys, monkeypatch
        self.values = {"drain": True, "metrics_dir": f"{tree.root}/metrics", "images": {"nvidia": "lab/app:1"}}
        self.report_dir, self.state_dir = tree.root / "report", tree.root / "controller"
        hardware.nvidia(tree, hook=True)
        self.reference = pull_app(run, world)["reference"]
        activate_untried(run, self.reference)
        state = node_state.load()
        state["membership"] = {"cluster": "c", "revision": None, "host": "n", "cards": [], "settings": to_store(settings(**self.values))}
        node_state.save(state, check=False)
        self.slurm = tree.write("slurm-state")
        tree.write("bin/scontrol", SCONTROL.format(state=self.slurm), 0o755)
        tree.tool("sinfo", "*", "n none\n")
        self.reset()

    def reset(self):
        """Make it a healthy node of which nothing is known."""
        self.lose_its_disk()
        for folder in (self.report_dir, self.state_dir, self.tree.root / "metrics"):
            shutil.rmtree(folder, ignore_errors=True)
        self.slurm.write_text("   State=IDLE\n")
        self.set_cards()

    def lose_its_disk(self):
        for name in ("findings.json", "checks.json"):
            node_state.PATH.with_name(name).unlink(missing_ok=True)

    def set_cards(self, wrong=(), busy=(), extra=None):
        self.tree.answers.pop("nvidia-smi", None)
        hardware.nvidia(self.tree, extra=extra)
        self.tree.tool("nvidia-smi", "--query-compute-apps=*", "".join(f"0000{address(card)}, 42, python\n" for card in busy))
        self.world.set(bad={self.reference: [f"cuda:{card}" for card in wrong]}, calls=[])

    def _execute(self, module, options, _pace):
        return self.module(module, **({**options, "launcher": False} if module == "image_verify" else options))

    def verify(self, level="smoke", reachable=True, **values):
        """Do what verify.yml does. Returns whether the host fails, and its entry in report.json."""
        folders = {"state_dir": str(self.state_dir), "report_dir": str(self.report_dir)}
        fleet = Fleet(self.tree.root / "run", ["n"], **self.values, **folders, verify_level=level, **values)
        fleet.survey("n", self._execute if reachable else lambda *_call: {"unreachable": True, "msg": "No route to host"})
        fleet.take("beginning.begin", versions="held")
        fleet.take("planning.plan_verify")
        fleet.carry_out("n", "image_verify", self._execute)
        fleet.take("judging.compare")
        if fleet.needs("act"):
            fleet.take("reporting.order_actions")
            fleet.carry_out("n", "_act", self._execute)
        fleet.take("reporting.report")
        assert fleet.run.refusal is None
        return "n" in fleet.run.verdict.failures, json.loads((self.report_dir / "report.json").read_text())["nodes"]["n"]

    def launcher(self, *words, **variables):
        """Run pytorch-run, and return its exit status and what it printed."""
        with self.monkeypatch.context() as patch:
            patch.setattr("sys.argv", ["pytorch-run", *words])
            for name, value in variables.items():
                patch.setenv(name, value)
            return cli.main("/scripts"), self.capsys.readouterr()

    def own_check(self, level=None):
        status, printed = self.launcher("--check", "--all-devices", "--json", *([f"--level={level}"] if level else []))
        return status, json.loads(printed.out)

    def handed_out(self):
        """Return the cards that a user gets who was granted no particular one."""
        status, printed = self.launcher("--dry-run")
        assert status == 0
        return {card for card in CARDS if "--gpus=all" in printed.out or uuid(card) in printed.out}

    @property
    def drain_reason(self):
        return self.slurm.read_text().partition("Reason=")[2].strip()

    def unhealthy_in_metrics(self):
        text = (self.tree.root / "metrics/torchyard.prom").read_text()
        cards = {card for card in CARDS if re.search(rf'^torchyard_device_healthy{{pci_address="{address(card)}".* 0$', text, re.MULTILINE)}
        assert f"torchyard_healthy {int(not cards)}" in text
        assert f"torchyard_drained {int(bool(self.drain_reason))}" in text
        return cards


@pytest.fixture
def one_node(run, world, tree, capsys, monkeypatch):
    monkeypatch.setattr(check, "Host", functools.partial(Host, str(tree.root)))
    monkeypatch.setattr("os.geteuid", lambda: 0)
    seconds, real_timestamp = itertools.count(1_800_000_000), checks.timestamp  # Real runs are at least a second apart.
    monkeypatch.setattr(checks, "timestamp", lambda given=None: real_timestamp(next(seconds) if given is None else given))
    return OneNode(run, world, tree, capsys, monkeypatch)
