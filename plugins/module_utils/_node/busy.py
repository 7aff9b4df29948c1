"""Finds the devices that somebody is using."""

from __future__ import annotations

from collections.abc import Collection

from .._problems import problem
from .._system.host import Host
from .._system.probing import label
from .._types import Deployment, Problem, Unit
from .._vendors.known import VENDORS
from . import slurm


def in_use(host: Host, deployment: Deployment, ignore_checks: Collection[str] = ()) -> dict[str, str]:
    """Return device -> who is using it, as the vendor's driver and Slurm tell.

    With device_busy in ignore_checks only Slurm counts, since a desktop's card is never without a process.
    """
    spec = deployment["spec"]
    processes = {} if "device_busy" in ignore_checks else VENDORS[deployment["vendor"]].busy(host, spec["units"])
    return {**processes, **slurm.allocated(host, spec)}


def left_alone_warning(unit: Unit, user: str) -> Problem:
    """Return the warning for a unit that in_use has listed. Waiting is no remedy where the tool that knows gave no answer."""
    is_unknown = " perhaps; " in user
    remedy = "Mend the tool that the message names, so that it answers root on this node, and run verify.yml." if is_unknown else None
    return problem("device_busy", f"{label(unit)} is in use by {user}", remedy)
