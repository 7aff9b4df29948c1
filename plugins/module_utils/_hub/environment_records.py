"""The records of conda environments and venvs: what the builder is asked for, what it answers, and what it stores."""

from __future__ import annotations

from typing import TypedDict

from .._types import Problem
from .records import Examined


class LockedPackage(TypedDict):
    """One package of an environment. What is not known, or means nothing to its tool, is empty."""

    name: str
    version: str
    build: str  # conda
    subdir: str  # conda
    file: str
    url: str  # conda: where the file came from; pip: only for a package that was asked for by its URL
    sha256: str
    md5: str  # conda, whose older releases check nothing else


class EnvironmentLock(TypedDict):
    """Exactly what an environment holds. docs/reference/environments.md describes the file."""

    recipe: str  # the folder of the recipe that it was made for, which names the file
    key: str  # of that recipe
    digest: str  # of the environment: the recipe's, until other packages take the place of the first
    tool: str
    platform: str
    python: str  # such as 3.11
    packages: list[LockedPackage]  # for conda, in the order of installation


class _RecipeKeys(TypedDict):
    name: str
    digest: str  # of all that is asked for, and of where from
    key: str  # the same on both sides of an air gap: it leaves out the sources, and the builds that a driver allows
    builds: list[str]  # those that the nodes can run, best first
    torch: str  # the version
    folder: str
    size: float
    tool: str  # conda or pip
    vendor: str
    platform: str
    specs: list[str]


class EnvironmentRecipe(_RecipeKeys, total=False):
    """A conda environment or a venv that the hub must hold."""

    cuda: str  # conda
    python: str  # pip
    attempts: list[list[str]]  # pip: the arguments that ask for torch, one list for each build to try
    pypi_misfit: Problem  # pip: why the nodes cannot run PyPI's build, which the last attempt would download
    lock: EnvironmentLock  # from the state folder
    offer: EnvironmentLock  # from a bundle
    update: bool  # whether to leave the lock for the offer, or else for a fresh solve


class EnvironmentOptions(TypedDict):
    """How the builder makes environments."""

    cluster: str  # whose they are
    tmp: str
    timeout: int


class EnvironmentRecord(Examined):
    """torchyard.json in an environment's folder."""

    solved: str
    programs: list[str]


class BuiltEnvironment(TypedDict):
    new: bool
    path: str
    digest: str
    lock: EnvironmentLock | None  # None in check mode, if there is none yet
    lock_written: bool  # whether an environment that was there has been given its copy
    kept_because: str  # why the fresh solve that was asked for has failed, where a bundle stands in for the sources
    solved: str  # the version and build of PyTorch that were chosen
    torch: str | None  # None in check mode
    env: dict[str, str] | None  # None in check mode
    programs: list[str]


class EnvironmentResults(TypedDict):
    """What the module _environment returns. Each recipe's key is in either built or problems."""

    changed: bool
    built: dict[str, BuiltEnvironment]
    problems: dict[str, Problem]


class Target(TypedDict):
    """The builder for which packages are chosen on another machine."""

    python: str  # with which it would make the venv; empty for conda, or if that is not known
    glibc: str


class Download(TypedDict):
    """An environment whose packages a bundle is to carry."""

    recipe: EnvironmentRecipe
    target: Target


class BuilderFacts(TypedDict):
    """What the module _builder_info returns. The keys of its dictionaries are those of the recipes."""

    glibc: str
    pythons: dict[str, str]
    locks: dict[str, EnvironmentLock]  # of the environments that are built
    packages: list[str]  # the checksums of those that bundles have brought
    problems: dict[str, Problem]


class LackingPackages(TypedDict):
    """What the module _hub_packages returns."""

    changed: bool
    lacking: dict[str, str]  # checksum -> the path where that package belongs
