"""Spares the cluster tests' runs the packing and compiling that an earlier run has done, which is half of a short run.

The code that runs is the same. Molecule, the demo and the benchmarks take no shortcut.
"""

import os
from pathlib import Path

from ..cache import SCRATCH

HERE = Path(__file__).parent
NODES_PYTHONS = ("3.9", "3.11", "3.13")
ON_EVERY_MACHINE = []  # Docker's binds


def take():
    os.environ.update(
        ANSIBLE_CALLBACK_PLUGINS=str(HERE / "callback_plugins"),
        LAB_PACKED_MODULES=str(SCRATCH / "packed"),
        PYTHONPYCACHEPREFIX=str(SCRATCH / "bytecode"),
        PYTHONDONTWRITEBYTECODE="",
    )
    ON_EVERY_MACHINE.append(f"{SCRATCH}/nodes-bytecode:/opt/lab-bytecode")
    ON_EVERY_MACHINE.extend(
        f"{HERE}/usercustomize.py:/root/.local/lib/python{version}/site-packages/usercustomize.py:ro" for version in NODES_PYTHONS
    )
