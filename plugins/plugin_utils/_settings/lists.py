"""Reads a list that was given as text, as -e NAME=VALUE gives every value."""

from __future__ import annotations

import re
import shlex

import yaml

from .checks import bad

# A comma ends an item, unless it joins two limits of a version, as in numpy>=1,<2, or two extras, as in ray[a,b].
SEPARATOR = r",(?!\s*[<>=!~])(?![^\[]*\])"


def _bracketed(name: str, text: str) -> list[str]:
    try:
        items = yaml.load(text, yaml.BaseLoader)  # This loader leaves every item as text, so 1.10 stays 1.10.
    except yaml.YAMLError:
        items = None
    if not isinstance(items, list):
        raise bad(name, 'starts with [ but is no list. On the command line, give JSON: -e \'{"NAME": ["a", "b"]}\'')
    return items


def _flags(name: str, text: str) -> list[str]:
    """Split as a shell would. A comma belongs to its flag, as in --mount=type=bind,src=/a, unless another flag follows."""
    try:
        return [flag for word in shlex.split(text) for flag in re.split(",(?=--)", word)]
    except ValueError as error:
        raise bad(name, "has a quote that is not closed") from error


def list_from_text(name: str, text: str) -> list[str]:
    """Read [a, b], or a,b, or the flags of a command line."""
    text = text.strip()
    if text.startswith("[") and not re.match(r"\[[0-9a-fA-F:]*:[0-9a-fA-F:]*\]", text):  # which is an IPv6 address
        return _bracketed(name, text)
    if name.endswith("_args"):
        return _flags(name, text)
    return [item.strip() for item in re.split(SEPARATOR, text) if item.strip()]


def require_plain_items(name: str, items: list[object]) -> None:
    """Refuse the items that YAML makes of a slip, which would otherwise be passed on as None or {'a': 'b'}."""
    for number, item in enumerate(items, 1):
        if item is None:
            raise bad(name, f"has an empty item at place {number}")
        if isinstance(item, (dict, list)):
            raise bad(name, f"has an item at place {number} that is no text. Put quotes around it")
