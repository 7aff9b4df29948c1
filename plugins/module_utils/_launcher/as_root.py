"""What pytorch-run does differently if root itself, and no user of sudo, starts something from a hub."""

from __future__ import annotations

import atexit
import contextlib

from .._hub import privileges
from .._system.caller import Caller
from .._types import Deployment


def checker(root: Caller, active: Deployment) -> Caller:
    """Return the user who runs the probe of root's check."""
    lasting = contextlib.ExitStack()
    atexit.register(lasting.close)
    return lasting.enter_context(privileges.tester(root, active))


def require_own_hub(root: Caller, active: Deployment, release_folder: str | None) -> None:
    """Refuse root's command if others can change what it would run."""
    privileges.require_fit_for(root, active, *([release_folder] if release_folder else []))
