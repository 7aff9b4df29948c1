"""Finds the variables that look like misspelt settings. A site's own pytorch_ variables are none of our business."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from .specs import SPECS

PREFIX = "pytorch_"
# What our roles set or register.
RESULTS = ("result", "registry_result", "mirror_result", "pull_result", "verify_result")
SITES_OWN = ("version",)  # Other PyTorch roles have it, and it is one letter from ours.
LIKENESS = 0.85  # by difflib's measure: one slip in a name of six letters or more


def _meant(variable: str) -> str | None:
    prefix, _underscore, name = variable.lower().partition("_")
    if difflib.SequenceMatcher(None, f"{prefix}_", PREFIX).ratio() < LIKENESS or name in (*RESULTS, *SITES_OWN):
        return None
    return next((PREFIX + match for match in difflib.get_close_matches(name, SPECS, 1, LIKENESS)), None)


def spelling_warnings(variables: Iterable[str]) -> list[str]:
    warnings = []
    for variable in variables:
        if variable.lower().startswith("p") and variable.removeprefix(PREFIX) not in SPECS:
            meant = _meant(variable)
            if meant:
                warnings.append(f"{variable} is not a setting of Torchyard's, and has no effect on it. Did you mean {meant}?")
    return warnings
