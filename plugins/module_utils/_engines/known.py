"""The engines."""

from __future__ import annotations

from collections.abc import Sequence

from .._problems import Failure
from .._system.numbers import Record
from .apptainer import Apptainer
from .base import Engine
from .docker import Docker
from .environment import CondaEnv, Venv
from .nerdctl import Nerdctl
from .podman import Podman

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (Nerdctl, Podman, Docker, Apptainer, CondaEnv, Venv)}
WITH_STORE = ("nerdctl", "podman", "docker")
AUTO = (*WITH_STORE, "apptainer")  # in the order in which pytorch_engine=auto tries them


def engine_of(facts: Record) -> Engine:
    return ENGINES[facts["name"]](facts)


def find_engine(names: Sequence[str], **options: str | None) -> Engine:
    """The first of these that works."""
    failures = []
    for name in names:
        try:
            return ENGINES[name].discover(**options)
        except Failure as failure:
            failures.append(failure)
    installed = [failure for failure in failures if len(names) == 1 or failure.problem["code"] != "engine_missing"]
    raise installed[0] if installed else Failure("engine_missing", f"None of {', '.join(names)} is installed")
