"""Puts the hub's module files on the node's MODULEPATH."""

from __future__ import annotations

import os
from pathlib import Path

from .._hub.layout import PROFILE
from .._system import fileio
from .._system.numbers import Record
from . import state as node_state


def announce(check: bool, text: str) -> Record:
    if os.geteuid() != 0:  # Without root, users run "module use" themselves.
        return {}
    state = node_state.load()
    state["files"].append(PROFILE)
    return {"changed": node_state.save(state, check) | fileio.write(Path(PROFILE), text, check=check)}
