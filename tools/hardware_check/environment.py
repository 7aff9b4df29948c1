"""Finds or installs a PyTorch, for a machine that has no container engine."""

from __future__ import annotations

import contextlib
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from plugins.module_utils._hub import building
from plugins.module_utils._node.launch import usable_cards
from plugins.module_utils._problems import Failure
from plugins.module_utils._system import process
from plugins.module_utils._system.numbers import dotted
from plugins.module_utils._types import Accelerator
from plugins.module_utils._vendors.known import VENDORS
from plugins.module_utils._vendors.pytorch_builds import RELEASES
from plugins.plugin_utils._payload import ROOT, container_files

VENV = ROOT / ".hardware-check"
# Prints the interpreter, and the user's own package folder if torch is there. It fails where there is no torch.
WHERE = """
import importlib.util, site, sys
origin = importlib.util.find_spec("torch").origin
print(sys.executable)
print(site.getusersitepackages() if origin.startswith(site.getusersitepackages()) else "")
"""
OWN_PYTORCH = "Name a Python that has PyTorch with ARGS=--python=PATH, or an image with ARGS=--image=NAME."


def _starter(python: str) -> str | None:
    """Return a script that starts this Python as its user would, or None if it has no torch. The probe ignores ~/.local."""
    answer = process.run([python, "-c", WHERE], 60)
    if not answer.ok:
        return None
    executable, user_packages = answer.stdout.split("\n")[:2]
    export = f'export PYTHONPATH={shlex.quote(user_packages)}"${{PYTHONPATH:+:$PYTHONPATH}}"\n' if user_packages else ""
    return f'#!/bin/sh\n{export}exec {shlex.quote(executable)} "$@"\n'


def _runs_on_the_cards(python: str, accelerator: Accelerator) -> bool:
    """Tell whether a Python's torch is built for these NVIDIA cards and their driver. Any other is left to the probe."""
    if accelerator["vendor"] != "nvidia":
        return True
    found = building.examined(process.run([python, "-c", container_files()["examine.py"]], 120))
    env = found["env"] if found else {}
    return "CUDA_VERSION" in env and VENDORS["nvidia"].fits(usable_cards(accelerator, "nvidia"), accelerator["driver_version"], **env)


def packages_for(accelerator: Accelerator, python: tuple[int, ...]) -> list[str]:
    """Return what pip is to install: the newest PyTorch that has a build on PyPI for this Python, these cards and their driver."""
    vendor = accelerator["vendor"]
    if vendor == "cpu":
        return ["torch", "numpy"]
    if vendor != "nvidia":
        raise Failure("wrong_build", f"python3 has no PyTorch, and pip's default one is not built for {vendor}", OWN_PYTORCH)
    cards, driver = usable_cards(accelerator, vendor), accelerator["driver_version"]
    for release, wheels in sorted(RELEASES.items(), reverse=True):
        if wheels.oldest_python <= python <= wheels.newest_python and not VENDORS[vendor].judge_pypi(cards, driver, dotted(release)):
            return [f"torch=={dotted(release)}.*", "numpy" if release >= (2, 3) else "numpy<2"]
    raise Failure("no_image", f"PyPI has no PyTorch for these cards with driver {driver} and Python {dotted(python)}", OWN_PYTORCH)


def _install(accelerator: Accelerator) -> str:
    """Install a PyTorch into our own venv, in place of any that is there, and return its Python."""
    packages, python = packages_for(accelerator, sys.version_info[:2]), str(VENV / "bin/python3")
    print(f"python3 has no PyTorch for this machine, so pip installs {packages[0]} into {VENV}.", flush=True)
    print("That takes about 6 GB; delete the folder to undo it.", flush=True)
    for command in ([sys.executable, "-m", "venv", "--clear", str(VENV)], [python, "-m", "pip", "install", "--quiet", *packages]):
        if subprocess.run(command, check=False).returncode:
            raise Failure("package_failed", f"{shlex.join(command)} failed", OWN_PYTORCH)
    return python


def _choose(accelerator: Accelerator) -> str:
    """Return a Python whose PyTorch this machine can run, and install one if there is none."""
    for python in ("python3", str(VENV / "bin/python3")):
        if _starter(python) and _runs_on_the_cards(python, accelerator):
            return python
    return _install(accelerator)


@contextlib.contextmanager
def with_torch(python: str | None, accelerator: Accelerator) -> Iterator[str]:
    """Yield a folder that passes for a venv, and whose bin/python3 has PyTorch."""
    script = _starter(python or _choose(accelerator))
    if not script:
        raise Failure("torch_broken", f"{python or VENV} is no Python that has PyTorch", OWN_PYTORCH)
    with tempfile.TemporaryDirectory(prefix="torchyard-") as folder:
        program = Path(folder, "bin/python3")
        program.parent.mkdir()
        program.write_text(script, encoding="utf-8")
        program.chmod(0o755)
        yield folder
