"""The parts from which the checks of settings are made."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ...module_utils._problems import Failure


def bad(name: str, why: str) -> Failure:
    return Failure("bad_setting", f"pytorch_{name} {why}")


def known_keys(name: str, keys: Any, known: Any, noun: str = "key") -> None:
    if unknown := [str(key) for key in keys if key not in known]:
        raise bad(name, f"has the unknown {noun} {', '.join(map(repr, unknown))}; the known ones are {', '.join(known)}")


def like(pattern: str, example: str) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        for text in value if isinstance(value, list) else [value]:
            if not re.fullmatch(pattern, str(text)):
                raise bad(name, f"holds {text!r}, but must be {example}")
        return value

    return check


def between(low: float, high: float = float("inf")) -> Callable[[str, Any], Any]:
    def check(name: str, value: float) -> float:
        if not low <= value <= high:
            raise bad(name, f"is {value}, but must be at least {low}" + (f" and at most {high}" if high < float("inf") else ""))
        return value

    return check
