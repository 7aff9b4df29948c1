"""The engines. After a change here, run make docs."""

from __future__ import annotations

from collections.abc import Sequence

from .._problems import Failure
from .._system import signatures
from .._types import EngineFacts
from .apptainer import Apptainer
from .base import Engine
from .docker import Docker
from .environment import CondaEnv, Venv
from .nerdctl import Nerdctl
from .podman import Podman
from .records import EngineOptions
from .store_errors import STORE

# In the order in which pytorch_engine=auto tries them.
ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (Nerdctl, Podman, Docker, Apptainer, CondaEnv, Venv)}
AUTO = tuple(name for name, engine in ENGINES.items() if engine.tried_by_auto)
# Those that keep images on the node itself.
WITH_STORE = tuple(name for name, engine in ENGINES.items() if not engine.uses_hub)
IN_HUB = tuple(name for name, engine in ENGINES.items() if engine.uses_hub)
# Those whose image is a Python environment, and no container's.
ENVIRONMENTS = tuple(name for name, engine in ENGINES.items() if issubclass(engine, Venv))

for _engine in ENGINES.values():
    signatures.add_engine(_engine.programs, _engine.signatures)
signatures.add_engine((), STORE)


def engine_of(facts: EngineFacts) -> Engine:
    """Make an engine again from its facts, without asking it anything."""
    return ENGINES[facts["name"]](facts)


def find_engine(
    names: Sequence[str],
    *,
    namespace: str | None = None,
    address: str | None = None,
    hub: str | None = None,
    apptainer_program: str | None = None,
    for_pods: bool = False,
) -> Engine:
    """Return the first of these engines that works. If none does, raise the failure of the first that is installed."""
    options = EngineOptions(namespace, address, hub, apptainer_program, for_pods)
    failures = []
    for name in names:
        try:
            return ENGINES[name].discover(options)
        except Failure as failure:
            failures.append(failure)
    for each in failures:
        if len(names) == 1 or each.problem["code"] != "engine_missing":
            raise each
    raise Failure("engine_missing", f"None of {', '.join(names)} is installed")
