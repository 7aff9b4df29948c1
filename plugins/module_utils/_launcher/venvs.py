"""Which build a user's venv was made with. Its packages were compiled and chosen for that one."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

# The end of the script that make_venv.py writes as bin/python.
STARTS = re.compile(r"^#!/bin/sh\n# Written by Torchyard\. This venv's.*\nVIRTUAL_ENV=(.*)", re.DOTALL)


class Maker(NamedTuple):
    venv: str
    release_folder: str | None  # in the hub
    use: str | None  # or else, what --use takes


def _maker_of(venv: str) -> Maker | None:
    try:
        with open(f"{venv}/bin/python", "rb") as stream:
            found = STARTS.match(os.fsdecode(stream.read(1 << 16)))
        _folder, _exec, launcher, option, *_rest = shlex.split(found[1]) if found else []
    except (OSError, ValueError):
        return None
    if option.startswith("--use="):
        return Maker(venv, None, option.removeprefix("--use="))
    return Maker(venv, os.path.dirname(os.path.dirname(launcher)), None)


def maker(command: list[str], environ: Mapping[str, str]) -> Maker | None:
    """Return what made the venv that holds the command's program, or else the active one. None if that is none of ours."""
    around = [os.path.dirname(os.path.dirname(os.path.abspath(program))) for program in command[:1] if "/" in program]
    return next(filter(None, map(_maker_of, filter(None, (*around, environ.get("VIRTUAL_ENV"))))), None)
