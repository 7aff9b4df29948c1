"""The records of conda environments and venvs: what the builder is asked for, what it answers, and what it stores."""

from __future__ import annotations

from typing import TypedDict

from .._types import Problem
from .records import Examined


class _RecipeKeys(TypedDict):
    name: str
    digest: str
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
    torch: str  # pip: the version
    pypi_misfit: Problem  # pip: why the nodes cannot run PyPI's build, which the last attempt would download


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
    solved: str  # the version and build of PyTorch that were chosen
    torch: str | None  # None in check mode
    env: dict[str, str] | None  # None in check mode
    programs: list[str]


class EnvironmentResults(TypedDict):
    """What the module _environment returns. Each recipe's key is in either built or problems."""

    changed: bool
    built: dict[str, BuiltEnvironment]
    problems: dict[str, Problem]
