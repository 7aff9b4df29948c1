"""The files in the run's folder through which fleet steps tell tasks what to do, and hosts answer.

Each host has its own, so that its tasks need not read the whole fleet's.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any, TypedDict

from .._planning import consequences
from .._settings.tags import ACTIVATE, MIRROR, PULL, VERIFY
from .._state.history import file_name
from .._state.records import ReportEntry
from .._state.run import Run
from . import options
from .modules import ACT, ALLREDUCE, IMAGE_ACTIVATE, IMAGE_PULL, IMAGE_VERIFY, PROFILE, REPLICA
from .options import Order, Orders

TAG_OF_MODULE = {
    REPLICA.name: MIRROR,
    IMAGE_PULL.name: PULL,
    IMAGE_VERIFY.name: VERIFY,
    ALLREDUCE.name: VERIFY,
    ACT.name: VERIFY,
    IMAGE_ACTIVATE.name: ACTIVATE,
    PROFILE.name: ACTIVATE,
}


class ForRun(TypedDict):
    """The variable __pytorch_run."""

    needs: dict[str, bool]  # by the name of a step
    mirror_host: str
    runs_registry: bool
    lock_host: str
    builder: str
    builder_needs_root: bool
    has_waves: bool
    replicas: list[str]  # those that have orders
    reported: list[str]  # the hosts that have an entry in the report


class ForHost(TypedDict):
    """The variable __pytorch_own."""

    modules: list[str]  # those for which it has orders
    waves: list[int]  # the one in which it pulls, if it does
    starts_ahead: bool
    is_to_be_drained: bool
    result: ReportEntry | None
    failure: str | None  # the message with which it fails at the end


IDLE: ForHost = {"modules": [], "waves": [], "starts_ahead": False, "is_to_be_drained": False, "result": None, "failure": None}


def is_ordered(run: Run, module: str) -> bool:
    """Say whether hosts are given their orders for a module. They are not if the run has ended, or its tags leave that step out."""
    return not run.refusal and (module not in TAG_OF_MODULE or TAG_OF_MODULE[module] in run.agenda.tags)


def orders_for(run: Run, host: str) -> Orders:
    if run.refusal:
        return {}
    found = options.of_node(run, run.nodes[host]) if host in run.nodes else {}
    if host in run.registry.replicas:
        found.update(options.of_replica(run, run.registry.replicas[host]))
    return {module: orders for module, orders in found.items() if orders and is_ordered(run, module)}


def _failure(run: Run, host: str) -> str | None:
    """A run that has been refused fails every host, even if pytorch_fail_on_error is false."""
    if run.refusal:
        return run.refusal["message"]
    return None if host in run.roster.spared else run.verdict.failures.get(host)


def _for_host(run: Run, host: str, orders: Orders) -> ForHost:
    node = run.nodes.get(host)
    return {
        "modules": list(orders),
        "waves": [node.wave] if node and IMAGE_PULL.name in orders else [],
        "starts_ahead": bool(node and node.starts_ahead),
        "is_to_be_drained": bool(node and consequences.is_to_be_drained(node)),
        "result": run.verdict.entries.get(host),
        "failure": _failure(run, host),
    }


def _needs(run: Run, ordered: set[str]) -> dict[str, bool]:
    """Return the condition of every step that has one. ordered are the modules that any host is to execute."""
    agenda, tags = run.agenda, run.agenda.tags
    needs = {
        "claim": agenda.claim,
        "mirror": agenda.mirror,
        "replicas": agenda.replicas and MIRROR in tags,
        "builder": run.hub.builder is not None,
        "build": (agenda.convert or agenda.environments) and PULL in tags,
        "canaries": agenda.canaries and VERIFY in tags,
        "pull": IMAGE_PULL.name in ordered,
        "probe": IMAGE_VERIFY.name in ordered,
        "allreduce": ALLREDUCE.name in ordered,
        "pin": agenda.pin,
        "accept": ACTIVATE in tags,
        "switch": IMAGE_ACTIVATE.name in ordered,
        "mend_replicas": agenda.mend_replicas and MIRROR in tags,
        "publish": run.hub.builder is not None and ACTIVATE in tags,
        "act": VERIFY in tags and any(map(consequences.may_act, run.nodes.values())),
    }
    fails = any(_failure(run, host) is not None for host in run.roster.hosts)
    return {**(dict.fromkeys(needs, False) if run.refusal else needs), "fail": fails}


def _write(path: Path, contents: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents), encoding="utf-8")


def _read(path: Path, otherwise: object = None) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else otherwise


def hand_out(run: Run) -> None:
    shutil.rmtree(run.folder / "hosts", ignore_errors=True)
    by_host = {host: orders_for(run, host) for host in (*run.roster.hosts, *run.registry.replicas)}
    for host, orders in by_host.items():
        own = _for_host(run, host, orders)
        if own != IDLE:
            _write(run.folder / "hosts" / file_name(host), {"own": own, "orders": orders})
    whole: ForRun = {
        "needs": _needs(run, {module for orders in by_host.values() for module in orders}),
        "mirror_host": run.registry.host,
        "runs_registry": not run.registry.is_sites,
        "lock_host": run.claim.host or "localhost",
        "builder": run.hub.builder or "localhost",
        "builder_needs_root": not (run.hub.path or "").startswith("~"),
        "has_waves": bool(run.registry.replicas),
        "replicas": [host for host, replica in run.registry.replicas.items() if by_host[host] and (replica.visit or replica.to_clean)],
        "reported": list(run.verdict.entries),
    }
    _write(run.folder / "run.json", whole)


def for_run(folder: Path) -> ForRun:
    whole: ForRun = _read(folder / "run.json")
    return whole


def for_host(folder: Path, host: str) -> ForHost:
    own: ForHost = _read(folder / "hosts" / file_name(host), {"own": IDLE})["own"]
    return own


def orders_of(folder: Path, host: str, module: str) -> list[Order]:
    orders: list[Order] = _read(folder / "hosts" / file_name(host))["orders"][module]
    return orders


def hand_in(folder: Path, host: str, module: str, results: list[Any]) -> None:
    """Leave the result of each order. None is one whose work has only been started."""
    _write(folder / "results" / module / file_name(host), results)


def take_results(folder: Path, host: str, module: str) -> list[Any]:
    path = folder / "results" / module / file_name(host)
    results: list[Any] = _read(path, [])
    path.unlink(missing_ok=True)
    return results
