"""Which of a node's devices the caller may use.

A container runs outside the job's cgroup, so nothing else enforces it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping

from .._problems import Failure
from .._system import probing
from .._system.numbers import number_in
from .._types import LaunchSpec, Unit

# These number the node's devices, whatever the job's cgroup hides.
NODE_WIDE_VARIABLES = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "SGE_HGR_gpu")
# The words by which a variable ends its list of devices.
NOTHING = ("-1", "none", "void", "nodevfiles")


def can_open(path: str) -> bool:
    """Return whether the caller may open a device file.

    access() asks the device cgroup too, and unlike open() does not claim the card.
    """
    return not os.path.exists(path) or os.access(path, os.R_OK | os.W_OK)


def _matches(word: str, unit: Unit, numbering: dict[int, int]) -> bool:
    """Return whether a word names a unit: by number (1, gpu1), or by the start of its own or its card's UUID."""
    if re.fullmatch(r"(gpu)?[0-9]+", word):
        return unit["number"] == numbering.get(number_in(word) or 0)
    if len(word) <= len("GPU-"):  # Every UUID would match.
        return False
    return any(uuid and uuid.startswith(word) for uuid in (unit["uuid"], unit["card_uuid"]))


def _listed_units(variable: str, value: str, units: list[Unit], numbering: dict[int, int]) -> list[Unit]:
    """Return the units that a variable lists. numbering maps its numbers to the devices' numbers on the node."""
    chosen: list[Unit] = []
    for word in value.replace(",", " ").split():
        if word.lower() in NOTHING:
            break
        if word == "all":
            return units
        found = [unit for unit in units if _matches(word, unit, numbering)]
        if not found:
            message = f"{variable} names {word}, which is not a verified device that you may open"
            remedy = "Ask the admin to run pytorch.yml if the node's devices have changed."
            raise Failure("device_not_visible", message, remedy)
        chosen += found
    return [unit for unit in units if unit in chosen]


def _renumbered(units: list[Unit]) -> list[Unit]:
    """Give the units that are selected by number their places in this list as selectors."""
    return [{**unit, "selector": str(place)} if unit.get("by_number") else unit for place, unit in enumerate(units)]


def granted(spec: LaunchSpec, environ: Mapping[str, str], may_open: Callable[[str], bool] = can_open) -> list[Unit]:
    """Return the units that the caller can open and, if a scheduler's variable lists some, was given."""
    if not spec["grant_variables"]:
        return spec["units"]
    reachable = [unit for unit in spec["units"] if not unit["gate"] or may_open(unit["gate"])]
    confined = len(reachable) < len(spec["units"])
    node_numbering = {unit["number"]: unit["number"] for unit in reachable}
    vendor_numbering = node_numbering
    if confined:  # The vendors' variables count only the devices that a process can open.
        reachable = _renumbered(reachable)
        vendor_numbering = dict(enumerate(sorted(node_numbering)))

    for variable in spec["grant_variables"]:
        if variable in environ:
            return _listed_units(variable, environ[variable], reachable, vendor_numbering)
    for variable in NODE_WIDE_VARIABLES:
        if variable in environ:
            return _listed_units(variable, environ[variable], reachable, node_numbering)
    if "SLURM_JOB_ID" in environ and not confined:  # The job asked for none, and no cgroup hides them.
        return []
    return reachable


def is_particular(spec: LaunchSpec, environ: Mapping[str, str]) -> bool:
    """Tell whether a scheduler or the caller has chosen the units, and not taken whatever the node has."""
    listed = [environ[name] for name in (*spec["grant_variables"], *NODE_WIDE_VARIABLES) if name in environ]
    return "SLURM_JOB_ID" in environ or (bool(listed) and listed[0].strip() != "all")


def narrowed(spec: LaunchSpec, units: list[Unit]) -> LaunchSpec:
    """Return a spec that passes only these of its units to a container."""
    if units == spec["units"]:
        return spec
    if not units:
        from .._vendors.base import without_devices  # only here, since every import delays every start

        return without_devices(spec)
    # A privileged container would see every device.
    result: LaunchSpec = {**spec, "units": units, "privileged": False, "env": {**spec["env"], **probing.selection(spec, units)}}
    if spec["gpus"]:
        result["gpus"] = {**spec["gpus"], "all": False}
    return result
