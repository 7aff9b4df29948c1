"""Reads Ansible's variables as plain data."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar

from ...module_utils._problems import Failure
from .._settings.reading import Settings

# Whatever a play has defined. This is where untyped data enters the controller's code.
Variables = Mapping[str, Any]


def plain(value: Any) -> Any:
    """Return a value without Ansible's lazy containers, tags and vault wrappers."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if value is None or isinstance(value, (bool, int, float)):
        return value
    return "".join(iter(str(value)))


def plain_result(result: Mapping[str, Any]) -> dict[str, Any]:
    """Do the same for a task's result, which is large and holds only what JSON can."""
    copy: dict[str, Any] = json.loads(json.dumps(result, default=str))
    return copy


def unevaluable(name: str, error: AnsibleError) -> Failure:
    """Say why a variable's templates failed. Ansible's message may quote the value, as of a password that holds {{."""
    harmless = re.search(r"'[\w.]+' is undefined|has no attribute '\w+'|no vault secrets[\w ]*|[Rr]ecursive loop", str(error))
    why = harmless[0] if harmless else "a template in it is broken. Mark text that holds {{ or {% as !unsafe"
    return Failure("bad_setting", f"{name} cannot be evaluated: {why}")


def evaluate(name: str, variables: Variables, templar: Templar) -> Any:
    """Return a variable with its templates filled in, or None if it is not set."""
    try:
        return plain(templar.template(variables[name])) if name in variables else None
    except AnsibleError as error:
        raise unevaluable(name, error) from None


def settings_of(variables: Variables, templar: Templar, loader: DataLoader) -> Settings:
    return Settings(lambda name: evaluate(name, variables, templar), loader)
