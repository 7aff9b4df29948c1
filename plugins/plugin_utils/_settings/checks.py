"""The parts from which the checks of settings are made.

A check takes a setting's name, without its prefix, and its value. It returns the value or raises a Failure.
"""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from ...module_utils._problems import Failure
from ...module_utils._system import exposure
from ...module_utils._system.masking import quoted

Value = TypeVar("Value")


def bad(name: str, why: str) -> Failure:
    """Return the failure for a bad setting. why continues a sentence that starts with the setting's name."""
    return Failure("bad_setting", f"pytorch_{name} {why}")


def _unknown_key(key: str, known: Collection[str], noun: str, near_secrets: bool) -> str:
    """Describe an unknown key. Beside a password it may be a piece of that, so it is quoted only if it is like a known one."""
    joined = re.match(r"(\w+)\s*[:=]", key)
    if joined and joined[1] in known:
        return f"has {joined[1]} and its value in one word; write '{joined[1]}: VALUE', with a space after the colon"
    is_misspelt = key.isidentifier() and difflib.get_close_matches(key, known, cutoff=0.8)
    if near_secrets and not is_misspelt:
        return f"has an unknown {noun}, which is not shown, since it may be part of a password that needs quotes"
    return f"has the unknown {noun} {quoted(key)}"


def known_keys(name: str, keys: Iterable[str], known: Collection[str], noun: str = "key", near_secrets: bool = False) -> None:
    """Refuse a key that is not among the known ones, since a misspelt key would otherwise do nothing."""
    for key in keys:
        if key not in known:
            raise bad(name, f"{_unknown_key(str(key), known, noun, near_secrets)}; the known ones are {', '.join(known)}")


def like(pattern: str, example: str) -> Callable[[str, Value], Value]:
    """Return a check that a value, or each item of a list, matches pattern. example says what it must be."""

    def check(name: str, value: Value) -> Value:
        for item in value if isinstance(value, list) else [value]:
            if not re.fullmatch(pattern, str(item)):
                raise bad(name, f"holds {quoted(item)}, but must be {example}")
        return value

    return check


def public_arguments(safe_way: str) -> Callable[[str, list[str]], list[str]]:
    """Return a check that arguments which every user gets to read hold no secret. safe_way says where that belongs."""

    def check(name: str, value: list[str]) -> list[str]:
        exposure.refuse(f"pytorch_{name}", exposure.in_arguments(value), safe_way)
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
