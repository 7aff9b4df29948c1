"""Keeps what could be a secret out of messages and reports."""

from __future__ import annotations

import re

HIDDEN = "***"
# A name that announces a secret, as in password:PASSWORD or --env=HF_TOKEN=abc. The rest of the text is its value.
NAMED_SECRET = re.compile(r"((?:pass(?:word|wd)?|token|secret|credentials?|auth|key)(?:_\w*)?['\"]?\s*[:=]).+", re.IGNORECASE | re.DOTALL)
# All that stands before the last @, unless a digest follows. A password may itself hold any character.
LOGIN = re.compile(r"(\w+://)?.+@(?!sha256:)", re.DOTALL)


def masked(text: str) -> str:
    """Return one value as the user gave it, but without a login or a named secret."""
    found = LOGIN.match(text)
    if found:
        text = f"{found[1] or ''}{HIDDEN}@{text[found.end() :]}"
    return NAMED_SECRET.sub(rf"\1{HIDDEN}", text)


def quoted(value: object) -> str:
    """Quote a value for a message. A list or a dictionary may hold anything, so only its kind is named."""
    if isinstance(value, (dict, list)):
        return "a dictionary" if isinstance(value, dict) else "a list"
    return repr(masked(value)) if isinstance(value, str) else repr(value)
