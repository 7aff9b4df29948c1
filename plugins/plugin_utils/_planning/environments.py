"""Decides which conda environment or venv a node needs. All pure.

The choice follows the compute node's hardware, not the builder's. A build is one of PyTorch's names for what it was
compiled for: cpu, cu126 or rocm7.2.
"""

from __future__ import annotations

import json
import re
from typing import TypedDict

from ...module_utils._hub import locks
from ...module_utils._hub.environment_records import EnvironmentLock, EnvironmentRecipe
from ...module_utils._node.launch import overridden, usable_cards
from ...module_utils._problems import Failure, errors
from ...module_utils._system.fileio import fingerprint
from ...module_utils._system.numbers import version_of
from ...module_utils._types import NodeFacts, Problem
from ...module_utils._vendors.known import PACKAGING, VENDORS
from .._settings.groups import NodeSettings, PipSettings
from .._state.records import EnvironmentNeed


class _HasSpecs(TypedDict):
    specs: list[str]


class Packages(_HasSpecs, total=False):
    """The keys of an EnvironmentRecipe that say what to install."""

    cuda: str
    python: str
    attempts: list[list[str]]


def _cuda_of(build: str) -> str:
    """Return 12.6 for cu126, and nothing for a build without CUDA."""
    return f"{build[2:-1]}.{build[-1]}" if re.fullmatch("cu[0-9]+", build) else ""


def _vendor_of(build: str) -> str:
    """Return the vendor that a build is for. Empty for a name that is no build's."""
    return next((vendor for vendor, packaging in PACKAGING.items() if re.fullmatch(packaging.pattern, build)), "")


def _toolkit_title(vendor: str) -> str:
    toolkit = VENDORS[vendor].toolkit
    return toolkit.title if toolkit else VENDORS[vendor].title


def _has_source(vendor: str, settings: NodeSettings) -> bool:
    """Say whether the vendor's builds can be found: on PyPI, or else in a source that the admin has named."""
    return PACKAGING[vendor].on_pypi or bool(settings.torch_index or settings.pip_variables)


def _fitting_builds(facts: NodeFacts, vendor: str, wheels: bool, torch: str = "") -> list[str]:
    """Return the builds of PyTorch's wheels, or else of its conda packages, that fit the node, best first."""
    accelerator = facts["accelerator"]
    return VENDORS[vendor].builds(usable_cards(accelerator, vendor), accelerator["driver_version"], wheels, torch)


def newest_cuda(facts: NodeFacts, vendor: str) -> str:
    """Return the newest CUDA version of conda's packages that the node can run. Empty if there is none."""
    builds = _fitting_builds(facts, vendor, wheels=False)
    return _cuda_of(builds[0]) if builds else ""


def _builds_to_try(facts: NodeFacts, vendor: str, settings: NodeSettings) -> list[str]:
    """Return the admin's build, or else those that fit. Fails if the tool has none to offer."""
    tool = settings.env_tool
    builds = [settings.env_build]
    if settings.env_build == "auto":
        builds = _fitting_builds(facts, vendor, wheels=tool == "pip", torch=settings.env_torch)

    if not builds or (tool == "conda" and not PACKAGING[_vendor_of(builds[0])].in_conda):
        pip_may_help = tool == "conda" and vendor in PACKAGING
        remedy = "Set pytorch_env_tool=pip, or use apptainer.yml." if pip_may_help else "Use apptainer.yml."
        message = f"No {tool} build of PyTorch fits this node's {VENDORS[vendor].title} hardware and driver"
        raise Failure("no_image", message, remedy)
    built_for = _vendor_of(builds[0])
    if not _has_source(built_for, settings):
        remedy = "Set pytorch_torch_index, or put its wheels in pytorch_wheel_dir."
        raise Failure("no_image", f"PyPI has no {_toolkit_title(built_for)} build of PyTorch", remedy)
    return builds


def _conda_packages(need: EnvironmentNeed) -> Packages:
    """Return what to ask conda for. The specs name the build, or a solver that sees no driver would take the CPU's."""
    newest, oldest = _cuda_of(need["builds"][0]), _cuda_of(need["builds"][-1])
    word = PACKAGING[_vendor_of(need["builds"][0])].word
    specs = [f"python={need['python']}" if need["python"] else "python", "pip", f"pytorch={need['torch']}=*{word}*"]
    if newest:
        specs.append(f"cuda-version>={oldest},<={newest}")
    return {"cuda": newest, "specs": specs + need["packages"]}


def _pip_packages(need: EnvironmentNeed, torch_index: str) -> Packages:
    """Return what to ask pip for, with one attempt for each build.

    The last attempt takes any build, as PyPI has only one and does not name it. That is checked once it is installed.
    """

    def index_flags(build: str) -> list[str]:
        if not torch_index:
            return []
        return [f"--extra-index-url={torch_index.replace('{build}', build)}"]

    torch, builds = f"torch=={need['torch']}", need["builds"]
    attempts = [[*index_flags(build), f"{torch}+{build}"] for build in builds]
    attempts.append([*index_flags(builds[0]), torch])
    minor_version = ".".join(need["python"].split(".")[:2]) or "3"
    return {"python": f"python{minor_version}", "attempts": attempts, "specs": ["numpy", *need["packages"]]}


