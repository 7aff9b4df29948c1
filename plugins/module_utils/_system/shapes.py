"""Checks stored JSON against the type that the code will take it for."""

from __future__ import annotations

import builtins
import functools
import sys
from collections.abc import Iterable
from types import GenericAlias
from typing import Any, Optional, Union, get_args, get_origin

from .. import _types

NOUNS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", list: "a list", dict: "an object"}


def _type_named(text: str, names: dict[str, Any]) -> Any:
    """Read an annotation. Python 3.9 cannot evaluate X | None."""
    if text.endswith(" | None"):
        return Optional[_type_named(text.removesuffix(" | None"), names)]
    if text.startswith("list["):
        return GenericAlias(list, _type_named(text.removeprefix("list[")[:-1], names))
    if text.startswith("dict[str, "):
        return GenericAlias(dict, (str, _type_named(text.removeprefix("dict[str, ")[:-1], names)))
    return names[text]


@functools.cache
def _keys_of(record: Any) -> dict[str, Any]:
    """Return the type of each key of a TypedDict. Those that it inherits may use the names of _types.py."""
    names = {**vars(builtins), **vars(_types), **vars(sys.modules[record.__module__])}
    return {key: _type_named(hint.__forward_arg__, names) for key, hint in record.__annotations__.items()}


class Shape:
    """A type that is made of TypedDicts, lists, dicts, unions and JSON's plain types. Keys that it does not know are allowed.

    A value of one of the trusted types is not looked at. With null_is_absent, any optional key may be null.
    """

    def __init__(self, kind: Any, trusted: Iterable[Any] = (), null_is_absent: bool = False) -> None:
        self._kind = kind
        self._trusted = {Any, *trusted}
        self._null_is_absent = null_is_absent

    def flaw(self, value: Any) -> str | None:
        """Say where a value first departs from the type, as in "cards[0].model is missing"."""
        found = self._flaw(value, self._kind)
        return found and (found[1:] if found.startswith(".") else f"it{found}")

    def fits(self, value: Any) -> bool:
        return self._flaw(value, self._kind) is None

    def _flaw(self, value: Any, kind: Any) -> str | None:
        """The text continues the value's own name."""
        if kind in self._trusted:
            return None
        if kind is type(None):
            return None if value is None else " must be null"
        if kind in NOUNS:
            return None if isinstance(value, (int, float) if kind is float else kind) else f" must be {NOUNS[kind]}"
        origin, parts = get_origin(kind), get_args(kind)
        if origin is list:
            return self._flaw(value, list) or self._first_flaw((index, item, parts[0]) for index, item in enumerate(value))
        if origin is dict:
            return self._flaw(value, dict) or self._first_flaw((key, item, parts[1]) for key, item in value.items())
        if origin is Union:
            flaws = [self._flaw(value, part) for part in parts]
            return flaws[0] if all(flaws) else None
        return self._flaw(value, dict) or self._flaw_of_record(value, kind)

    def _flaw_of_record(self, value: dict[str, Any], kind: Any) -> str | None:
        required = kind.__required_keys__
        if not required <= value.keys():
            return f".{min(required - value.keys())} is missing"
        if self._null_is_absent:
            value = {key: item for key, item in value.items() if item is not None or key in required}
        return self._first_flaw((key, value[key], hint) for key, hint in _keys_of(kind).items() if key in value)

    def _first_flaw(self, parts: Iterable[tuple[str | int, Any, Any]]) -> str | None:
        """Each part is a key or an index, with its value and type."""
        for place, value, kind in parts:
            found = self._flaw(value, kind)
            if found:
                return f"[{place}]{found}" if isinstance(place, int) else f".{place}{found}"
        return None
