"""The pytorch_* variables, typed by the roles' argument specs and checked for what a spec cannot say."""

from __future__ import annotations

import base64
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._problems import CODES, Failure
from ...module_utils._system.host import pci_address
from ...module_utils._system.numbers import Record
from ...module_utils._system.reference import HOST, canonical_host, parse_address, parse_reference
from ...module_utils._vendors.known import VENDORS
from . import hub_checks as hub_settings
from . import omnia
from .checks import bad, between, known_keys, like

ROOT = Path(__file__).resolve().parents[3]
UNSET = object()
REGISTRY_KEYS = ("address", "ca_file", "username", "password")


@functools.cache
def specs() -> dict[str, Record]:
    """Setting, without its prefix -> its argument spec."""
    options: Record = {}
    for path in sorted(ROOT.glob("roles/*/meta/argument_specs.yml")):
        for entry_point in yaml_load(path.read_text(encoding="utf-8"))["argument_specs"].values():
            options.update(entry_point.get("options", {}))
    return {name.removeprefix("pytorch_"): spec for name, spec in options.items()}


def _images(name: str, value: Record) -> dict[str, list[str]]:
    known_keys(name, value, VENDORS, "vendor")
    images = {}
    for vendor, listed in value.items():
        images[vendor] = listed if isinstance(listed, list) else [listed]
        if not images[vendor]:
            raise bad(f"{name}.{vendor}", "is an empty list")
        for reference in images[vendor]:
            try:
                parse_reference(
                    re.sub(r"\{(version|os|torch)\}", "0", reference) if vendor == "gaudi" and isinstance(reference, str) else reference
                )
            except Failure as failure:
                raise Failure("bad_setting", f"pytorch_{name}.{vendor}: {failure}", failure.problem["remedy"]) from failure
    return images


def _boolean(name: str, value: Any) -> bool:
    return bool(_typed(name, {"type": "bool"}, value))


def _endpoint(name: str, value: Any, keys: tuple[str, ...], address: str | None = None) -> Record:
    """A registry as the modules take it, with its CA read from the controller."""
    if not isinstance(value, dict):
        raise bad(name, f"must be a dictionary with the keys {', '.join(keys)}")
    known_keys(name, value, keys)
    address = value.get("address") or address
    parse_address(address, f"pytorch_{name}.address")
    if bool(value.get("username")) != bool(value.get("password")):
        raise bad(name, "needs both a username and a password, or neither")
    login = f"{value['username']}:{value['password']}" if value.get("username") else None
    return {
        "address": str(address).strip(),
        "ca": _authority(name, value.get("ca_file")),
        "auth": login and base64.b64encode(login.encode()).decode(),
    }