def _pypi_misfit(facts: NodeFacts, vendor: str, settings: NodeSettings) -> Problem | None:
    """Return why the node cannot run PyPI's build, if that is known. A wheel folder may hold any build, and costs no download."""
    if settings.wheel_dir:
        return None
    accelerator = facts["accelerator"]
    found = VENDORS[vendor].judge_pypi(usable_cards(accelerator, vendor), accelerator["driver_version"], settings.env_torch)
    refusals = errors(overridden(found, settings.ignore_checks))
    if not refusals:
        return None
    code = refusals[0]["code"]
    return {
        **refusals[0],
        "message": f"No index has a build of PyTorch {settings.env_torch} that fits. PyPI's does not: {refusals[0]['message']}",
        "remedy": (
            "Name a source with more builds in pytorch_torch_index or pytorch_wheel_dir, or choose another pytorch_env_torch. "
            f"If your index has a build of its own, add {code} to pytorch_ignore_checks."
        ),
    }


def by_digest(recipes: list[EnvironmentRecipe]) -> dict[str, EnvironmentRecipe]:
    """Return each environment's recipe once. PyPI's build is worth its download if any of the nodes can run it."""
    chosen: dict[str, EnvironmentRecipe] = {}
    for each in recipes:
        if each["digest"] not in chosen or "pypi_misfit" not in each:
            chosen[each["digest"]] = each
    return chosen


def need_of(settings: NodeSettings, platform: str, builds: list[str]) -> EnvironmentNeed:
    return {
        "tool": settings.env_tool,
        "platform": platform,
        "torch": settings.env_torch,
        "python": settings.env_python,
        "packages": settings.env_packages,
        "builds": builds,
    }


def without_logins(specs: list[str]) -> list[str]:
    """Return packages as they may be written down. One that is asked for by its URL may have a login in that."""
    return [re.sub(r"://(?!git@)[^/]*@", "://", spec) for spec in specs]


def recipe_for(need: EnvironmentNeed, pip: PipSettings, channels: list[str]) -> EnvironmentRecipe:
    """Return the recipe that meets a need from these sources.

    Its digest names its folder, so any change to what goes into the digest has every environment built again.
    """
    tool, platform, built_for = need["tool"], need["platform"], _vendor_of(need["builds"][0])
    packages = _conda_packages(need) if tool == "conda" else _pip_packages(need, pip.torch_index)
    origins = channels if tool == "conda" else pip.pip_variables

    wanted = {"tool": tool, "vendor": built_for, "platform": platform, **packages}
    digest = fingerprint(json.dumps([wanted, origins], sort_keys=True))
    key = fingerprint(json.dumps([tool, built_for, platform, need["torch"], need["python"], sorted(without_logins(need["packages"]))]))
    version = f"{need['torch']}-{PACKAGING[built_for].word}"
    return {
        "tool": tool,
        "vendor": built_for,
        "platform": platform,
        **packages,
        "name": f"{tool}/pytorch:{version}",
        "digest": f"sha256:{digest}",
        "key": key,
        "builds": need["builds"],
        "torch": need["torch"],
        "folder": f"{tool}-{version}-{digest[:12]}",
        "size": PACKAGING[built_for].size,
    }


def recipe(facts: NodeFacts, vendor: str, settings: NodeSettings, channels: list[str]) -> EnvironmentRecipe:
    """Return the environment that the hub must hold for this node."""
    result = recipe_for(need_of(settings, facts["platform"], _builds_to_try(facts, vendor, settings)), settings, channels)
    misfit = _pypi_misfit(facts, vendor, settings) if result["tool"] == "pip" and result["vendor"] == vendor else None
    if misfit:
        result["pypi_misfit"] = misfit
    return result


def builds_without_nodes(settings: NodeSettings, vendors: list[str]) -> list[list[str]]:
    """Return the builds to try for each environment, when there is no hardware to judge by. Vendors that have none are left out."""
    if settings.env_build != "auto":
        built_for = _vendor_of(settings.env_build)
        if settings.env_tool == "conda" and not PACKAGING[built_for].in_conda:
            raise Failure("no_image", f"conda has no {_toolkit_title(built_for)} build of PyTorch", "Set pytorch_env_tool=pip.")
        return [[settings.env_build]]
    served = [vendor for vendor in vendors if vendor in PACKAGING and _has_source(vendor, settings)]
    found = [VENDORS[vendor].builds([], None, settings.env_tool == "pip", settings.env_torch) for vendor in served]
    return [builds for builds in found if builds]


def locked_build(lock: EnvironmentLock) -> str:
    """Return the build that a lock has. Empty if it does not say, as PyPI's wheels and conda's CPU build do not."""
    if lock["tool"] == "pip":
        named = locks.version_in(lock["packages"], "torch").partition("+")[2]
        return named if _vendor_of(named) else ""
    cuda = version_of(locks.version_in(lock["packages"], "cuda-version"))
    return f"cu{cuda[0]}{cuda[1]}" if len(cuda) > 1 else ""


def _suits(lock: EnvironmentLock, recipe: EnvironmentRecipe) -> bool:
    build, builds = locked_build(lock), recipe["builds"]
    if lock["key"] != recipe["key"]:
        return False
    if lock["tool"] == "conda" and build and recipe["cuda"]:  # Its specs allow every CUDA version from the oldest to the newest.
        return version_of(builds[-1]) <= version_of(build) <= version_of(builds[0])
    return lock["tool"] == "conda" or not build or build in builds


def best_lock(candidates: list[EnvironmentLock], recipe: EnvironmentRecipe) -> EnvironmentLock | None:
    """Return the lock that was made for this very recipe, or else the newest build that suits it, whatever its sources were."""
    suitable = [lock for lock in candidates if _suits(lock, recipe)]
    return max(suitable, key=lambda lock: (lock["recipe"] == recipe["folder"], version_of(locked_build(lock))), default=None)
