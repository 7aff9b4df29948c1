"""Finds what is wrong with a request.json, by the name of the key. Its values become arguments and paths."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...module_utils._hub import locks
from ...module_utils._problems import CODES, Failure
from ...module_utils._system.reference import DIGEST
from ...module_utils._vendors.known import VENDORS
from .._settings import hub_checks, versions
from .._state.records import BundleRequest, WantedEnvironment, WantedImages
from .catalog import CATALOGS

CHANNEL_NAME = r"\w[\w./-]*"
PLATFORM = locks.LOCK_FIELDS["platform"]


def _unless_like(key: str, pattern: str, *texts: str) -> Iterator[str]:
    if not all(re.fullmatch(pattern, text) for text in texts):
        yield f"{key} is malformed"


def _of_images(prefix: str, images: WantedImages) -> Iterator[str]:
    for index, kind in enumerate(images["kinds"]):
        yield from _unless_like(f"{prefix}kinds[{index}].vendor", "|".join(VENDORS), kind["vendor"])
        yield from _unless_like(f"{prefix}kinds[{index}].catalog", "|".join(CATALOGS), kind["catalog"])
        yield from _unless_like(f"{prefix}kinds[{index}].platform", PLATFORM, kind["platform"])


def _of_environment(name: str, wanted: WantedEnvironment) -> Iterator[str]:
    """All must be as the settings would allow it."""
    if not wanted["builds"] or "auto" in wanted["builds"]:
        yield f"{name}.builds names no build"
    as_settings = [
        ("torch", "env_torch", wanted["torch"]),
        ("python", "env_python", wanted["python"]),
        ("packages", "env_packages", wanted["packages"]),
        ("builds", "env_build", wanted["builds"]),
    ]
    for key, setting, value in as_settings:
        try:
            hub_checks.REFINE[setting](setting, value)
        except Failure as failure:
            yield str(failure).replace(f"pytorch_{setting}", f"{name}.{key}", 1)
    yield from _unless_like(f"{name}.tool", locks.LOCK_FIELDS["tool"], wanted["tool"])
    yield from _unless_like(f"{name}.platform", PLATFORM, wanted["platform"])
    yield from _unless_like(f"{name}.recipe", locks.LOCK_FIELDS["recipe"], wanted["recipe"])
    yield from _unless_like(f"{name}.target.python", r"(3\.[0-9]+)?", wanted["target"]["python"])
    yield from _unless_like(f"{name}.target.glibc", r"2\.[0-9]{1,2}", wanted["target"]["glibc"])
    yield from _unless_like(f"{name}.channels", CHANNEL_NAME, *wanted["channels"])
    if wanted["pypi_misfit"] and wanted["pypi_misfit"]["code"] not in CODES:
        yield f"{name}.pypi_misfit.code is no problem's code"
    flaw = locks.flaw(wanted["lock"]) if wanted["lock"] else None
    if flaw:
        yield f"{name}.lock is damaged: {flaw}"


def flaws(request: BundleRequest) -> Iterator[str]:
    """Yield what is wrong with the values of a request that has its shape."""
    yield from _of_images("", request)
    for version, images in request.get("versions", {}).items():
        yield from _unless_like("a name in versions", versions.NAME, version)
        yield from _of_images(f"versions.{version}.", images)
    for index, donor in enumerate(request["present"]):
        yield from _unless_like(f"present[{index}].digest", DIGEST, donor["digest"])
        yield from _unless_like(f"present[{index}].layers", DIGEST, *donor["layers"])
    for index, wanted in enumerate(request.get("environments", [])):
        yield from _of_environment(f"environments[{index}]", wanted)
