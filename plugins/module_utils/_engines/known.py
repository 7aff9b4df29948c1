"""The engines, in the order in which pytorch_engine=auto tries them."""

from __future__ import annotations

from .._problems import Failure
from .._records import Record
from .base import Engine
from .docker import Docker
from .nerdctl import Nerdctl
from .podman import Podman

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (Nerdctl, Podman, Docker)}


def engine_of(facts: Record) -> Engine:
    return ENGINES[facts["name"]](facts)


def find_engine(name: str | None = None, namespace: str | None = None, address: str | None = None) -> Engine:
    """The named engine, or else the first that works."""
    failures = []
    for kind in [ENGINES[name]] if name else ENGINES.values():
        try:
            return kind.discover(namespace, address)
        except Failure as failure:
            failures.append(failure)
    installed = [failure for failure in failures if name or failure.problem["code"] != "engine_missing"]
    raise installed[0] if installed else Failure("engine_missing", f"None of {', '.join(ENGINES)} is installed")
