"""Finds the devices that somebody is using."""

from __future__ import annotations

from .._system.host import Host
from .._types import Deployment
from .._vendors.known import VENDORS
from . import slurm


def in_use(host: Host, deployment: Deployment) -> dict[str, str]:
    """Return device -> who is using it, as the vendor's driver and Slurm tell."""
    spec = deployment["spec"]
    return {**VENDORS[deployment["vendor"]].busy(host, spec["units"]), **slurm.allocated(host, spec)}
