"""Which of a node's devices the caller may use. A container runs outside the job's cgroup, so nothing else enforces it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping

from .._problems import Failure
from .._system.numbers import Record, number_in
from .._vendors.base import new_spec

# These number the node's devices, whatever the job's cgroup hides.
NODE_WIDE_VARIABLES = ("SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "SGE_HGR_gpu")
NOTHING = ("-1", "none", "void", "nodevfiles")


def can_open(path: str) -> bool:
    """access() asks the device cgroup too, and unlike open() does not claim the card."""
    return not os.path.exists(path) or os.access(path, os.R_OK | os.W_OK)


def _named(variable: str, value: str, units: list[Record], numbers: dict[int, int]) -> list[Record]:
    """numbers maps the number that the variable uses for a device to its number on the node."""
    chosen: list[Record] = []
    for word in value.replace(",", " ").split():
        if word.lower() in NOTHING:
            break
        if word == "all":
            return units
        if re.fullmatch(r"(gpu)?[0-9]+", word):
            found = [unit for unit in units if unit["number"] == numbers.get(number_in(word) or 0)]
        else:
            found = [unit for unit in units if len(word) > 4 and any((unit[key] or "").startswith(word) for key in ("uuid", "card_uuid"))]
        if not found:
            remedy = "Ask the admin to run pytorch.yml if the node's devices have changed."
            raise Failure("device_not_visible", f"{variable} names {word}, which is not a verified device that you may open", remedy)
        chosen += found
    return [unit for unit in units if unit in chosen]


def granted(spec: Record, environ: Mapping[str, str], may_open: Callable[[str], bool] = can_open) -> list[Record]:
    units: list[Record] = spec["units"]
    if not spec["grant_variables"]:
        return units
    reachable = [unit for unit in units if not unit["gate"] or may_open(unit["gate"])]
    as_is = {unit["number"]: unit["number"] for unit in reachable}
    # The vendors' variables count only the devices that a process can open.
    confined = len(reachable) < len(units)
    if confined:
        reachable = [{**unit, "selector": str(place)} if unit.get("by_number") else unit for place, unit in enumerate(reachable)]
    relative = dict(enumerate(sorted(as_is))) if confined else as_is
    for variables, numbers in ((spec["grant_variables"], relative), (NODE_WIDE_VARIABLES, as_is)):
        for variable in variables:
            if variable in environ:
                return _named(variable, environ[variable], reachable, numbers)
    return [] if "SLURM_JOB_ID" in environ and not confined else reachable


def narrowed(spec: Record, units: list[Record]) -> Record:
    if units == spec["units"]:
        return spec
    if not units:
        return {**new_spec("cpu", env=spec["env_without_devices"]), **{key: spec[key] for key in ("shm_size", "engine_args")}}
    return {**spec, "units": units, "gpus": spec["gpus"] and {**spec["gpus"], "all": False}, "privileged": False}
