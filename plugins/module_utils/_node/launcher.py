"""Installs pytorch-run and its library."""

from __future__ import annotations

import shutil
from pathlib import Path

from .._problems import Failure
from .._system import fileio
from .._system.host import Host, launcher_python
from .._types import NodeState

LAUNCHER = "/usr/local/bin/pytorch-run"
LIBRARY = "/usr/local/lib/torchyard"
# Stands for the node's Python in the script that the controller sends, since only the node knows which that is.
PYTHON_PLACEHOLDER = "@PYTHON@"


def install(files: dict[str, str], state: NodeState, check: bool) -> bool:
    """Write the files (path -> text), and list them in state. Return whether any of them differed."""
    outgoing = Host().read(LAUNCHER)
    if outgoing and "Torchyard" not in outgoing:
        raise Failure("bad_file", f"{LAUNCHER} is somebody else's file", "Move it away.")
    script = files[LAUNCHER].replace(PYTHON_PLACEHOLDER, launcher_python(), 1)

    changed = False
    for path, text in files.items():
        if path != LAUNCHER:
            changed |= fileio.write(Path(path), text, 0o644, check)
    changed |= fileio.write(Path(LAUNCHER), script, 0o755, check)  # last, so that its library is whole

    if changed and not check:
        for version in Path(LIBRARY).iterdir():
            # The outgoing version stays, for a launcher that is starting just now.
            if version.name not in outgoing and version.name not in script:
                shutil.rmtree(version)
    state["files"] = [path for path in state["files"] if not path.startswith(LIBRARY)] + list(files)
    return changed
