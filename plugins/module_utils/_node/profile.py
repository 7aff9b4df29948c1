"""Puts the hub's module files on the node's MODULEPATH."""

from __future__ import annotations

import os
from pathlib import Path

from .._hub.layout import PROFILE
from .._system import fileio
from .._types import Membership
from . import state as node_state


def write_profile(text: str, membership: Membership | None, check: bool) -> bool:
    """Write the login script and record it, and the node's cluster if it has none yet. Return whether anything changed."""
    if os.geteuid() != 0:  # Without root, users run "module use" themselves.
        return False
    state = node_state.load_to_change(check)
    state["files"].append(PROFILE)
    state["membership"] = state["membership"] or membership
    recorded = node_state.save(state, check)
    written = fileio.write(Path(PROFILE), text, check=check)
    return recorded or written