def _authority(name: str, file: Any) -> str | None:
    if not file:
        return None
    try:
        with open(os.path.expanduser(str(file)), encoding="ascii", errors="ignore") as stream:
            # Only the certificates: a file that also holds a private key must not carry it to the nodes.
            found = re.findall(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", stream.read(2_000_000))
    except OSError as error:
        raise bad(f"{name}.ca_file", f"cannot be read on the controller: {file}: {error.strerror}") from error
    if not found:
        raise bad(f"{name}.ca_file", f"holds no PEM certificate: {file}")
    return "\n".join(found) + "\n"


def _registry(name: str, value: Record) -> Record | None:
    return (
        {**_endpoint(name, value, (*REGISTRY_KEYS, "push")), "push": _boolean(f"{name}.push", value.get("push", True))} if value else None
    )


def _upstreams(name: str, value: Record) -> Record:
    return {canonical_host(str(host)): _endpoint(f"{name}[{host!r}]", entry, REGISTRY_KEYS, str(host)) for host, entry in value.items()}


def _omnia_input(name: str, value: str) -> Record:
    if not value:
        return {"images": {}, "vendors": [], "registries": []}
    found = omnia.read(Path(value))
    return {
        **found,
        "registries": [_endpoint(f"{name}: user_registry {each['address']}", each, REGISTRY_KEYS) for each in found["registries"]],
    }


def _proxy(name: str, value: str) -> str:
    if value and not re.fullmatch(rf"(https?|socks5)://([^\s@/]+@)?{HOST}/?", value):
        raise bad(name, "must be a URL such as http://proxy:3128")  # without the value, which may hold a password
    return value


def _update(name: str, value: Any) -> list[str]:
    """The vendors whose tags are resolved again."""
    if isinstance(value, str) and value.lower() not in ("true", "false", "yes", "no", "on", "off", "1", "0"):
        value = [word.strip() for word in value.split(",")]
    if not isinstance(value, list):
        return list(VENDORS) if _boolean(name, value) else []
    known_keys(name, map(str, value), VENDORS, "vendor")
    return value


def _addresses(name: str, value: list[str]) -> list[str]:
    found = [pci_address(text) or pci_address(f"0000:{text}") for text in value]
    if None in found:
        raise bad(name, f"holds {value[found.index(None)]!r}, which is not a PCI address such as 0000:19:00.0")
    return [address for address in found if address]


def _binds(name: str, value: list[str]) -> list[Record]:
    binds = []
    for text in value:
        found = re.fullmatch(r"(/[^:]+?)/*(?::(/[^:]+?)/*)?(?::(ro|rw))?", text)
        if not found:
            raise bad(name, f"holds {text!r}, but must be /source[:/target][:ro]")
        binds.append({"source": found[1], "target": found[2] or found[1], "read_only": found[3] == "ro"})
    return binds


def _checks(name: str, value: list[str]) -> list[str]:
    if unknown := [code for code in value if code not in CODES]:
        raise bad(name, f"holds {unknown[0]!r}, which is not a problem code; docs/troubleshooting.md lists them")
    return value


REFINE: dict[str, Callable[[str, Any], Any]] = {
    **hub_settings.REFINE,
    "images": _images,
    "registry": _registry,
    "upstreams": _upstreams,
    "update": _update,
    "omnia_input": _omnia_input,
    "proxy": _proxy,
    "ignore_devices": _addresses,
    "ignore_checks": _checks,
    "binds": _binds,
    "shm_size": like(r"[0-9]+[bkmgBKMG]?", "a size such as 8g"),
    "mirror_platforms": like(r"linux/[a-z0-9]+", "a platform such as linux/amd64"),
    "mirror_gaudi_versions": like(r"[0-9]+\.[0-9]+\.[0-9]+(-\w+)?", "a release such as 1.19.0"),
    "registry_address": like(rf"(?!.*:[0-9]+$){HOST}|", "a host name or address, without a port"),
    "registry_storage": like(r"/[^\x00-\x1f]+", "an absolute path"),
    "registry_image": lambda _name, value: str(parse_reference(value)),
    **dict.fromkeys(("registry_port", "registry_push_port"), between(1024, 65535)),
    **dict.fromkeys(
        ("detect_timeout", "verify_timeout", "transfer_timeout", "network_timeout", "progress_interval", "slurm_wait"), between(1)
    ),
    "network_port": between(1024, 65534),
    **dict.fromkeys(("slow_peer_shortfall", "slow_history_shortfall", "slow_datasheet_fraction"), between(0, 1)),
    **dict.fromkeys(("retries", "pull_concurrency", "verify_concurrency", "slow_peer_deviations"), between(0)),
}


def _typed(name: str, spec: Record, value: Any) -> Any:
    shape = {key: spec[key] for key in ("type", "elements", "choices") if key in spec}
    result = ArgumentSpecValidator({name: shape}).validate({name: value})
    if result.error_messages:
        raise bad(name, f"is not valid: {result.error_messages[0]}")
    return result.validated_parameters[name]


class Settings:
    """settings["engine"] is pytorch_engine. Each is read when first used; lookup gives UNSET for one that is not set."""

    def __init__(self, lookup: Callable[[str], Any]) -> None:
        self._lookup = lookup
        self._values: Record = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            spec, value = specs()[name], self._lookup(f"pytorch_{name}")
            value = _typed(name, spec, spec["default"] if value is UNSET or value is None else value)
            value = REFINE[name](name, value) if name in REFINE else value
            if name == "images":
                value = {**self["omnia_input"]["images"], **value}
            if name == "mirror_vendors" and value == spec["default"]:
                value = self["omnia_input"]["vendors"] or value
            self._values[name] = value
        return self._values[name]

    def pick(self, *names: str) -> Record:
        return {name: self[name] for name in names}

    def check_all(self) -> None:
        self.pick(*specs())
        if self["registry_port"] == self["registry_push_port"]:
            raise bad("registry_port", "and pytorch_registry_push_port must differ")
