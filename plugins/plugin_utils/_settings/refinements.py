"""What an argument spec cannot say of a setting. Each function checks a value and returns it in its final form."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ...module_utils._node.launch import parse_bind
from ...module_utils._problems import CODES, Failure
from ...module_utils._system import exposure, sizes
from ...module_utils._system.host import pci_address
from ...module_utils._system.masking import quoted
from ...module_utils._system.probing import LONGEST_BURN_IN
from ...module_utils._system.reference import HOST, parse_reference
from ...module_utils._types import Bind
from ...module_utils._vendors.known import VENDORS
from . import hub_checks, registry_checks, versions
from .checks import bad, between, known_keys, like, public_arguments
from .lists import list_from_text
from .specs import typed

BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "1", "0")


def _images(name: str, given: dict[str, str | list[str]]) -> dict[str, list[str]]:
    known_keys(name, given, VENDORS, "vendor")
    images = {}
    for vendor, listed in given.items():
        if listed in (None, ""):
            raise bad(f"{name}.{vendor}", "is empty. Name an image, or leave the key out to get the catalog's")
        images[vendor] = listed if isinstance(listed, list) else [listed]
        if not images[vendor]:
            raise bad(f"{name}.{vendor}", "is an empty list")
        for reference in images[vendor]:
            for field in VENDORS[vendor].name_fields:
                if isinstance(reference, str):
                    reference = reference.replace(f"{{{field}}}", "0")
            try:
                parse_reference(reference)
            except Failure as failure:
                raise Failure("bad_setting", f"pytorch_{name}.{vendor}: {failure}", failure.problem["remedy"]) from failure
    return images


def _update(name: str, given: bool | str | list[str]) -> list[str]:
    """Return the vendors and versions whose tags are resolved again, and HELD if it is given. Settings checks the words."""
    if isinstance(given, str) and given.lower() not in BOOLEAN_WORDS:
        given = list_from_text(name, given)
    if not isinstance(given, list):
        return list(VENDORS) if typed(name, {"type": "bool"}, given) else []
    return [str(word) for word in given]


def _pci_addresses(name: str, given: list[str]) -> list[str]:
    addresses = []
    for text in given:
        address = pci_address(text) or pci_address(f"0000:{text}")
        if not address:
            raise bad(name, f"holds {quoted(text)}, which is not a PCI address such as 0000:19:00.0")
        addresses.append(address)
    return addresses


def _binds(name: str, given: list[str]) -> list[Bind]:
    return [parse_bind(text, f"pytorch_{name}") for text in given]


def _problem_codes(name: str, given: list[str]) -> list[str]:
    for code in given:
        if code not in CODES:
            raise bad(name, f"holds {quoted(code)}, which is not a problem code; docs/reference/problems.md lists them")
    return given


def _shm_size(name: str, given: str) -> str:
    return sizes.for_engines(given, f"pytorch_{name}")


def _bundle_fingerprint(name: str, given: str) -> str:
    """Read it as it was pasted, with the export's label or sha256sum's dash, or as it was typed, in groups."""
    if not given:
        return ""
    digits = re.sub(r"[\s:-]", "", given.lower()).removeprefix("fingerprint").removeprefix("sha256")
    slip = re.search("[^0-9a-f]", digits)
    if slip or len(digits) != 64:
        flaw = f"holds {slip[0]!r}" if slip else f"has {len(digits)} digits"
        raise bad(name, f"{flaw}, but must be all 64 hex digits that the export printed after sha256:. Quote it if it has spaces")
    return f"sha256:{digits}"


def _full_name(_name: str, given: str) -> str:
    return str(parse_reference(given))


REFINEMENTS: dict[str, Callable[[str, Any], Any]] = {
    **hub_checks.REFINE,
    "registry": registry_checks.site_registry,
    "upstreams": registry_checks.upstreams,
    "proxy": registry_checks.proxy,
    "images": _images,
    "versions": versions.checked,
    "update": _update,
    "ignore_devices": _pci_addresses,
    "ignore_checks": _problem_codes,
    "binds": _binds,
    "shm_size": _shm_size,
    "engine_args": public_arguments(exposure.FOR_CONTAINERS),
    "apptainer_args": public_arguments(exposure.FOR_CONTAINERS),
    "slurm_args": public_arguments("Leave it out: the probe needs none."),
    "bundle_fingerprint": _bundle_fingerprint,
    "mirror_platforms": like(r"linux/[a-z0-9]+", "a platform such as linux/amd64"),
    "mirror_gaudi_versions": like(r"[0-9]+\.[0-9]+\.[0-9]+(-\w+)?", "a release such as 1.19.0"),
    "registry_address": like(rf"(?!.*:[0-9]+$){HOST}|", "a host name or address, without a port"),
    "registry_storage": like(r"/[^\x00-\x1f]+", "an absolute path"),
    "registry_image": _full_name,
    "registry_port": between(1024, 65535),
    "registry_push_port": between(1024, 65535),
    "network_port": between(1024, 65534),
    "detect_timeout": between(1),
    "verify_timeout": between(1),
    "transfer_timeout": between(1),
    "network_timeout": between(1),
    "progress_interval": between(1),
    "slurm_wait": between(1),
    "slow_peer_shortfall": between(0, 1),
    "slow_history_shortfall": between(0, 1),
    "slow_datasheet_fraction": between(0, 1),
    "slow_peer_deviations": between(0),
    "burn_in": between(0, LONGEST_BURN_IN),
    "drain_limit": between(0, 1),
    "metrics_dir": like(r"/[^\x00-\x1f]+|", "an absolute path"),
    "node_label": like(
        r"(?:[a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?|", "a label's key, such as example.org/pytorch"
    ),
    "retries": between(0),
    "pull_concurrency": between(0),
    "verify_concurrency": between(0),
}
