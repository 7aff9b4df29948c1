"""Carries the login of each of our registries from its host to the modules that pull from it.

It is in no task's result or arguments, which Ansible prints. The registry's module returns it sealed, and it then lies in Ansible's own
temporary folder, which is private and goes when the playbook ends. A later task that names that registry's address and CA gets it.
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants

from ...module_utils._registry.login import unseal
from ...module_utils._system import fileio

# The options of our modules that name one registry, and those that list several.
ONE, SEVERAL = ("registry", "source"), ("replicas", "upstreams")


def _folder() -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, "torchyard-logins")


def _note(endpoint: Mapping[str, Any]) -> Path:
    host = str(endpoint.get("address")).strip().removeprefix("https://").partition("/")[0]
    return _folder() / fileio.fingerprint(f"{host} {str(endpoint.get('ca_cert')).strip()}")


def key() -> str:
    """Return the option login_key. It lasts for the playbook, since one task may start a module's work and another get its result."""
    path = _folder() / "key"
    with fileio.locked_folder(_folder()):
        if not path.exists():
            fileio.write(path, secrets.token_hex(32), 0o600)
    return path.read_text(encoding="utf-8")


def remember(endpoint: Mapping[str, Any], auth: str) -> None:
    fileio.write(_note(endpoint), auth, 0o600)


def remembered(endpoint: Mapping[str, Any]) -> str | None:
    return _note(endpoint).read_text(encoding="utf-8") if _note(endpoint).exists() else None


def take_from(result: dict[str, Any]) -> None:
    """Move the login out of the result of a module that was given key()."""
    endpoint = result.get("registry") or {}
    if "sealed_login" in endpoint:
        remember(endpoint, unseal(endpoint.pop("sealed_login"), key()))


def _with_login(endpoint: Any) -> Any:
    """What is no registry is left for the module to refuse."""
    if not isinstance(endpoint, Mapping) or endpoint.get("auth") or endpoint.get("username"):
        return endpoint
    auth = remembered(endpoint)
    return {**endpoint, "auth": auth} if auth else endpoint


def supplied(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a module's arguments, with the login of each of our registries that they name without one."""
    result = dict(arguments)
    for name, value in arguments.items():
        if name in ONE:
            result[name] = _with_login(value)
        elif name in SEVERAL and isinstance(value, list):
            result[name] = [_with_login(each) for each in value]
    return result
