"""Refuses a secret in a value that every user gets to read: in a node's state, in the hub, or on a command line.

It goes by the forms that secrets are given in. masking.py hides more, since hiding too much harms nobody.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._problems import Failure

# A value that starts with $ or {{ only names a variable.
IN_URLS = {
    "a password in a URL": r"://[^/\s:@\[]*:(?![0-9]+[/,\s]|\$|\{\{)\S*@(?!sha256:)",
    "a login in a URL": r"https?://(?!\$|\{\{)[^/\s:@,]+@",
    "a channel's token": r"https?://[^\s,]*/t/[\w-]{16,}",
    "a token in a URL": r"://\S*[?&][\w-]*(token|sig|signature|key|secret|password|credential|auth|jwt)=(?!\$|\{\{)[^&\s]",
}
# Tokens that say what they are: Hugging Face's, GitHub's, GitLab's and NVIDIA's.
KNOWN_TOKEN = r"\b(hf_[A-Za-z0-9]{30}|gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30}|glpat-[\w-]{20}|nvapi-[\w-]{30})"
# A variable or a flag with its value. The value ends nowhere, since a password may hold anything.
ASSIGNMENT = r"(?<![\w-])([\w-]+)=['\"]?(?=(.*))"
SECRET_NAME = (
    r"(.*(token|password|passphrase|[_-]passwd|[_-]pass|[_-]pat|[_-]key|apikey|_secret|[_-]auth|creds|credentials)|secret)(_?[0-9]+)?"
)
# These may name a file that holds the secret. The others' values can start with a slash by chance.
NAMES_A_FILE = r"(?!.*(access|api|secret)_?key).*(key|auth|creds|credentials)"
SWITCH = r"(0|1|true|false|yes|no|on|off)?['\"]?(,\w+=.*)?"

FOR_CONTAINERS = "Let each user pass their own with pytorch-run -e NAME, or name a file that only they can read with --env-file."
FOR_SOURCES = "Put the login in ~/.netrc of the user who builds on the builder, and leave it out of the URL."
FOR_BUILDS = "Put it in a file that only the builder's user can read, give the build that with --bind, and read it in %post."
FOR_JOBS = "Let each user set it in their own shell, from which their jobs inherit it."


def in_text(text: str) -> str | None:
    """Say what secret any text holds, without quoting it."""
    for what, pattern in IN_URLS.items():
        if re.search(pattern, text, re.IGNORECASE):
            return what
    return "an access token" if re.search(KNOWN_TOKEN, text) else None


def _is_secret(name: str, value: str) -> bool:
    if not re.fullmatch(SECRET_NAME, name, re.IGNORECASE) or re.fullmatch(SWITCH, value, re.IGNORECASE):
        return False
    return not (value.startswith("/") and re.fullmatch(NAMES_A_FILE, name, re.IGNORECASE))


def in_arguments(arguments: Sequence[str]) -> str | None:
    """Say what secret a command's arguments hold, without quoting it."""
    for argument, following in zip(arguments, [*arguments[1:], "-"]):
        has_own_value = argument.startswith("--") and "=" not in argument and not following.startswith("-")
        text = f"{argument}={following}" if has_own_value else argument
        found = in_text(text)
        if found:
            return found
        for name, value in re.findall(ASSIGNMENT, text, re.DOTALL):
            if _is_secret(name, value):
                return f"a value for {name}"
    return None


def refuse(where: str, found: str | None, safe_way: str) -> None:
    """Raise bad_setting if a secret was found. where starts the message."""
    if found:
        message = f"{where} must not hold credentials, which every user could then read. It has {found}"
        raise Failure("bad_setting", message, f"{safe_way} If an earlier run had it, revoke it.")
