"""The parts from which the checks of settings are made.

A check takes a setting's name, without its prefix, and its value. It returns the value or raises a Failure.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from ...module_utils._problems import Failure

Value = TypeVar("Value")


def bad(name: str, why: str) -> Failure:
    """Return the failure for a bad setting. why continues a sentence that starts with the setting's name."""
    return Failure("bad_setting", f"pytorch_{name} {why}")


def known_keys(name: str, keys: Iterable[str], known: Collection[str], noun: str = "key") -> None:
    """Refuse the keys that are not among the known ones, since a misspelt key would otherwise do nothing."""
    unknown = [repr(str(key)) for key in keys if key not in known]
    if unknown:
        raise bad(name, f"has the unknown {noun} {', '.join(unknown)}; the known ones are {', '.join(known)}")


def like(pattern: str, example: str) -> Callable[[str, Value], Value]:
    """Return a check that a value, or each item of a list, matches pattern. example says what it must be."""

    def check(name: str, value: Value) -> Value:
        for item in value if isinstance(value, list) else [value]:
            if not re.fullmatch(pattern, str(item)):
                raise bad(name, f"holds {item!r}, but must be {example}")
        return value

    return check


def between(low: float, high: float = math.inf) -> Callable[[str, float], float]:
    """Return a check that a number lies in a range, both ends included."""
    limits = f"at least {low}" if high == math.inf else f"at least {low} and at most {high}"

    def check(name: str, value: float) -> float:
        if not low <= value <= high:
            raise bad(name, f"is {value}, but must be {limits}")
        return value

    return check
